import asyncio
import signal

import aiohttp
import pytest

from tests.support.gateways import eventually


def config(api, top=""):
    return f"""
    {top}
    targets: {{api: {{address: "{api.url}"}}}}
    routes:
      - {{id: refund, target: api, effect: write, request: {{method: POST, path: /refund}}}}
      - {{id: events, target: api, match: {{path: /events}}}}
    """


async def is_unready(proxy):
    return (await proxy.admin("GET", "/ready")).status == 503


async def test_sigterm_finishes_a_write_and_a_stream_keeps_their_state_and_exits_zero(gateway_process, target):
    released = asyncio.Event()

    async def script(seen):
        if is_stream := seen.target == "/events":
            seen.start_chunked()
            seen.chunk(b"data: first\n\n")
        await released.wait()
        if is_stream:
            seen.chunk(b"data: last\n\n")
            seen.chunk(b"")
        else:
            seen.send({"refunded": True})

    api, key = await target(script), {"Idempotency-Key": "one"}
    proxy = await gateway_process(config(api))
    write, stream = asyncio.create_task(proxy.tool("refund", {}, key)), asyncio.create_task(proxy.get("/events"))
    await eventually(lambda: len(api.seen) == 2)

    proxy.process.send_signal(signal.SIGTERM)
    await eventually(lambda: is_unready(proxy))
    assert (await proxy.admin("GET", "/health")).status == 200
    with pytest.raises(aiohttp.ClientConnectionError):
        await proxy.get("/events")
    released.set()
    assert (await write).data == {"refunded": True}
    assert (await stream).body == b"data: first\n\ndata: last\n\n"
    assert await asyncio.to_thread(proxy.process.wait, 20) == 0
    assert proxy.log.count('"event":"call"') == 2

    successor = await gateway_process(config(api), state_dir=proxy.state_dir)
    assert (await successor.tool("refund", {}, key)).meta["source"] == "replay"


async def test_the_grace_period_ends_a_write_which_is_then_not_sent_again(gateway_process, target):
    api = await target(lambda seen: seen.hang())
    proxy = await gateway_process(config(api, "shutdown_grace_ms: 100"))
    write = asyncio.create_task(proxy.tool("refund"))
    await eventually(lambda: api.seen)
    proxy.process.send_signal(signal.SIGTERM)
    assert await asyncio.to_thread(proxy.process.wait, 20) == 0
    await asyncio.gather(write, return_exceptions=True)

    successor = await gateway_process(config(api), state_dir=proxy.state_dir)
    assert (await successor.tool("refund")).code in ("in_progress", "outcome_unknown")
    assert len(api.seen) == 1
