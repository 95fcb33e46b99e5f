<?php
// The example ERP on PHP's own SoapServer.
class Erp
{
    public function GetOrder($request)
    {
        if ($request->OrderId === 'SO404') {
            throw new SoapFault('Client', 'No such order', null, (object) ['OrderId' => $request->OrderId]);
        }
        return ['Status' => 'shipped', 'Total' => '19.90', 'Phone' => '13800138000', 'Event' => ["packed $request->OrderId"]];
    }

    public function Refund($request)
    {
        return ['RefundId' => 7];
    }
}

$server = new SoapServer(getenv('WSDL'), ['cache_wsdl' => WSDL_CACHE_NONE]);
$server->setClass('Erp');
$server->handle();
