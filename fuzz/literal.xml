<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/" xmlns:i="http://www.w3.org/2001/XMLSchema-instance"
    xmlns:x="http://www.w3.org/2001/XMLSchema"><s:Header><h>1</h></s:Header><s:Body><r xmlns="urn:t" a="b">text
<base i:type="Derived" kind="x:int"><code>A1</code><next><code i:nil="true"/></next><list>1 2</list></base>
<either>1.10</either><either>2027-01-02Z</either><bytes>aGk=</bytes><anything i:type="x:long">7</anything>
<member>-INF</member><o:other xmlns:o="urn:o" k="v"><o:in>x</o:in>tail</o:other></r></s:Body></s:Envelope>
