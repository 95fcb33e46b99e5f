<?php
// An rpc/encoded service on PHP's own SoapServer, which gives back what it is sent.
function op($a)
{
    return $a;
}

$server = new SoapServer(getenv('WSDL'), ['cache_wsdl' => WSDL_CACHE_NONE]);
$server->addFunction('op');
$server->handle();
