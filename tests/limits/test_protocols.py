"""Sizes, depths and idle times of the protocols that do not travel over HTTP. SQL's are beside its servers."""

import asyncio
import json
from contextlib import asynccontextmanager

import grpc
import pytest
from aiohttp import WSMsgType, test_utils, web

from tests.limits.clock import ends_after
from tests.limits.documents import MIB, nested, padded
from tests.protocols.cases import nats_client, websocket_server
from tests.protocols.servers import PASSWORD, Shop, nats_server
from tests.support.gateways import eventually

REPLY_BYTES = 96 * MIB
LOWERED = {"limits": {"reply_bytes": 20_000}}


def config(target, request=None, **top):
    route = {"id": "it", "target": "t", "effect": "read", "retries": 0, "request": request or {}}
    return {"targets": {"t": target}, "routes": [route], **top}


@asynccontextmanager
async def over_websocket(reply):
    """`reply()` gives a JSON object, to which the server adds eight bytes with the id."""

    async def respond(socket):
        async for message in socket:
            await socket.send(b'{"id":%-2d,' % json.loads(message)["id"] + reply()[1:])

    async with websocket_server(respond) as port:
        yield {"protocol": "websocket", "address": f"ws://127.0.0.1:{port}"}


@asynccontextmanager
async def over_tcp(reply, framing, closed=None):
    async def respond(reader, writer):
        try:
            while await reader.read(100):
                writer.write(reply())
        except ConnectionError:
            pass
        finally:
            writer.close()
            if closed:
                closed.set()

    async with await asyncio.start_server(respond, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield {"protocol": "tcp", "address": address, "framing": framing, "keep_alive": bool(closed)}


@pytest.fixture(scope="module")
def nats_target():
    with nats_server(f'authorization {{user: reach, password: "{PASSWORD}"}}') as port:
        auth = {"basic": {"username": "reach", "password": PASSWORD}}
        yield port, {"protocol": "nats", "address": f"127.0.0.1:{port}", "auth": auth}


@asynccontextmanager
async def over_nats(reply, port, target):
    async def respond(message):
        await message.respond(reply())

    async with nats_client(port) as client:
        await client.subscribe("it.>", cb=respond)
        await client.flush()
        yield target


FUNCTIONS = """
from reach_proxy import tool

@tool
def it(size: int = 8, depth: int = 1):
    value = "x" * (size - 8)
    for _ in range(depth):
        value = {"a": value}
    return value
"""
PYTHON = {"protocol": "python", "module": "functions.py"}


async def test_a_websocket_reply_may_have_96_mib(capped):
    async with over_websocket(lambda: padded(size - len('"id":1 ,'))) as target:
        proxy = await capped(config(target))
        for size, status in ((REPLY_BYTES, 200), (REPLY_BYTES + 1, 413), (100, 200)):  # noqa: B007
            assert (await proxy.tool("it")).status == status


@pytest.mark.parametrize(
    ("framing", "frame"),
    [
        ({"length_bytes": 4}, lambda size: (size - 4).to_bytes(4) + b"x" * (size - 4)),
        ({"delimiter": "\n"}, lambda size: b"x" * (size - 1) + b"\n"),
    ],
    ids=["counted", "delimited"],
)
async def test_a_tcp_frame_may_have_96_mib(capped, framing, frame):
    sizes = iter((REPLY_BYTES, REPLY_BYTES + 1))
    async with over_tcp(lambda: frame(next(sizes)), framing) as target:
        proxy = await capped(config(target, {"fields": [{"value": "ping"}]}))
        assert [(await proxy.tool("it")).status for _ in range(2)] == [200, 413]


async def test_a_tcp_request_fits_its_length(gateway):
    async with over_tcp(lambda: b"\2ok", {"length_bytes": 1}) as target:
        proxy = await gateway(config(target, {"fields": [{"name": "text"}]}))
        assert [(await proxy.tool("it", {"text": "x" * size})).code for size in (255, 256)] == [None, "too_large"]


async def test_a_functions_result_may_have_96_mib(capped):
    proxy = await capped(config(PYTHON), files={"functions.py": FUNCTIONS})
    assert [(await proxy.tool("it", {"size": REPLY_BYTES + more})).status for more in (0, 1)] == [200, 413]


class Padding(Shop):
    """Answers with `padding` bytes in all, compressed if the note says so."""

    def Act(self, action, context):
        if action.note:
            context.set_compression(grpc.Compression.Gzip)
        return self.messages.Seen(padding="x" * (action.padding - 5))


def grpc_config(shop, operation, **top):
    return config({"protocol": "grpc", "address": f"127.0.0.1:{shop.port}"}, {"operation": operation}, **top)


async def test_a_grpc_reply_may_have_96_mib(capped):
    with Padding() as shop:
        proxy = await capped(grpc_config(shop, "Act"))
        assert [(await proxy.tool("it", {"padding": REPLY_BYTES + more})).status for more in (0, 1)] == [200, 413]


async def test_a_compressed_grpc_reply_is_bounded_too(capped):
    with Padding() as shop:
        proxy = await capped(grpc_config(shop, "Act", limits={"reply_bytes": 3 * MIB}), 300 * MIB)
        for size, status in ((3 * MIB, 200), (3 * MIB + 1, 413), (200 * MIB, 413)):
            assert (await proxy.tool("it", {"padding": size, "note": "gzip"})).status == status


@pytest.mark.parametrize(("depth", "code"), [(100, None), (101, "invalid_params")])
async def test_a_grpc_message_may_have_100_levels(gateway, depth, code):
    with Shop() as shop:
        proxy = await gateway(grpc_config(shop, "Echo"))
        assert (await proxy.tool("it", b'{"parent":' * (depth - 1) + b"{}" + b"}" * (depth - 1))).code == code


async def test_a_nats_reply_message_and_subject(gateway, nats_target):
    sizes = iter((20_000, 20_001, 8, 8))
    async with over_nats(lambda: padded(next(sizes)), *nats_target) as target:
        proxy = await gateway(config(target, {"subject": "it.{to}"}, **LOWERED))

        async def code(subject=4, message=8):
            return (await proxy.tool("it", {"to": "x" * (subject - 3), "a": "x" * (message - 8)})).code

        assert [await code(), await code()] == [None, "too_large"]
        assert [await code(message=MIB), await code(message=MIB + 1)] == [None, "too_large"]
        assert [await code(subject=2001), await code(subject=2000)] == ["invalid_params", None]


DEPTHS = {200: None, 201: "too_large", 50_000: "too_large"}


@pytest.mark.parametrize("protocol", ["websocket", "nats"])
async def test_a_reply_may_have_200_levels(gateway, request, protocol):
    depths = iter(DEPTHS)

    def reply():
        return nested(next(depths))

    is_nats = protocol == "nats"
    async with (
        over_nats(reply, *request.getfixturevalue("nats_target")) if is_nats else over_websocket(reply) as target
    ):
        proxy = await gateway(config(target | {"timeout_ms": 5000}, {"subject": "it.x"} if is_nats else {}))
        assert {depth: (await proxy.tool("it")).code for depth in DEPTHS} == DEPTHS


async def test_a_functions_result_may_have_200_levels(gateway):
    proxy = await gateway(config(PYTHON), {"functions.py": FUNCTIONS})
    assert {depth: (await proxy.tool("it", {"depth": depth})).code for depth in DEPTHS} == DEPTHS


async def test_a_target_runs_64_blocking_functions_at_once(gateway):
    module = """
import threading
from reach_proxy import tool

running, release = [], threading.Event()

@tool
def it():
    running.append(threading.get_ident())
    release.wait(60)
    return len(set(running))

@tool
async def count(then_release: bool = False):
    if then_release:
        release.set()
    return len(running)
"""
    settings = config(PYTHON)
    settings["routes"].append({"id": "count", "target": "t", "effect": "read"})
    proxy = await gateway(settings, {"functions.py": module})

    async def all_wait():
        return len(proxy.pipeline.recorder.live) == 65 and (await proxy.tool("count")).data >= 64

    calls = asyncio.gather(*(proxy.tool("it") for _ in range(65)))
    await eventually(all_wait)
    assert (await proxy.tool("count", {"then_release": True})).data == 64
    assert {reply.data for reply in await calls} == {64}


async def test_a_connection_for_one_call_at_a_time_closes_after_60_s(clock, gateway):
    async with over_tcp(lambda: b"ok\n", {"delimiter": "\n"}, closed := asyncio.Event()) as target:
        proxy = await gateway(config(target, {"fields": [{"value": "ping"}]}))
        await proxy.tool("it")
        assert await ends_after(asyncio.create_task(closed.wait()), 60)


@pytest.mark.parametrize(("answers_pings", "seconds"), [(True, 60), (False, 30)])
async def test_a_websocket_is_pinged_after_20_s_and_closes_after_60(clock, gateway, answers_pings, seconds):
    async def respond(request):
        await (socket := web.WebSocketResponse(autoping=False)).prepare(request)
        try:
            async for message in socket:
                if message.type is WSMsgType.TEXT:
                    await socket.send_str(message.data)
                elif answers_pings:
                    await socket.pong()
        finally:
            closed.set()
        return socket

    closed = asyncio.Event()
    (application := web.Application()).router.add_get("/", respond)
    async with test_utils.TestServer(application) as server:
        proxy = await gateway(config({"protocol": "websocket", "address": f"ws://127.0.0.1:{server.port}"}))
        assert (await proxy.tool("it")).status == 200
        assert await ends_after(asyncio.create_task(closed.wait()), seconds, late=0 if answers_pings else 2)
