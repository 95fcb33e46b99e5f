"""How much an answer says about what went wrong, and what a mask searches for."""

import pytest

from tests.limits.documents import KIB, nested, padded

STRICT = {"properties": {"numbers": {"type": "array", "items": {"type": "integer"}}}}


@pytest.fixture
def one_route(gateway, target):
    async def start(script=None, api_keys=None, **keys):
        api = {"address": (await target(script)).url, **(api_keys or {})}
        route = {"id": "it", "target": "api", "effect": "read", "request": {"method": "POST"}, **keys}
        return await gateway({"targets": {"api": api}, "routes": [route]})

    return start


@pytest.mark.parametrize("count", [100, 101])
async def test_an_answer_names_100_faults_and_100_dropped_params(one_route, count):
    lenient, strict = await one_route(params=STRICT), await one_route(params=STRICT, unknown_params="reject")
    unknown, wrong = {f"p{number}": 1 for number in range(count)}, {"numbers": ["x"] * count}
    assert (await lenient.tool("it", unknown)).meta["dropped"] == list(unknown)[:100]
    assert [len((await strict.tool("it", params)).error["fields"]) for params in (unknown, wrong)] == [100, 100]


@pytest.mark.parametrize(("size", "kind"), [(16 * KIB, dict), (16 * KIB + 1, str)])
async def test_a_targets_error_is_whole_up_to_16_kib(one_route, size, kind):
    proxy = await one_route(lambda seen: seen.send(padded(size), 400))
    detail = (await proxy.tool("it")).error["detail"]
    assert (type(detail), len(str(detail)) > 1001) == (kind, kind is dict)


@pytest.mark.parametrize(("length", "ending"), [(1000, "."), (1001, "…")])
async def test_a_targets_words_are_whole_up_to_1000_characters(one_route, length, ending):
    proxy = await one_route(lambda seen: seen.send({"message": "字" * length}, 400))
    assert f": {'字' * 1000}{ending}" in (await proxy.tool("it")).error["message"]


@pytest.mark.parametrize(("count", "note"), [(200, "call ***"), (201, "call 555-0000")])
async def test_up_to_200_masked_values_are_looked_for_in_a_replys_text(one_route, count, note):
    people = [{"phone": f"555-{number:04}"} for number in range(count)]
    proxy = await one_route(lambda seen: seen.send({"people": people, "note": "call 555-0000"}), mask=["phone"])
    assert (await proxy.tool("it")).data == {"people": [{"phone": "***"}] * count, "note": note}


@pytest.mark.parametrize(
    ("kept", "hidden"), [("a-1-b", "a-1-b-"), ("password", "passwords"), ("12345678", "123456789")]
)
async def test_a_credential_is_looked_for_in_results_unless_it_is_short_or_plain(one_route, kept, hidden):
    for secret, shown in ((kept, kept), (hidden, "***")):
        proxy = await one_route(lambda seen: seen.send([seen.headers["X-K"]]), {"auth": {"header": {"X-K": secret}}})
        assert (await proxy.tool("it")).data == [shown]


@pytest.mark.parametrize(("phone", "shown"), [("12345", "12345"), ("123456", "***")])
async def test_a_masked_param_is_looked_for_in_results_from_6_characters(one_route, phone, shown):
    proxy = await one_route(lambda seen: seen.send({"note": f"call {phone}"}), mask=["phone"])
    assert (await proxy.tool("it", {"phone": phone})).data == {"note": f"call {shown}"}


@pytest.mark.parametrize(
    ("columns", "rows", "fits"), [(1000, 1, True), (1001, 1, False), (50, 100, True), (50, 101, False)]
)
async def test_a_table_has_bounded_columns_and_cells(one_route, monkeypatch, columns, rows, fits):
    monkeypatch.setattr("reach_proxy.protocols.http.html.MAX_CELLS", 5000)
    page = f"<table>{f'<tr><td colspan={columns}>x' * rows}</table>".encode()
    proxy = await one_route(lambda seen: seen.send(page, kind="text/html"), response={"select": {"rows": "table"}})
    reply = await proxy.tool("it")
    assert reply.data == {"rows": [["x"] * columns] * rows} if fits else "a table has over" in reply.error["message"]


@pytest.mark.parametrize(("depth", "code"), [(2048, None), (2049, "too_large")])
async def test_a_page_may_have_2048_levels_and_is_never_cut_short(one_route, depth, code):
    page = b"<html><body>" + b"<div><i>x</i>" * (depth - 3)
    proxy = await one_route(lambda seen: seen.send(page, kind="text/html"), response={"select": {"rows": ["i"]}})
    reply = await proxy.tool("it")
    assert (reply.code, reply.body.count(b'"x"')) == (code, 0 if code else depth - 3)


async def test_unknown_and_wrong_params_are_100_faults_together(one_route):
    gateway = await one_route(params=STRICT, unknown_params="reject")
    params = {"numbers": ["x"] * 101} | {f"p{number}": 1 for number in range(101)}
    assert len((await gateway.tool("it", params)).error["fields"]) == 100


@pytest.mark.parametrize(
    ("body", "kind", "keys"),
    [
        (b'{"a":%s}' % (b"9" * 4301), "application/json", {"mask": ["phone"]}),
        (b"<table><tr><td colspan=1001>x</table>", "text/html", {"response": {"select": {"rows": "table"}}}),
        (nested(201), "application/json", {"request": None, "mask": ["phone"]}),
    ],
    ids=["digits", "columns", "depth under a mask"],
)
async def test_past_a_limit_a_reply_is_too_large(one_route, body, kind, keys):
    gateway = await one_route(lambda seen: seen.send(body, kind=kind), match={"path": "/it"}, **keys)
    assert (await gateway.get("/it")).code == "too_large"
