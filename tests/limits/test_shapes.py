"""Nesting, digits, fields and headers, on every way that a value takes through the gateway."""

import asyncio
import gzip
import json

import pytest

from reach_proxy.config.problems import ConfigError
from tests.limits.documents import JSON, KIB, MIB, nested, padded

DEPTH, DIGITS, FIELDS = 200, 4300, 10_000
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
POST = {"request": {"method": "POST"}}
RECURSIVE = {"properties": {"a": {"anyOf": [{"type": "integer"}, {"$ref": "#"}]}}}
ROUTES = {
    "plain": {**POST, "effect": "read"},
    "checked": {**POST, "effect": "read", "params": RECURSIVE},
    "shaped": {**POST, "effect": "read", "mask": ["phone"], "response": {"max_items": 5, "times": ["at"]}},
    "cached": {**POST, "effect": "read", "cache": {"ttl_ms": 600_000}},
    "written": {**POST, "effect": "write"},
    "filtered": {"params": RECURSIVE},
    "passed": {},
}


@pytest.fixture
async def api(target):
    return await target(lambda seen: seen.send(seen.body or b"{}"))


def config(api):
    routes = [{"id": name, "target": "api", "match": {"path": f"/{name}"}, **keys} for name, keys in ROUTES.items()]
    return {"admin": {"token": "t"}, "targets": {"api": {"address": api.url}}, "routes": routes}


@pytest.fixture
async def proxy(gateway, api):
    return await gateway(config(api))


@pytest.mark.parametrize("route", list(ROUTES)[:-1])
async def test_200_levels_come_back_whole_and_go_on_record(proxy, route):
    async def send(depth, key):
        return await proxy.send("POST", f"/{route}", nested(depth), {**JSON, "Idempotency-Key": key})

    assert [(await send(DEPTH, "k")).body for _ in range(2)] == [nested(DEPTH)] * 2
    assert (await send(DEPTH + 1, "other")).code == "too_large"
    calls = (await proxy.admin("GET", "/api/calls", token="t")).json["calls"]
    assert [call["code"] for call in calls] == ["too_large", "ok", "ok"]
    assert calls[-1]["params"]["a"] == json.loads(nested(DEPTH - 1))


@pytest.mark.parametrize(("depth", "code"), [(DEPTH, None), (DEPTH + 1, "too_large")])
async def test_a_large_reply_may_have_200_levels_too(proxy, api, depth, code):
    api.script = lambda seen: seen.send(padded(MIB, end=b'","b":%s}' % nested(depth - 1)))
    assert (await proxy.tool("plain")).code == code


async def test_an_mcp_messages_own_levels_count(proxy):
    async def call(depth):
        message = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"plain","arguments":%s}}'
        return await proxy.send("POST", "/_reach/mcp", message % nested(depth), JSON)

    assert (await call(DEPTH - 2)).json["result"]["structuredContent"] == json.loads(nested(DEPTH - 2))
    assert (await call(DEPTH - 1)).status == 413


async def test_millions_of_levels_are_refused_within_the_caps(capped, api):
    proxy, headers = await capped(config(api), 400 * MIB), {**JSON, "Content-Encoding": "gzip"}
    for body in (gzip.compress(nested(2_000_000), 1), gzip.compress(b'{"a":' + b"[" * 16_000_000, 1)):
        for path in ("/plain", "/filtered", "/_reach/tools/plain", "/_reach/mcp", "/_reach/ask"):
            assert (await proxy.send("POST", path, body, headers)).status == 413, path
        api.script = lambda seen, body=body: seen.send(body, headers={"Content-Encoding": "gzip"})
        assert (await proxy.tool("plain")).code == "too_large"
        assert (await proxy.get("/passed")).body == body


@pytest.mark.parametrize(("depth", "loads"), [(DEPTH, True), (DEPTH + 1, False), (100_000, False)])
async def test_yaml_may_have_200_levels(gateway, api, depth, loads):
    around_the_body = 4
    body = nested(depth - around_the_body)
    written = f"""
        targets: {{api: {{address: "{api.url}"}}}}
        routes: [{{id: it, target: api, request: {{body: {body.decode()}}}}}]
    """
    if loads:
        assert (await (await gateway(written)).tool("it")).data == json.loads(body)
    else:
        with pytest.raises(ConfigError, match="deeper than 200 levels"):
            await gateway(written)


async def test_an_integer_may_have_4300_digits(proxy, api):
    fits, too_long = (b'{"a":%s}' % (b"9" * digits) for digits in (DIGITS, DIGITS + 1))
    for route in ("plain", "checked", "shaped", "written", "filtered"):
        assert (await proxy.send("POST", f"/{route}", fits, JSON)).body == fits
    api.seen.clear()
    assert ((await proxy.send("POST", "/plain", too_long, JSON)).code, api.seen) == ("too_large", [])
    api.script = lambda seen: seen.send(too_long)
    assert (await proxy.tool("shaped")).code == "too_large"


@pytest.mark.parametrize("place", ["query", "form"])
async def test_a_query_or_form_may_have_10_000_fields(proxy, api, place):
    async def send(count):
        fields = "&".join(["a=1"] * count)
        query, body = (f"?{fields}", b"") if place == "query" else ("", fields.encode())
        return await proxy.send("POST", f"/plain{query}", body, FORM)

    assert (await send(FIELDS)).json == {"a": ["1"] * FIELDS}
    assert ((await send(FIELDS + 1)).code, len(api.seen)) == ("too_large", 1)


async def status_of(proxy, target, headers):
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
    writer.write("\r\n".join([f"GET {target} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode())
    try:
        return int((await reader.readline()).split()[1])
    finally:
        writer.close()


@pytest.mark.parametrize(
    ("limit", "head"),
    [
        pytest.param(64 * KIB, lambda size: ("/passed?".ljust(size, "x"), []), id="path and query"),
        pytest.param(64 * KIB, lambda size: ("/passed", [f"X: {'x' * size}"]), id="value of a header"),
        pytest.param(512, lambda count: ("/passed", [f"X-{n}: x" for n in range(count - 1)]), id="headers"),
    ],
)
async def test_the_head_of_a_request(proxy, api, limit, head):
    assert ([await status_of(proxy, *head(limit + more)) for more in (0, 1)], len(api.seen)) == ([200, 413], 1)


@pytest.mark.parametrize("name", ["X-AR-Intent", "X-AR-User", "X-AR-Session", "Idempotency-Key"])
async def test_the_gateways_own_headers_may_have_1024_characters(gateway, api, name):
    longest, settings = "é" * 1024, config(api)
    settings["routes"].append({"id": "named", "target": "api", "match": {"intents": [longest], "path": "/any"}})
    proxy = await gateway(settings)
    fits, too_long = [await proxy.send("POST", "/any", {}, {name: value}) for value in (longest, longest + "é")]
    assert (fits.status, too_long.code, len(api.seen)) == (200, "too_large", 1)


async def test_an_empty_yaml_collection_counts_as_a_level(gateway):
    body = '{"a":' * 196 + "{}" + "}" * 196
    with pytest.raises(ConfigError, match="deeper than 200"):
        await gateway(
            f"targets: {{t: {{address: '127.0.0.1:1'}}}}\nroutes: [{{id: it, target: t, request: {{body: {body}}}}}]"
        )
