"""The nesting and size of XML, in each form that has a reader or a writer of its own."""

import json

import pytest

from reach_proxy.config.problems import ConfigError
from tests.limits.documents import MIB, nested
from tests.nodes.support import tools_of
from tests.soap.documents import element, envelope, schema, wsdl
from tests.soap.test_mapping import ANY

DEPTH = 200
SIDES = [(DEPTH, None), (DEPTH + 1, "too_large"), (100_000, "too_large")]
SELF = '<xs:element name="a" type="t:T" minOccurs="0" {}/>'
MAY_REPEAT = 'maxOccurs="unbounded"'


def recursive(content, attributes=""):
    return f'<xs:complexType name="T" {attributes}>{content}</xs:complexType><xs:element name="r" type="t:T"/>'


def sequence(content):
    return f'<xs:sequence>{content}<xs:element name="z" type="xs:string" minOccurs="0"/></xs:sequence>'


DESCRIPTIONS = {
    "recursive": wsdl(recursive(sequence(SELF.format("")))),
    "lists": wsdl(recursive(sequence(SELF.format(MAY_REPEAT)))),
    "mixed": wsdl(recursive(sequence(SELF.format("")), 'mixed="true"')),
    "wildcard": wsdl(recursive('<xs:sequence><xs:any minOccurs="0" processContents="lax"/></xs:sequence>')),
    "any type": wsdl(f'<xs:element name="r" {ANY}/>'),
    "undeclared": wsdl(element("")),
    "encoded": wsdl("", ANY, encoded=True),
    "encoded and typed": wsdl(recursive(sequence(SELF.format(""))), 'type="t:T"', encoded=True),
}


def chain(depth):
    return "<a>" * (depth - 1) + "<z>end</z>" + "</a>" * (depth - 1)


def is_whole(reply, depth):
    """Whether the text at the end of a chain came back, under the keys that lead to it."""
    return b'"end"' in reply.body and reply.body.count(b"{") >= depth


@pytest.mark.parametrize(("depth", "code"), SIDES)
@pytest.mark.parametrize("form", DESCRIPTIONS)
async def test_a_soap_reply_may_have_200_levels(service, form, depth, code):
    proxy, _ = await service(DESCRIPTIONS[form], envelope(f"<t:r>{chain(depth - 3)}</t:r>"))
    reply = await proxy.tool("s_op", {"a": {}} if "encoded" in form else {})
    assert (reply.code, is_whole(reply, DEPTH - 3)) == (code, not code)


@pytest.mark.parametrize(("depth", "code"), [(DEPTH, "rejected"), (DEPTH + 1, "too_large")])
async def test_so_may_a_fault(service, depth, code):
    fault = f"<s:Fault><faultstring>no</faultstring><detail>{chain(depth - 4)}</detail></s:Fault>"
    proxy, _ = await service(DESCRIPTIONS["recursive"], envelope(fault), status=500)
    assert (await proxy.tool("s_op")).code == code


@pytest.mark.parametrize(("depth", "code"), SIDES)
async def test_so_may_an_envelope_among_attachments(service, depth, code):
    parts = b"--b\r\n\r\n%s\r\n--b--\r\n" % envelope(f"<t:r>{chain(depth - 3)}</t:r>")
    proxy, _ = await service(DESCRIPTIONS["recursive"], parts, 'multipart/related; boundary="b"')
    assert (await proxy.tool("s_op")).code == code


@pytest.mark.parametrize(("depth", "code"), [(DEPTH, None), (DEPTH + 1, "outcome_unknown")])
async def test_a_writes_deepest_reply_is_replayed_whole(service, depth, code):
    proxy, backend = await service(DESCRIPTIONS["lists"], envelope(f"<t:r>{chain(depth - 3)}</t:r>"), reads=[])
    replies = [await proxy.tool("s_op", {}, {"Idempotency-Key": "k"}) for _ in range(2)]
    assert [(reply.code, is_whole(reply, DEPTH - 3)) for reply in replies] == [(code, not code)] * 2
    assert len(backend.seen) == 1


@pytest.mark.parametrize(("links", "code"), SIDES)
@pytest.mark.parametrize("form", ["encoded", "encoded and typed"])
async def test_a_chain_of_references_may_have_200_links(service, form, links, code):
    values = "".join(f'<m id="m{n}"><a href="#m{n + 1}"/></m>' for n in range(1, links))
    body = f'<t:o><ret href="#m1"/></t:o>{values}<m id="m{links}"><z>end</z></m>'
    proxy, _ = await service(DESCRIPTIONS[form], envelope(body))
    reply = await proxy.tool("s_op", {"a": {}})
    assert (reply.code, is_whole(reply, DEPTH)) == (code, not code)


def plain(depth):
    return f'<r xmlns="urn:t">{chain(depth - 1)}</r>'


def method_response(depth):
    arrays, rest = divmod(depth - 4, 3)
    value = "<value><array><data>" * arrays + f"<value>{chain(rest)}</value>" + "</data></array></value>" * arrays
    return f"<methodResponse><params><param>{value}</param></params></methodResponse>"


@pytest.mark.parametrize(("depth", "code"), SIDES)
@pytest.mark.parametrize(
    ("settings", "request_", "document"),
    [
        pytest.param({}, {"method": "GET"}, plain, id="http"),
        pytest.param({"protocol": "xml"}, {"root": "r"}, plain, id="xml"),
        pytest.param({"protocol": "xml", "xsd": "r.xsd"}, {"root": "r"}, plain, id="xml with a schema"),
        pytest.param({"protocol": "xmlrpc"}, {"operation": "op"}, method_response, id="xmlrpc"),
    ],
)
async def test_any_other_xml_reply_may_have_200_levels(gateway, target, settings, request_, document, depth, code):
    api = await target(lambda seen: seen.send(document(depth).encode(), kind="text/xml"))
    route = {"id": "it", "target": "api", "effect": "read", "request": request_}
    files = {"r.xsd": schema(recursive(sequence(SELF.format(""))))}
    proxy = await gateway({"targets": {"api": {"address": api.url, **settings}}, "routes": [route]}, files)
    reply = await proxy.tool("it")
    assert (reply.code, b'"end"' in reply.body, len(api.seen)) == (code, not code, 1)


@pytest.mark.parametrize(("depth", "code"), SIDES[:2])
@pytest.mark.parametrize("form", ["recursive", "lists", "mixed", "any type", "encoded", "encoded and typed"])
async def test_params_of_200_levels_are_written(service, form, depth, code):
    proxy, backend = await service(DESCRIPTIONS[form], envelope("<t:r/>"))
    params = json.loads(nested(depth - 1).replace(b"1", b'{"z":"end"}'))
    assert (await proxy.tool("s_op", params)).code == code
    assert [b">end<" in seen.body for seen in backend.seen] == ([] if code else [True])


@pytest.mark.parametrize("nest", [nested, lambda depth: b'{"a":%s1%s}' % (b"[" * (depth - 1), b"]" * (depth - 1))])
async def test_the_writers_that_take_most_frames_have_room_in_a_new_process(capped, target, nest):
    def answer(seen):
        seen.send(envelope("<t:r/>") if b"Envelope" in seen.body else method_response(5).encode(), kind="text/xml")

    api = await target(answer)
    targets = {"soap": {"wsdl": "s.wsdl"}, "rpc": {"protocol": "xmlrpc"}}
    config = {
        "targets": {name: {"address": api.url, **keys} for name, keys in targets.items()},
        "routes": [{"id": name, "target": name, "request": {"operation": "op"}} for name in targets],
    }
    proxy = await capped(config, files={"s.wsdl": DESCRIPTIONS["encoded"]})
    codes = [(await proxy.tool(name, nest(depth))).code for name in targets for depth in (DEPTH, DEPTH + 1)]
    assert (codes, len(api.seen)) == ([None, "too_large"] * 2, 2)


@pytest.mark.parametrize(("elements", "code"), [(1000, None), (1001, "too_large")])
async def test_a_reply_has_a_bounded_number_of_elements(service, monkeypatch, elements, code):
    monkeypatch.setattr("reach_proxy.protocols.xml.document.MAX_ELEMENTS", 1000)
    proxy, _ = await service(DESCRIPTIONS["lists"], envelope(f"<t:r>{'<a></a>' * (elements - 4)}</t:r>"))
    assert (await proxy.tool("s_op")).code == code


async def test_over_10_million_elements_are_refused_within_the_caps(capped, target):
    api = await target(lambda seen: seen.send(b"<r>%s</r>" % (b"<a/>" * 10_000_000), kind="text/xml"))
    route = {"id": "it", "target": "api", "request": {"method": "GET"}}
    proxy = await capped({"targets": {"api": {"address": api.url}}, "routes": [route]}, 400 * MIB)
    assert "more than 10000000 elements" in (await proxy.tool("it")).error["message"]


async def test_a_wsdl_may_have_200_levels(service):
    def described(depth):
        types_in_types, notes = divmod(depth - 4, 3)
        start, end = element("|").split("|")
        innermost = f'<xs:element name="z">{chain(notes).replace("a>", "xs:annotation>")}</xs:element>'
        return wsdl(start * types_in_types + innermost + end * types_in_types)

    proxy, _ = await service(described(DEPTH), envelope("<t:r/>"))
    assert list(await tools_of(proxy)) == ["s_op"]
    for depth in (DEPTH + 1, 3000):
        with pytest.raises(ConfigError, match="deeper than 200 levels"):
            await service(described(depth), b"")


@pytest.mark.parametrize("large", ["s.wsdl", "r.xsd"])
@pytest.mark.parametrize("is_fetched", [False, True])
async def test_a_wsdl_or_schema_may_have_64_mib(gateway, target, large, is_fetched):
    async def start(size):
        files = {"s.wsdl": wsdl('<xs:include schemaLocation="r.xsd"/>'), "r.xsd": schema(element(""))}
        files[large] = files[large].ljust(size)
        api = await target(lambda seen: seen.send(files[seen.target[1:]].encode(), kind="text/xml"))
        settings = {"wsdl": f"{api.url}/s.wsdl" if is_fetched else "s.wsdl", "address": api.url, "expose": "*"}
        return await gateway({"targets": {"s": settings}}, {} if is_fetched else files)

    assert list(await tools_of(await start(64 * MIB))) == ["s_op"]
    with pytest.raises(ConfigError, match=f"{large}.*{64 * MIB}"):
        await start(64 * MIB + 1)
