<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/" xmlns:i="http://www.w3.org/2001/XMLSchema-instance"
    xmlns:e="http://schemas.xmlsoap.org/soap/encoding/" xmlns:t="urn:t" xmlns:a="http://xml.apache.org/xml-soap"><s:Body>
<t:EncodedResponse><all e:arrayType="t:Base[2]" e:offset="[0]"><item href="#1"/><item href="#1" e:position="[1]"/></all>
<any i:type="a:Map"><item><key>k</key><value e:arrayType="e:int[1,2]"><n>1</n><n>2</n></value></item></any>
</t:EncodedResponse><multiRef id="1" i:type="t:Derived"><code>A1</code><next href="#2"/></multiRef>
<multiRef id="2"><code>B2</code></multiRef></s:Body></s:Envelope>
