import hashlib
import html
from base64 import b64decode, b64encode

import pytest
import trustme
from lxml import etree
from zeep.wsse.signature import verify_envelope

from reach_proxy.protocols.soap.importing import save_wsdl
from tests.soap.documents import element, envelope, fields, schema, wsdl

TEXT = wsdl(element(fields(a="xs:string")))
FAULT = "<s:Fault><faultcode>Expired</faultcode><faultstring>No</faultstring><detail><why>x</why></detail></s:Fault>"


def saying(text):
    return envelope(f"<t:r><t:a>{text}</t:a></t:r>")


@pytest.mark.parametrize(("charset", "text"), [("gbk", "刘"), ("latin-1", "é"), ("utf-16", "刘")])
async def test_reads_the_declared_charset(service, charset, text):
    proxy, _ = await service(TEXT, saying(text).decode().encode(charset), f"text/xml; charset={charset}")
    assert (await proxy.tool("s_op", {"a": ""})).data == {"a": text}


@pytest.mark.parametrize(
    ("reply", "status", "code", "words"),
    [
        (envelope(FAULT), 500, "rejected", "No (Expired)"),
        (envelope(FAULT).replace(b">No<", b">No \xff<"), 500, "rejected", "(Expired)"),
        (b"<html><title>Bad Gateway</title></html>", 502, "upstream_failed", "Bad Gateway"),
        (b'<!DOCTYPE x [<!ENTITY e "text">]>' + saying("&e;"), 200, "upstream_failed", "entities"),
    ],
)
async def test_failures_keep_their_cause(service, reply, status, code, words):
    proxy, _ = await service(TEXT, reply, status=status)
    error = (await proxy.tool("s_op", {"a": ""})).error
    assert (error["code"], words in error["message"]) == (code, True)


@pytest.mark.parametrize("spell", [html.escape, "<![CDATA[{}]]>".format])
async def test_a_draft_namespace_is_understood_in_markup_and_kept_in_text(service, spell):
    text = '<x xmlns:xs="http://www.w3.org/1999/XMLSchema"/>'
    reply = envelope('<t:r><t:a>|</t:a><b xsi:nil="true"/></t:r>').replace(b"2001", b"1999")
    proxy, _ = await service(TEXT, reply.replace(b"|", spell(text).encode()))
    assert (await proxy.tool("s_op", {"a": ""})).data == {"a": text, "b": None}


async def test_an_mtom_attachment_stands_where_it_is_referred_to(service):
    root = saying('<x:Include xmlns:x="http://www.w3.org/2004/08/xop/include" href="cid:f%40x"/>')
    reply = b"--b\r\nContent-ID: <r>\r\n\r\n%s\r\n--b\r\nContent-ID: <f@x>\r\n\r\n\x00\xff\r\r\n--b--\r\n" % root
    proxy, _ = await service(TEXT, reply, 'multipart/related; boundary="b"; start="<r>"')
    assert b64decode((await proxy.tool("s_op", {"a": ""})).data["a"]) == b"\x00\xff\r"


async def test_logs_in_again_and_shows_reply_headers_to_the_route(service):
    def script(seen):
        if b">login<" in seen.body:
            return seen.send(saying(f"session-{len(backend.seen)}"), kind="text/xml")
        is_live = b"session-3" in seen.body
        return seen.send(envelope("<t:r/>", "<t:Left>9</t:Left>") if is_live else envelope(FAULT), kind="text/xml")

    login = {"request": {"operation": "op", "body": {"a": "login"}}, "token": "a", "expired_when": "code == 'Expired'"}
    auth = {"login": login | {"soap_header": {"Session": {"id": "{token}"}}}}
    proxy, backend = await service(TEXT, script, auth=auth, overrides={"op": {"response": {"data": "_headers.Left"}}})
    assert (await proxy.tool("s_op", {"a": ""})).data == "9"
    assert len(backend.seen) == 4


async def test_ws_security_and_addressing(service, tmp_path):
    issued = trustme.CA(key_type=trustme.KeyType.RSA).issue_cert("client.example", key_type=trustme.KeyType.RSA)
    issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "both.pem")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    wsse = {"username": "agent", "password": "pass&word", "digest": True, "cert": str(tmp_path / "both.pem")}
    proxy, backend = await service(TEXT, saying("ok"), auth={"wsse": wsse}, addressing=True)
    assert (await proxy.tool("s_op", {"a": "刘"})).data == {"a": "ok"}
    sent = etree.fromstring(backend.seen[0].body)
    verify_envelope(sent, str(tmp_path / "cert.pem"))
    _, password, nonce, created = (each.text for each in sent.find(".//{*}UsernameToken"))
    assert password == b64encode(hashlib.sha1(b64decode(nonce) + created.encode() + b"pass&word").digest()).decode()
    assert sent.findtext(".//{*}Action") == "op"


async def test_a_broken_operation_costs_no_other(service):
    proxy, _ = await service(wsdl(element("", "op"), 'element="t:{name}"', operations=["op", "broken"]), b"")
    assert [tool["name"] for tool in (await proxy.get("/_reach/tools")).json["tools"]] == ["s_op"]


async def test_imports_must_be_saved_first(service, tmp_path):
    description = wsdl('<xs:include schemaLocation="http://127.0.0.1:1/s?xsd=1"/>')
    with pytest.raises(Exception, match="name it under 'catalog'"):
        await service(description, b"")
    served = {"http://127.0.0.1:1/s?wsdl": description, "http://127.0.0.1:1/s?xsd=1": schema(element(""))}
    keys = save_wsdl("http://127.0.0.1:1/s?wsdl", lambda url: served[url].encode(), tmp_path, "s")
    proxy, _ = await service("", saying("ok"), wsdl=str(tmp_path / keys["wsdl"]))
    assert (await proxy.tool("s_op")).data == {"a": "ok"}


async def test_soap_12_is_sent_when_the_port_says_so(service):
    proxy, backend = await service(TEXT.replace("wsdl/soap/", "wsdl/soap12/"), saying("ok"))
    assert (await proxy.tool("s_op", {"a": ""})).data == {"a": "ok"}
    assert backend.seen[0].headers["Content-Type"] == 'application/soap+xml; charset=utf-8; action="op"'
    assert etree.fromstring(backend.seen[0].body).tag == "{http://www.w3.org/2003/05/soap-envelope}Envelope"


async def test_a_soap_12_fault_is_read_from_a_soap_11_port(service):
    fault = (
        "<s:Fault><s:Code><s:Value>s:Sender</s:Value><s:Subcode><s:Value>t:Low</s:Value></s:Subcode></s:Code><s:Reason>"
        '<s:Text xml:lang="de">Nein</s:Text><s:Text xml:lang="en">No</s:Text></s:Reason>'
        "<s:Detail><t:r><t:a>x</t:a></t:r></s:Detail></s:Fault>"
    )
    reply = envelope(fault).replace(b"schemas.xmlsoap.org/soap/envelope/", b"www.w3.org/2003/05/soap-envelope")
    proxy, _ = await service(TEXT, reply, "application/soap+xml", 400)
    error = (await proxy.tool("s_op", {"a": ""})).error
    assert error["code"] == "rejected"
    assert error["detail"] == {"code": "s:Sender", "subcodes": ["t:Low"], "message": "No", "detail": {"r": {"a": "x"}}}


@pytest.mark.parametrize(
    ("charset", "start", "text"),
    [("gbk", "\r\n", "刘"), ("ISO-8859-1", "", "é"), ("utf-16", "", "刘"), ("utf-8", "\ufeff\n", "刘")],
)
async def test_reads_the_charset_of_the_xml_declaration(service, charset, start, text):
    reply = f"{start}<?xml version='1.0' encoding='{charset}'?>{saying(text).decode()}"
    proxy, _ = await service(TEXT, reply.encode(charset))
    assert (await proxy.tool("s_op", {"a": ""})).data == {"a": text}


async def test_each_agent_has_its_own_text_password(gateway, target):
    backend = await target(lambda seen: seen.send(saying("ok"), kind="text/xml"))
    own = {"wsdl": "s.wsdl", "address": backend.url, "expose": "*", "reads": "*"}
    own["auth"] = {"wsse": {"username": "all", "password": "pass<&>word"}}
    own["auth_by_agent"] = {"b": {"wsse": {"username": "bee", "password": "another"}}}
    agents = {"a": {"key": "key-a"}, "b": {"key": "key-b"}}
    proxy = await gateway({"targets": {"s": own}, "agents": agents}, {"s.wsdl": TEXT})
    for key in ("key-a", "key-b"):
        assert (await proxy.tool("s_op", {"a": ""}, {"X-AR-Key": key})).data == {"a": "ok"}
    tokens = [etree.fromstring(seen.body).find(".//{*}UsernameToken") for seen in backend.seen]
    assert [[each.text for each in token] for token in tokens] == [["all", "pass<&>word"], ["bee", "another"]]
    assert tokens[0][1].get("Type").endswith("#PasswordText")


async def test_a_login_finds_its_cookie_among_several_beside_soap_headers(service):
    cookies = [("Set-Cookie", "lb=1"), ("Set-Cookie", "sid=session-1; Path=/"), ("Set-Cookie", "lang=en")]
    reply = envelope("<t:r/>", "<t:Left>9</t:Left>")
    auth = {"login": {"request": {"operation": "op", "body": {"a": "login"}}, "cookie": "sid"}}
    proxy, backend = await service(TEXT, lambda seen: seen.send(reply, 200, "text/xml", cookies), auth=auth)
    assert (await proxy.tool("s_op", {"a": ""})).data == {}
    assert "sid=session-1" in backend.seen[1].headers["Cookie"]


async def test_a_namespace_need_not_be_a_uri(service):
    namespace = "订单 service"
    proxy, backend = await service(TEXT.replace("urn:t", namespace), saying("ok").replace(b"urn:t", namespace.encode()))
    assert (await proxy.tool("s_op", {"a": ""})).data == {"a": "ok"}
    assert f'="{namespace}"'.encode() in backend.seen[0].body


@pytest.mark.parametrize("count", [1, 500])
async def test_an_odd_namespace_does_not_hide_that_a_reply_is_cut_short(service, count):
    proxy, _ = await service(TEXT, envelope("<t:r>" + '<a xmlns="a b">x</a>' * count + "</t:r>")[:-30])
    assert "not well-formed" in (await proxy.tool("s_op", {"a": ""})).error["message"]


async def test_a_fault_keeps_the_text_beside_its_details(service):
    proxy, _ = await service(TEXT, envelope(FAULT.replace("<why>", "Log in<why>")), status=500)
    assert (await proxy.tool("s_op", {"a": ""})).error["detail"]["detail"] == {"why": "x", "_text": ["Log in", ""]}
