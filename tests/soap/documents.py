"""Small WSDLs and envelopes."""

NAMESPACES = (
    'xmlns:t="urn:t" xmlns:xs="http://www.w3.org/2001/XMLSchema" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" '
    'xmlns:enc="http://schemas.xmlsoap.org/soap/encoding/" xmlns:w="http://schemas.xmlsoap.org/wsdl/"'
)


def schema(declarations, form="qualified"):
    return f'<xs:schema {NAMESPACES} targetNamespace="urn:t" elementFormDefault="{form}">{declarations}</xs:schema>'


def element(content, name="r"):
    sequence = f"<xs:sequence>{content}</xs:sequence>"
    return f'<xs:element name="{name}"><xs:complexType>{sequence}</xs:complexType></xs:element>'


def fields(**types):
    return "".join(f'<xs:element name="{name}" type="{type_}"/>' for name, type_ in types.items())


def wsdl(declarations, sent='element="t:r"', returned=None, operations=("op",), encoded=False):
    """`{name}` in a part stands for the operation's name."""
    style = 'encodingStyle="http://schemas.xmlsoap.org/soap/encoding/"'
    body = f'<soap:body use="encoded" namespace="urn:t" {style}/>' if encoded else '<soap:body use="literal"/>'

    def each(template):
        return "".join(template.replace("{name}", name) for name in operations)

    messages = each(
        f'<w:message name="{{name}}In"><w:part name="a" {sent}/></w:message>'
        f'<w:message name="{{name}}Out"><w:part name="ret" {returned or sent}/></w:message>'
    )
    sides = '<w:input message="t:{name}In"/><w:output message="t:{name}Out"/>'
    declared = each(f'<w:operation name="{{name}}">{sides}</w:operation>')
    details = f'<soap:operation soapAction="{{name}}"/><w:input>{body}</w:input><w:output>{body}</w:output>'
    bound = each(f'<w:operation name="{{name}}">{details}</w:operation>')
    return f"""<w:definitions {NAMESPACES} xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/" targetNamespace="urn:t">
      <w:types>{schema(declarations, "unqualified" if encoded else "qualified")}</w:types>{messages}
      <w:portType name="P">{declared}</w:portType>
      <w:binding name="B" type="t:P">
        <soap:binding style="{"rpc" if encoded else "document"}" transport="http://schemas.xmlsoap.org/soap/http"/>
        {bound}</w:binding>
      <w:service name="S"><w:port name="Q" binding="t:B"><soap:address location="http://127.0.0.1/"/></w:port>
      </w:service></w:definitions>"""


def envelope(body, header=""):
    start = f'<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/" {NAMESPACES}>'
    return f"{start}<s:Header>{header}</s:Header><s:Body>{body}</s:Body></s:Envelope>".encode()
