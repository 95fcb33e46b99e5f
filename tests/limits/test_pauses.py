"""How long agents, targets and idle connections may keep quiet."""

import asyncio
import socket
from collections import Counter

import pytest

from tests.limits.clock import ends_after, until
from tests.limits.documents import MIB, padded
from tests.support.targets import Seen


@pytest.fixture
async def api(target):
    return await target()


@pytest.fixture
async def proxy(clock, gateway, api):
    return await gateway(f"""
        targets: {{api: {{address: "{api.url}"}}}}
        routes:
          - {{id: translated, target: api, effect: read, budget_ms: 86400000, request: {{method: POST}}}}
          - {{id: write, target: api, effect: write, match: {{path: /write}}}}
          - {{id: hurried, target: api, budget_ms: 1000, match: {{path: /hurried}}}}
          - {{id: all, target: api, match: {{path: /*}}}}
    """)


@pytest.fixture
async def agent(proxy):
    """A connection with little room for what has not been read."""
    raw = socket.socket()
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    raw.connect(("127.0.0.1", proxy.port))
    reader, writer = await asyncio.open_connection(sock=raw)
    yield reader, writer
    writer.close()


TOOL = b"POST /_reach/tools/translated HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"


async def test_an_agent_may_pause_for_120_s_in_a_body(clock, agent):
    reader, writer = agent
    writer.write(TOOL + b"Content-Length: 2\r\nExpect: 100-continue\r\n\r\n")
    await reader.readuntil(b"100 Continue\r\n\r\n")
    assert b" 400 " in await ends_after(asyncio.create_task(reader.readline()), 120)


@pytest.mark.parametrize(("pause", "is_whole"), [(119, True), (131, False)])
async def test_an_agent_may_pause_for_120_s_in_an_answer(clock, agent, api, pause, is_whole):
    (reader, writer), api.script = agent, lambda seen: seen.send(padded(16 * MIB))
    writer.write(TOOL + b"\r\n")
    await reader.readline()
    await clock.skip(pause)
    assert (len(await reader.read()) > 16 * MIB) is is_whole


async def test_a_stream_may_pause_for_an_hour(clock, proxy, api):
    async def stream(seen):
        seen.start_chunked()
        seen.chunk(b"first")
        await seen.hang()

    api.script = stream
    async with proxy.session.get(proxy.url, timeout=None) as reply:
        assert await reply.content.readany() == b"first"
        [broken] = await ends_after(asyncio.gather(reply.read(), return_exceptions=True), 3600)
    assert "not completed" in str(broken)


async def test_a_passed_write_has_10_minutes_and_other_passed_requests_no_limit(clock, proxy, api):
    api.script = Seen.hang
    write, other = (asyncio.create_task(proxy.session.post(proxy.url + each, timeout=None)) for each in ("/write", "/"))
    await until(lambda: len(api.seen) == 2)
    assert (await (await ends_after(write, 600)).json())["error"]["code"] == "outcome_unknown"
    await clock.skip(7200)
    next(seen for seen in api.seen if seen.target == "/").send()
    assert (await other).status == 200


@pytest.mark.parametrize(("length", "status"), [(MIB, 504), (MIB + 1, 200)])
async def test_a_reply_of_up_to_1_mib_is_no_stream(clock, proxy, api, length, status):
    async def drip(seen):
        seen.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\nx" % length)
        await seen.hang()

    api.script = drip
    head = asyncio.create_task(proxy.session.get(f"{proxy.url}/hurried"))
    await until(lambda: api.seen)
    async with await (ends_after(head, 1) if status == 504 else head) as reply:
        assert reply.status == status


@pytest.mark.parametrize(("idle", "requests_on_it"), [(14.9, 2), (20.1, 1)])
async def test_an_idle_http_connection_is_kept_for_15_to_20_s(clock, proxy, api, idle, requests_on_it):
    await proxy.get("/")
    await clock.skip(idle)
    await proxy.get("/", {"Connection": "close"})
    assert api.seen[-1].number_on_connection == requests_on_it


async def test_1024_idle_connections_are_kept(clock, proxy, api, many_files):
    async def answer_together(seen):
        if len(api.seen) == 1025:
            everyone.set()
        await everyone.wait()
        seen.send()

    api.script = answer_together
    for _ in range(2):
        everyone, api.seen = asyncio.Event(), []
        await asyncio.gather(*(proxy.get("/") for _ in range(1025)))
    assert Counter(seen.number_on_connection for seen in api.seen) == {2: 1024, 1: 1}


async def test_a_connection_may_take_5_s(clock, gateway):
    silent = await asyncio.start_server(lambda _, writer: accepted.append(writer), "127.0.0.1", 0)
    accepted, address = [], f"https://127.0.0.1:{silent.sockets[0].getsockname()[1]}"
    proxy = await gateway({"targets": {"api": {"address": address}}, "routes": [{"id": "it", "target": "api"}]})
    call = asyncio.create_task(proxy.tool("it"))
    await until(lambda: accepted)
    assert "no connection in time" in (await ends_after(call, 5)).error["message"]
    accepted[0].close()
    silent.close()


async def test_an_agent_that_stops_reading_is_dropped_after_120_s(clock, agent, api):
    (reader, writer), api.script = agent, lambda seen: seen.send(padded(16 * MIB))
    writer.write(TOOL + b"\r\n")
    await reader.readexactly(6 * MIB)
    await clock.skip(130)
    assert len(await reader.read()) < 10 * MIB


async def test_an_agent_that_reads_slowly_is_served_to_the_end(clock, agent, api):
    (reader, writer), api.script = agent, lambda seen: seen.send(padded(32 * MIB))
    writer.write(TOOL + b"\r\n")
    for _ in range(4):
        await reader.readexactly(4 * MIB)
        await clock.skip(100)
    assert len(await reader.read()) > 16 * MIB
