"""What a WSDL says besides its types."""

from base64 import b64decode

import pytest
from lxml import etree

from tests.soap.documents import element, envelope, fields, schema, wsdl

TEXT = wsdl(element(fields(a="xs:string")))
OK = envelope("<t:r><t:a>ok</t:a></t:r>")
POLICY = 'xmlns:p="http://schemas.xmlsoap.org/ws/2004/09/policy"'


def port(name, url):
    return f'<w:port name="{name}" binding="t:B"><soap:address location="{url}"/></w:port>'


@pytest.mark.parametrize(
    ("choice", "path"), [({}, "/a"), ({"service": "Test"}, "/b"), ({"service": "Test", "port": "C"}, "/c")]
)
async def test_a_service_and_a_port_can_be_chosen(gateway, target, choice, path):
    backend = await target(lambda seen: seen.send(OK, kind="text/xml"))
    test = f'<w:service name="Test">{port("B", backend.url + "/b")}{port("C", backend.url + "/c")}</w:service>'
    description = TEXT.replace("http://127.0.0.1/", backend.url + "/a").replace("</w:service>", "</w:service>" + test)
    proxy = await gateway({"targets": {"s": {"wsdl": "s.wsdl", "expose": "*", **choice}}}, {"s.wsdl": description})
    assert (await proxy.tool("s_op", {"a": ""})).data == {"a": "ok"}
    assert backend.seen[0].target == path


async def test_an_unknown_port_is_named(service):
    with pytest.raises(Exception, match="no SOAP port 'Z'"):
        await service(TEXT, OK, port="Z")


@pytest.mark.parametrize("holder", ['type="t:P">', 'binding="t:B">'], ids=["binding", "port"])
@pytest.mark.parametrize(
    ("assertion", "version"),
    [
        ('<a:UsingAddressing xmlns:a="http://www.w3.org/2006/05/addressing/wsdl"/>', "/2005/08/"),
        ('<a:UsingAddressing xmlns:a="http://schemas.xmlsoap.org/ws/2004/08/addressing/policy"/>', "/2004/08/"),
    ],
)
async def test_a_policy_asks_for_addressing(service, holder, assertion, version):
    policy = f'<p:Policy {POLICY} xmlns:u="urn:u" u:Id="mine"><p:All>{assertion}</p:All></p:Policy>'
    description = TEXT.replace("<w:types>", policy + "<w:types>")
    proxy, backend = await service(
        description.replace(holder, f'{holder}<p:PolicyReference {POLICY} URI="#mine"/>'), OK
    )
    await proxy.tool("s_op", {"a": ""})
    header = etree.fromstring(backend.seen[0].body)[0]
    assert (header.findtext("{*}Action"), header.findtext("{*}To").rstrip("/")) == ("op", backend.url)
    assert all(version in each.tag for each in header)


async def test_a_part_that_travels_as_an_attachment_is_not_looked_for_in_the_body(service):
    mime = (
        '<m:multipartRelated xmlns:m="http://schemas.xmlsoap.org/wsdl/mime/">'
        '<m:part><soap:body use="literal"/></m:part><m:part><m:content part="file" type="image/png"/></m:part>'
        "</m:multipartRelated>"
    )
    description = TEXT.replace('<w:output><soap:body use="literal"/>', f"<w:output>{mime}").replace(
        '<w:part name="ret"', '<w:part name="file" type="xs:base64Binary"/><w:part name="ret"'
    )
    attached = b"Content-ID: <file=1@x>\r\nContent-Type: image/png\r\n\r\n\x00\xff"
    reply = b"--b\r\n\r\n%s\r\n--b\r\n%s\r\n--b--" % (OK, attached)
    proxy, _ = await service(description, reply, 'Multipart/Related; type="text/xml"; boundary=b')
    attachments = [{"id": "file=1@x", "media_type": "image/png", "base64": "AP8="}]
    assert (await proxy.tool("s_op", {"a": ""})).data == {"a": "ok", "_attachments": attachments}


async def test_an_encoded_part_refers_to_its_attachment(service):
    root = envelope('<t:opResponse><ret href="cid:f"/></t:opResponse>')
    reply = b"--b\r\nContent-ID: <r>\r\n\r\n%s\r\n--b\r\nContent-ID: <f>\r\n\r\n\x00\xff\r\n--b--\r\n" % root
    description = wsdl("", 'type="xs:string"', 'type="xs:base64Binary"', encoded=True)
    proxy, _ = await service(description, reply, "multipart/related; boundary=b")
    assert b64decode((await proxy.tool("s_op", {"a": ""})).data["ret"]) == b"\x00\xff"


async def test_a_redefined_type_builds_on_its_old_self(service, tmp_path):
    inner = '<xs:element name="inner" type="t:T" minOccurs="0"/>'
    old = f'<xs:complexType name="T"><xs:sequence>{fields(a="xs:int")}</xs:sequence></xs:complexType>'
    (file := tmp_path / "old.xsd").write_text(schema(old + '<xs:element name="r" type="t:T"/>'))
    extension = f'<xs:extension base="t:T"><xs:sequence>{fields(b="xs:int")}{inner}</xs:sequence></xs:extension>'
    new = f'<xs:complexType name="T"><xs:complexContent>{extension}</xs:complexContent></xs:complexType>'
    description = wsdl(f'<xs:redefine schemaLocation="{file}">{new}</xs:redefine>')
    proxy, _ = await service(description, lambda seen: seen.send(seen.body, kind="text/xml"))
    value = {"a": 1, "b": 2, "inner": {"a": 3, "b": 4}}
    assert (await proxy.tool("s_op", value)).data == value


@pytest.mark.parametrize("name", ["", 'name=""', 'name="a b"', 'name="{x"'])
async def test_a_declaration_with_no_usable_name_takes_any_content(service, name):
    content = f'<xs:sequence>{fields(a="xs:string")}<xs:element {name} minOccurs="0"/></xs:sequence>'
    declared = f'<xs:element name="r"><xs:complexType>{content}<xs:attribute {name}/></xs:complexType></xs:element>'
    proxy, _ = await service(wsdl(declared), lambda seen: seen.send(seen.body, kind="text/xml"))
    value = {"a": "1", "_any": {"b": "2"}, "_attributes": {"c": "3"}}
    assert (await proxy.tool("s_op", value)).data == value


@pytest.mark.parametrize("name", ["", 'name="a b"'])
async def test_an_operation_that_cannot_be_spelled_is_left_out(service, name):
    description = wsdl("", 'type="xs:string"', operations=("bad", "op"), encoded=True).replace('name="a"', name, 1)
    proxy, _ = await service(description, OK)
    assert [tool["name"] for tool in (await proxy.get("/_reach/tools")).json["tools"]] == ["s_op"]


async def test_a_returned_part_needs_no_name(service):
    description = wsdl("", 'type="xs:int"', encoded=True).replace('name="ret"', "")
    proxy, _ = await service(description, envelope("<t:opResponse><return>7</return></t:opResponse>"))
    assert (await proxy.tool("s_op", {"a": 1})).data == {"value": 7}
