<?xml version="1.0" encoding="UTF-8"?><methodResponse><params><param><value><struct><member><name>value</name><value>
<array><data><value><i4>1</i4></value><value><double>1.5</double></value><value><boolean>1</boolean></value><value>s</value>
<value><dateTime.iso8601>20270102T10:00:00</dateTime.iso8601></value><value><base64>aGk=</base64></value><value><nil/></value>
</data></array></value></member></struct></value></param></params></methodResponse>
