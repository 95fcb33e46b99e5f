"""The default sizes of requests and replies, on a gateway whose memory and processor time are capped."""

import asyncio

import pytest
from aiohttp import test_utils, web

from reach_proxy.policy.signing import sign
from tests.limits.documents import JSON, KIB, MIB, PACKERS, bomb, in_chunks, padded
from tests.nodes.support import TOKEN, hub_config
from tests.support.gateways import eventually

pytestmark = pytest.mark.filterwarnings("ignore:Sending a large body")

REQUEST_BYTES, REPLY_BYTES, ADMIN_BYTES = 16 * MIB, 96 * MIB, MIB
LESS_THAN_A_BOMB = 400 * MIB
ROUTES = {
    "translated": {"effect": "read", "request": {"method": "POST"}},
    "filtered": {"params": {"properties": {"a": {"type": "string"}}}},
    "judged": {"allow": "params.a != 'no'"},
    "read": {"effect": "read"},
    "write": {"effect": "write"},
    "masked": {"mask": ["phone"]},
    "passed": {},
}
WRAPPED = {
    "/_reach/mcp": (
        b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"translated","arguments":{"a":"',
        b'"}}}',
    ),
    "/_reach/ask": (b'{"text":"translate","params":{"a":"', b'"}}'),
}


@pytest.fixture
async def api(target):
    return await target()


def config(api, **top):
    routes = {name: {"id": name, "target": "api", "match": {"path": f"/{name}"}, **ROUTES[name]} for name in ROUTES}
    routes["translated"]["match"]["keywords"] = ["translate"]
    agents = {"local": {"loopback": True}, "signer": {"key": "signer-key", "signing_secret": "shared-secret"}}
    settings = {"targets": {"api": {"address": api.url}}, "agents": agents, "admin": {"token": "t"}}
    return {**settings, "routes": list(routes.values()), **top}


async def test_a_request_that_has_to_be_read_may_have_16_mib(capped, api):
    proxy = await capped(config(api))
    paths = ["/translated", "/filtered", "/judged", "/read", "/write", "/_reach/tools/translated", *WRAPPED]
    ways = [(path, "identity") for path in paths] + [("/translated", way) for way in [*PACKERS, "chunked"][1:]]
    for path, way in [*ways, ("/passed", "signed")]:
        for size, status, sends in ((REQUEST_BYTES, 200, 1), (REQUEST_BYTES + 1, 413, 0)):
            body, headers = padded(size, *WRAPPED.get(path, ())), JSON
            if way == "signed":
                headers = {"X-AR-Key": "signer-key", **sign("shared-secret", "POST", path, body, {})}
            elif way == "chunked":
                body = in_chunks(body)
            else:
                body, headers = PACKERS[way](body), {**JSON, "Content-Encoding": way}
            api.seen.clear()
            reply = await proxy.send("POST", path, body, headers)
            assert (reply.status, len(api.seen)) == (status, sends), (path, way, reply.body[:300])
            assert all(len(seen.body) > size - 200 for seen in api.seen)


async def test_a_reply_that_has_to_be_read_may_have_96_mib(capped, api):
    def answer(seen):
        if way == "chunked":
            seen.start_chunked("application/json")
            seen.chunk(body)
            seen.chunk(b"")
        else:
            seen.send(PACKERS[way](body), headers={"Content-Encoding": way})

    proxy, api.script = await capped(config(api)), answer
    ways = [("/translated", way) for way in ("identity", "chunked", "gzip")] + [("/masked", "identity")]
    body = padded(REPLY_BYTES)
    for path, way in ways:
        reply = await proxy.get(path)
        assert (reply.status, reply.body == body) == (200, True), (path, way)
    body = padded(REPLY_BYTES + 1)
    for path, way in ways:
        assert (await proxy.get(path)).code == "too_large", (path, way)


async def test_a_writes_reply_of_96_mib_is_replayed_and_a_larger_one_leaves_it_unknown(capped, api):
    proxy, body = await capped(config(api)), padded(REPLY_BYTES)
    api.script = lambda seen: seen.send(body + seen.body)
    for source in ("live", "replay"):
        reply = await proxy.send("POST", "/write", b"", {"Idempotency-Key": "k"})
        assert (reply.headers.get("X-AR-Source"), reply.body == body) == (source, True), reply.body[:300]
    assert (await proxy.send("POST", "/write", b" ")).code == "outcome_unknown"
    assert len(api.seen) == 2


async def test_a_callback_may_have_96_mib(capped, api):
    job = {"id": "job", "target": "api", "request": {"method": "POST"}, "poll": {"callback": "notify"}}
    job["response"] = {"data": "length(a)"}
    proxy = await capped(config(api, routes=[job], public_url="http://gateway.test"))
    started = asyncio.create_task(proxy.tool("job"))
    path = (await eventually(lambda: api.seen))[0].json["notify"].removeprefix("http://gateway.test")
    statuses = [(await proxy.send("POST", path, padded(REPLY_BYTES + more), JSON)).status for more in (1, 0)]
    assert (statuses, (await started).data) == ([413, 200], REPLY_BYTES - len('{"a":""}'))


async def test_a_bomb_is_refused_without_being_unpacked(capped, api):
    proxy = await capped(config(api, limits={"request_bytes": 2 * MIB, "reply_bytes": 2 * MIB}), LESS_THAN_A_BOMB)
    for encoding in list(PACKERS)[1:]:
        headers = {**JSON, "Content-Encoding": encoding}
        for path in ("/translated", "/filtered", "/_reach/tools/translated", *WRAPPED):
            assert (await proxy.send("POST", path, bomb(encoding), headers)).status == 413, (path, encoding)
        as_admin = {**headers, "Authorization": "Bearer t"}
        assert (await proxy.send("POST", "/api/probe", bomb(encoding), as_admin, proxy.admin_url)).status == 413
        api.script = lambda seen, encoding=encoding: seen.send(bomb(encoding), headers={"Content-Encoding": encoding})
        assert [(await proxy.get(path)).code for path in ("/translated", "/masked")] == ["too_large"] * 2
        assert (await proxy.get("/passed")).body == bomb(encoding)


async def test_a_length_past_the_limit_is_refused_before_its_body_comes(gateway, api):
    async def announce(seen):
        seen.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (REPLY_BYTES + 1))
        await seen.hang()

    proxy, api.script = await gateway(config(api)), announce
    assert (await proxy.get("/translated")).code == "too_large"
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
    writer.write(b"POST /translated HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (REQUEST_BYTES + 1))
    assert b" 413 " in await reader.readline()
    writer.close()


async def test_bodies_that_pass_through_may_be_larger_than_the_gateways_memory(capped):
    async def mirror(request):
        size = sum([len(chunk) async for chunk in request.content.iter_any()])
        await (response := web.StreamResponse()).prepare(request)
        async for chunk in in_chunks(bytes(MIB), size // MIB):
            await response.write(chunk)
        return response

    (application := web.Application()).router.add_post("/", mirror)
    async with test_utils.TestServer(application) as server:
        routes = [{"id": "all", "target": "api", "match": {"path": "/*"}}]
        proxy = await capped({"targets": {"api": {"address": str(server.make_url(""))}}, "routes": routes}, 250 * MIB)
        async with proxy.session.post(proxy.url, data=in_chunks(bytes(MIB), 300)) as reply:
            assert sum([len(chunk) async for chunk in reply.content.iter_any()]) == 300 * MIB


async def test_the_admin_listener_takes_1_mib(capped, api):
    proxy = await capped(config(api, **hub_config(["127.0.0.1/32"])))
    service = b'{"name":"prices","address":"%s"}' % api.url.encode()
    for path, token, body in (
        ("/api/probe", "t", b'{"request":{"tool":"read"}}'),
        ("/services/register", TOKEN, service),
    ):
        for way in ("identity", "gzip"):
            headers = {"Authorization": f"Bearer {token}", "Content-Encoding": way}
            bodies = [PACKERS[way](body.ljust(size)) for size in (ADMIN_BYTES, ADMIN_BYTES + 1)]
            replies = [await proxy.send("POST", path, each, headers, proxy.admin_url) for each in bodies]
            assert ([reply.status for reply in replies], replies[1].code) == ([200, 413], "too_large"), (path, way)


@pytest.mark.parametrize(("size", "is_cleaned"), [(16 * MIB, True), (16 * MIB + 1, False)])
async def test_passed_json_is_cleaned_at_its_end_up_to_16_mib(capped, api, size, is_cleaned):
    proxy, body = await capped(config(api)), padded(size, end=b'"}\0')
    api.script = lambda seen: seen.send(body)
    assert ((await proxy.get("/passed")).body == (body[:-1] if is_cleaned else body)) is True


async def test_the_cache_holds_64_mib(capped, api):
    cached = {"id": "cached", "target": "api", "request": {"method": "GET"}, "cache": {"ttl_ms": 600_000}}
    proxy = await capped(config(api, routes=[cached]))
    api.script = lambda seen: seen.send(padded(int(seen.target.rpartition("=")[2])))

    async def sources(*sizes):
        return [(await proxy.tool("cached", {"size": size})).headers["X-AR-Source"] for size in sizes]

    most, rest, too_much = 63 * MIB, MIB - 2 * KIB, MIB
    assert await sources(most, rest, most, rest) == ["live", "live", "cache", "cache"]
    assert await sources(too_much, rest, most) == ["live", "cache", "live"]


@pytest.mark.parametrize("side", ["request", "reply", "chunked reply"])
async def test_a_refused_body_is_given_back_at_once(capped, target, side):
    def chunked(seen):
        seen.start_chunked("application/json")
        seen.chunk(bytes(97 * MIB))

    packed = {**JSON, "Content-Encoding": "gzip"}
    server = await target(chunked if "chunked" in side else lambda seen: seen.send(bomb("gzip"), headers=packed))
    route = {"id": "it", "target": "api", "effect": "read", "request": {"method": "POST"}}
    gateway = await capped({"targets": {"api": {"address": server.url}}, "routes": [route]}, 400 * MIB)
    arguments, times = ((bomb("gzip"), packed), 30) if side == "request" else ((), 5)
    assert [(await gateway.tool("it", *arguments)).code for _ in range(times)] == ["too_large"] * times
