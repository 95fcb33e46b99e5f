"""Each limit that docs/soap.md states, from just below and just above."""

import pytest
from jsonschema_rs import Draft202012Validator

from tests.soap.documents import element, envelope, fields, wsdl
from tests.soap.test_generated import optional, repeated, shown_by
from tests.soap.test_mapping import ANY, CHOICE, echo
from tests.soap.test_messages import TEXT, saying


@pytest.mark.parametrize(("total", "is_listed"), [(800, True), (801, False)])
async def test_types_are_described_up_to_800_fields(service, total, is_listed):
    proxy, _ = await service(wsdl(element(optional(total - 2) + element(optional(1, "g"), "far"))), echo)
    assert ("properties" in (await shown_by(proxy))["properties"]["far"]) == is_listed
    assert (await proxy.tool("s_op", {"far": {"g0": "x"}})).code == "invalid_params"


@pytest.mark.parametrize(("needed", "listed"), [(800, 800), (801, 0)])
async def test_further_types_list_up_to_800_fields_that_they_need(service, needed, listed):
    far = element(fields(**{f"g{n}": "xs:int" for n in range(needed)}), "far")
    proxy, _ = await service(wsdl(element(far)), echo)
    assert len((await shown_by(proxy))["properties"]["far"].get("required", ())) == listed
    assert "far.g0 is required" in (await proxy.tool("s_op", {"far": {}})).error["message"]


@pytest.mark.parametrize("declared", [12, 13])
async def test_a_strict_wildcard_offers_12_elements(service, declared):
    names = [f"g{n}" for n in range(declared)]
    proxy, _ = await service(wsdl(fields(**dict.fromkeys(names, "xs:int")) + element("<xs:any/>")), echo)
    assert list((await shown_by(proxy))["properties"]["_any"]["properties"]) == names[:12]
    assert (await proxy.tool("s_op", {"_any": {names[-1]: 1}})).data == {"_any": {names[-1]: 1}}


@pytest.mark.parametrize(("ways", "is_said"), [(40, True), (41, False)])
async def test_a_choice_is_spelled_out_in_up_to_40_ways(service, ways, is_said):
    rounds = ways - 1
    proxy, _ = await service(wsdl(element(repeated(CHOICE, 0, rounds))), echo)
    full, overfull = ({"a": [1] * count, "b": [2]} for count in (rounds - 1, rounds))
    assert Draft202012Validator(await shown_by(proxy)).is_valid(overfull) != is_said
    assert [(await proxy.tool("s_op", each)).code for each in (full, overfull)] == [None, "invalid_params"]


@pytest.mark.parametrize(("count", "code"), [(99, None), (100, "upstream_failed")])
async def test_fewer_than_100_namespaces_need_not_be_uris(service, count, code):
    proxy, _ = await service(TEXT, envelope("<t:r>" + '<a xmlns="a b">x</a>' * count + "</t:r>"))
    assert (await proxy.tool("s_op", {"a": ""})).code == code


@pytest.mark.parametrize(("declarations", "code"), [("", None), ('<!ENTITY unused "x">', "upstream_failed")])
async def test_a_dtd_may_declare_no_entity(service, declarations, code):
    proxy, _ = await service(TEXT, f"<!DOCTYPE x [{declarations}]>".encode() + saying("ok"))
    assert (await proxy.tool("s_op", {"a": ""})).code == code


async def expands(service, body, size=0):
    proxy, _ = await service(wsdl("", ANY, encoded=True), envelope(body).ljust(size))
    error = (await proxy.tool("s_op", {"a": "x"})).error
    assert error is None or (error["code"], "times as large" in error["message"]) == ("too_large", True)
    return error is None


@pytest.mark.parametrize(("size", "room"), [(0, 2_000_000), (150_000, 3_000_000)])
@pytest.mark.parametrize("beyond", [0, 1])
async def test_a_sparse_array_may_grow_to_20_times_the_reply_or_2_mb(service, size, room, beyond):
    length = room // len("null,") + beyond
    body = f'<t:o><ret enc:arrayType="xs:int[{length}]"><i enc:position="[0]">7</i></ret></t:o>'
    assert await expands(service, body, size) != beyond


@pytest.mark.parametrize(("size", "room"), [(0, 2_000_000), (150_000, 3_000_000)])
@pytest.mark.parametrize("beyond", [0, 1])
async def test_references_may_grow_to_20_times_the_reply_or_2_mb(service, size, room, beyond):
    """An element counts as its text and 20 bytes."""
    references = '<i href="#m"/>' * 100
    body = f'<t:o><ret>{references}</ret></t:o><m id="m">{"x" * (room // 100 - 20 + beyond)}</m>'
    assert await expands(service, body, size) != beyond


async def test_a_cycle_is_cut_where_it_closes(service):
    reply = envelope('<t:o><ret href="#a"/></t:o><m id="a"><b href="#b"/></m><m id="b"><a href="#a"/></m>')
    proxy, _ = await service(wsdl("", ANY, encoded=True), reply)
    assert (await proxy.tool("s_op", {"a": "x"})).data == {"ret": {"b": {"a": {"_ref": "a"}}}}


@pytest.mark.parametrize(("references", "code"), [(20, None), (21, "too_large")])
async def test_attachments_may_add_up_to_20_times_the_reply(service, references, code):
    root = envelope("<t:r>" + '<a href="cid:f"/>' * references + "</t:r>")
    reply = b"--b\r\n\r\n%s\r\n--b\r\nContent-ID: <f>\r\n\r\n%s\r\n--b--\r\n" % (root, b"x" * 50_000)
    proxy, _ = await service(TEXT, reply, 'multipart/related; boundary="b"')
    assert (await proxy.tool("s_op", {"a": ""})).code == code
