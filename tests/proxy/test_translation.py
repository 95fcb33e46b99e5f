"""Params → a target's request, and its reply → data."""

import asyncio
import gzip
import zlib
from decimal import Decimal
from urllib.parse import parse_qs

import pytest


@pytest.fixture
def translating(gateway, target):
    async def start(route, script=None, more="", top=""):
        api = await target(script)
        config = f"""
            {top}
            targets:
              api: {{address: "{api.url}", {more}}}
            routes:
              - {{id: it, target: api, {route}}}
        """
        return await gateway(config), api

    return start


READ = "effect: read, retries: 0, request: {method: POST}"


async def test_the_body_template_keeps_types_and_leaves_out_absent_params(translating):
    body = '{n: "{n}", absent: "{absent}", label: "no. {n}", inner: ["{a.b}", 1.10, NO, 0123], literal: "{{n}}"}'
    proxy, api = await translating(f"request: {{method: PUT, path: /x, body: {body}}}")
    await proxy.tool("it", {"n": 5, "a": {"b": [True]}})
    assert api.seen[0].body == b'{"n":5,"label":"no. 5","inner":[[true],1.10,"NO","0123"],"literal":"{n}"}'


async def test_the_body_may_be_one_expression(translating):
    proxy, api = await translating('request: {body: "{lines: items[].{sku: id}, total: sum(items[].price)}"}')
    await proxy.tool("it", {"items": [{"id": "a", "price": Decimal("0.1")}, {"id": "b", "price": Decimal("0.2")}]})
    assert api.seen[0].body == b'{"lines":[{"sku":"a"},{"sku":"b"}],"total":0.3}'


async def test_values_are_escaped_for_where_they_land(translating):
    request = '{method: GET, path: "/items/{id}/x", query: {q: "{q}"}, headers: {X-Who: "{who}"}}'
    proxy, api = await translating(f"request: {request}")
    await proxy.tool("it", {"id": "a/b?c#d", "q": "x&admin=1 +", "who": "me", "rest": [1, 2]})
    assert api.seen[0].target == "/items/a%2Fb%3Fc%23d/x?rest=1&rest=2&q=x%26admin%3D1%20%2B"
    assert api.seen[0].headers["X-Who"] == "me"

    for bad in ({"id": ""}, {"id": "."}, {"id": ".."}, {"id": "../up"}, {}, {"id": 1, "who": "a\r\nX-Admin: 1"}):
        assert (await proxy.tool("it", bad)).code == "invalid_params", bad
    assert len(api.seen) == 1


async def test_a_form_goes_in_the_targets_charset(translating):
    proxy, api = await translating('request: {form: {name: "{name}", v: 1.10}}', more="charset: gb2312")
    await proxy.tool("it", {"name": "刘䶮"})
    assert parse_qs(api.seen[0].body.decode(), encoding="gb18030") == {"name": ["刘䶮"], "v": ["1.10"]}


async def test_the_proxy_face_takes_params_from_path_query_and_body_and_answers_with_bare_data(translating):
    route = 'match: {path: "/o/{id}"}, request: {method: POST}, response: {data: result, status: 201}'
    proxy, api = await translating(route, lambda seen: seen.send({"result": {"ok": 1}}))
    reply = await proxy.send("POST", "/o/7?a=1", {"b": 2, "id": 7}, {"Authorization": "Bearer for-the-old-api"})
    assert (reply.status, reply.json, api.seen[0].json) == (201, {"ok": 1}, {"id": 7, "a": "1", "b": 2})
    assert "Authorization" not in api.seen[0].headers

    clash = await proxy.send("POST", "/o/7", {"id": 8})
    assert (clash.code, clash.error["fields"][0]["field"]) == ("invalid_params", "id")


async def test_a_route_with_only_a_response_sends_the_agents_own_request(translating):
    proxy, api = await translating(
        "match: {path: /*}, response: {data: a, envelope: true}", lambda seen: seen.send({"a": 1})
    )
    reply = await proxy.get("/any/where?x=1", {"Authorization": "Bearer own"})
    assert (reply.data, api.seen[0].target, api.seen[0].headers["Authorization"]) == (1, "/any/where?x=1", "Bearer own")


async def test_long_numbers_survive_both_ways(translating):
    numbers = b'{"i":123456789012345678901234567890,"d":0.1234567890123456789012345}'
    schema = "params: {properties: {i: {type: integer}, d: {type: number}}}"
    proxy, api = await translating(f"{READ}, {schema}", lambda seen: seen.send(numbers))
    reply = await proxy.send("POST", "/", numbers, {"X-AR-Intent": "it"})
    assert api.seen[0].body == reply.body == numbers


@pytest.mark.parametrize(
    ("body", "kind", "more"),
    [
        ('\ufeff{"name": "刘䶮\t"}'.encode(), "application/json", ""),
        ('\ufeff{"name": "刘䶮\t"}'.encode(), "application/json; charset=gbk", "charset: latin-1"),
        ('{"name": "刘䶮\\t"}\0'.encode("utf-16"), "application/json", ""),
        ('{"name": "刘䶮\\t"}'.encode("gb18030"), "application/json; charset=gb2312", ""),
        ('{"name": "刘䶮\\t"}'.encode("gb18030"), "text/html; charset=iso-8859-1", "charset: gbk"),
        ("<r><name>刘䶮\t</name></r>".encode(), "application/xml", ""),
    ],
)
async def test_replies_as_legacy_systems_send_them(translating, body, kind, more):
    proxy, _ = await translating(READ, lambda seen: seen.send(body, kind=kind), more)
    assert (await proxy.tool("it")).data == {"name": "刘䶮\t"}


async def test_a_charset_is_never_guessed(translating):
    proxy, _ = await translating(READ, lambda seen: seen.send('{"a": "刘"}'.encode("gbk")))
    reply = await proxy.tool("it")
    assert (reply.code, "charset" in reply.error["message"]) == ("upstream_failed", True)


async def test_a_gzip_reply_that_is_cut_short_is_not_taken_for_whole(translating):
    cut = gzip.compress(b"text " * 9000)[:-20]
    proxy, _ = await translating(
        READ, lambda seen: seen.send(cut, kind="text/plain", headers={"Content-Encoding": "gzip"})
    )
    assert (await proxy.tool("it")).code == "upstream_failed"


async def test_every_advertised_encoding_is_read(translating):
    packed = {
        "gzip": [gzip.compress(b"[1]"), gzip.compress(b"[" + b" " * 10**6) + gzip.compress(b"1]")],
        "deflate": [zlib.compress(b"[1]"), zlib.compress(b"[1]", wbits=-15)],
    }
    proxy, api = await translating(READ)
    await proxy.tool("it")
    for encoding in api.seen[0].headers["Accept-Encoding"].split(", "):
        for body in packed[encoding]:
            api.script = lambda seen, body=body, encoding=encoding: seen.send(
                body, headers={"Content-Encoding": encoding}
            )
            assert (await proxy.tool("it")).data == [1]


@pytest.mark.parametrize(
    ("status", "body", "kind", "code", "words"),
    [
        (200, {"hasError": True, "message": "No such order"}, None, "rejected", "No such order"),
        (200, {"hasError": "false", "order": 1}, None, "rejected", ""),
        (200, {"hasError": False, "other": 1}, None, "upstream_failed", "none of the fields"),
        (200, b"<title>Log in</title>", "text/html", "upstream_failed", "Log in"),
        (200, b'{"hasError": fal', None, "upstream_failed", "cannot be read"),
        (302, b"", None, "upstream_failed", "redirect"),
        (404, {"message": "Unknown"}, None, "rejected", "Unknown"),
        (429, b"", None, "unavailable", "429"),
        (503, b"<title>Down for maintenance</title>", "text/html", "upstream_failed", "Down for maintenance"),
    ],
)
async def test_how_replies_are_judged(translating, status, body, kind, code, words):
    response = 'response: {ok: "hasError == `false`", error: message, data: "{state: order.state}"}'
    proxy, _ = await translating(
        f"{READ}, {response}", lambda seen: seen.send(body, status, kind or "application/json")
    )
    reply = await proxy.tool("it")
    assert (reply.code, reply.error["upstream_status"], reply.json["data"]) == (code, status, None)
    assert words in reply.error["message"]
    assert reply.error["retryable"] == (code != "rejected") == ("X-Should-Retry" not in reply.headers)


@pytest.mark.parametrize(
    ("body", "data"), [({"order": {"state": None}}, {"state": None}), ({"order": None}, {"state": None})]
)
async def test_a_field_that_is_null_has_been_found(translating, body, data):
    proxy, _ = await translating(f'{READ}, response: {{data: "{{state: order.state}}"}}', lambda seen: seen.send(body))
    assert (await proxy.tool("it")).data == data


async def test_times_become_utc_and_long_lists_are_shortened(translating):
    times = [
        "2027-01-02 08:00:00",
        "2027/1/2 8:00",
        "20270102080000",
        "2027-01-02T01:00:00+01:00",
        1798848000000,
        "soon",
    ]
    body = {"rows": [{"at": each} for each in times], "more": list(range(9))}
    route = f"{READ}, response: {{times: [at], max_items: 6}}"
    proxy, _ = await translating(route, lambda seen: seen.send(body), "timezone: Asia/Shanghai")
    reply = await proxy.tool("it")
    assert [row["at"] for row in reply.data["rows"]] == ["2027-01-02T00:00:00Z"] * 5 + ["soon"]
    assert (reply.data["more"], reply.meta["truncated"]) == ([0, 1, 2, 3, 4, 5], {"data.more": 9})


async def test_expressions_see_the_status_and_headers(translating):
    route = f"""{READ}, response: {{data: '{{next: _headers."x-next", status: _status}}'}}"""
    proxy, _ = await translating(route, lambda seen: seen.send([], 206, headers={"X-Next": "p2"}))
    assert (await proxy.tool("it")).data == {"next": "p2", "status": 206}


async def test_error_rules_reproduce_a_known_api_and_allow_a_retry(translating):
    rules = """[{when: "code == 'BUSY'", treat_as: unavailable},
                {upstream_status: 404, status: 404, body: {detail: "No order {id}"}},
                {code: invalid_params, status: 400}]"""
    route = f"effect: read, params: {{required: [id]}}, request: {{method: POST}}, response: {{errors: {rules}}}"
    replies = iter([({"code": "BUSY"}, 200), ({}, 404)])
    proxy, api = await translating(route, lambda seen: seen.send(*next(replies)))
    missing, invalid = [await proxy.send("POST", "/", body, {"X-AR-Intent": "it"}) for body in ({"id": 7}, {})]
    assert (missing.status, missing.json, len(api.seen)) == (404, {"detail": "No order 7"}, 2)
    assert (invalid.status, invalid.code) == (400, "invalid_params")


async def test_a_file_comes_back_as_base64(translating):
    proxy, _ = await translating(READ, lambda seen: seen.send(b"\x89PNG", kind="image/png"))
    assert (await proxy.tool("it")).data == {"media_type": "image/png", "base64": "iVBORw=="}


@pytest.mark.parametrize("body", [b"{", b"[1]", b"\xff\xfe\x00", b'{"a": "\\ud800"}'])
async def test_a_body_that_is_no_json_object_is_a_bad_request(translating, body):
    proxy, api = await translating(READ)
    reply = await proxy.send("POST", "/_reach/tools/it", body)
    assert (reply.status, reply.code, api.seen) == (400, "bad_request", [])


def nested(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth


def padded(size):
    return b'{"a":"' + b"x" * (size - 8) + b'"}'


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("fits", "too_much"),
    [(padded(20_000), padded(20_001)), (nested(200), nested(201)), (b"{}", nested(3000))],
    ids="abc",
)
async def test_each_limit_just_below_and_above_in_both_directions(translating, fits, too_much, packed):
    pack, headers = (gzip.compress, {"Content-Encoding": "gzip"}) if packed else (bytes, {})
    proxy, api = await translating(READ, top="limits: {request_bytes: 20000, reply_bytes: 20000}")
    for body, code in ((fits, None), (too_much, "too_large")):
        api.script = lambda seen: seen.send()
        assert (await proxy.send("POST", "/_reach/tools/it", pack(body), headers)).code == code
        api.script = lambda seen, body=body: seen.send(pack(body), headers=headers)
        assert (await proxy.tool("it")).code == code


async def test_tools_are_listed_with_their_schemas(translating):
    proxy, _ = await translating("description: Finds it., effect: read, params: {properties: {a: {type: integer}}}")
    (tool,) = (await proxy.get("/_reach/tools")).json["tools"]
    assert (tool["name"], tool["description"], tool["annotations"]["readOnlyHint"]) == ("it", "Finds it.", True)
    assert tool["inputSchema"] == {"type": "object", "properties": {"a": {"type": "integer"}}}


async def test_a_query_written_in_the_path_keeps_its_bytes(translating):
    proxy, api = await translating('request: {method: GET, path: "/s?f=a&f=b&q=a%20b&flag&id={id}"}')
    await proxy.tool("it", {"ID": "1 2", "f": "c"})
    assert api.seen[0].target == "/s?f=a&f=b&q=a%20b&flag&id=1%202"


@pytest.mark.parametrize(
    ("expression", "found"),
    [
        ("[*].{id: id}", False),
        ("items[0].status", False),
        ("items[*].{s: status}", False),
        ("result | {s: status}", False),
        ("items[0].y", True),
        ("items[?y > `5`].y", True),
        ("empty[*].{s: status}", True),
        ("nested[].y", True),
        ("length(items)", True),
        ("result.*", True),
        ("@", True),
    ],
)
async def test_a_projection_must_find_a_field_at_any_depth(translating, expression, found):
    body = {"result": {"other": 1}, "items": [{"y": 1}], "empty": [], "nested": [[{"y": 1}]]}
    proxy, _ = await translating(f'{READ}, response: {{data: "{expression}"}}', lambda seen: seen.send(body))
    assert (await proxy.tool("it")).code == (None if found else "upstream_failed")


@pytest.mark.parametrize(
    ("body", "kind", "data"),
    [
        (b"OK", "text/html", "OK"),
        (b"\r\n", "application/json", None),
        (rb'["\ud83d", "\ud83d\ude00", "\\ud83d"]', "application/json", ["\ufffd", "😀", "\\ud83d"]),
        (b"x", "caf\xe9/x", {"media_type": "caf\ufffd/x", "base64": "eA=="}),
    ],
)
async def test_odd_but_honest_replies(translating, body, kind, data):
    proxy, _ = await translating("effect: write", lambda seen: seen.send(body, kind=kind))
    assert (await proxy.tool("it")).data == data


async def test_an_empty_reply_to_a_write_is_no_rejection(translating):
    proxy, _ = await translating("response: {ok: hasError == false}", lambda seen: seen.send(b"", 204))
    assert (await proxy.tool("it")).code == "outcome_unknown"


async def test_digits_that_could_be_a_date_are_never_read_as_seconds(translating):
    times = ["202401021000", "2024010210", "Tue, 02 Jan 2024 18:00:00 +0800"]
    proxy, _ = await translating(f"{READ}, response: {{times: at}}", lambda seen: seen.send({"at": times}))
    assert (await proxy.tool("it")).data["at"] == ["2024-01-02T10:00:00Z", "2024010210", "2024-01-02T10:00:00Z"]


@pytest.mark.parametrize("path", [b"/o/%C1%F5", b"/o/\xc1\xf5", b"/o/1?a=%C1%F5", b"/o/1?a=\xc1\xf5"])
async def test_params_that_are_not_utf8_are_refused_rather_than_mangled(translating, path):
    proxy, api = await translating('match: {path: "/o/{id}"}, request: {path: "/{id}"}')
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
    writer.write(b"GET %s HTTP/1.0\r\n\r\n" % path)
    assert (b'"bad_request"' in await reader.read(), api.seen) == (True, [])
    writer.close()
