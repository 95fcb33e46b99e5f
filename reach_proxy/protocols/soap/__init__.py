"""SOAP 1.1 and 1.2 from a WSDL, as a codec over the HTTP transport."""
