"""python -m benchmarks.soak [MINUTES]: mixed faces, failing targets, reloads and departing callers.

It fails unless memory, descriptors and tasks stay flat, and the audit trail holds exactly the calls that were made.
"""

import asyncio
import random
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp
import psutil
import uvloop

from tests.support.gateways import ROOT, GatewayProcess, eventually, write_config
from tests.support.targets import Target

CALLERS, PAUSE_SECONDS, STRETCHES = 16, 0.03, 10
TOKEN = "soak-token"
SOAP_REPLY = b"""<Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/"><Body>
<GetOrderResponse xmlns="urn:example:erp"><Status>paid</Status><Total>1.5</Total></GetOrderResponse>
</Body></Envelope>"""


def configuration(flaky, steady, edition):
    """Each edition changes one target, so reloads also retire pools and breakers."""
    return f"""
        admin: {{token: {TOKEN}}}
        limits: {{cache_bytes: 1000000}}
        targets:
          flaky: {{address: "{flaky.url}", timeout_ms: {200 + edition % 2}, max_concurrency: 8}}
          steady: {{address: "http://localhost:{steady.port}", auth: {{bearer: a-long-token}}}}
          erp: {{wsdl: "{ROOT}/adapters/erp.wsdl", address: "{steady.url}/erp", expose: ["*"], reads: [Get*]}}
        routes:
          - {{id: relayed, target: flaky, fallback: [steady], match: {{path: /relayed/*}}, budget_ms: 400}}
          - {{id: streamed, target: steady, match: {{path: /streamed/*}}}}
          - {{id: write, target: flaky, hold_ms: 1000}}
          - id: read
            match: {{keywords: [look up]}}
            target: flaky
            fallback: [steady]
            effect: read
            mask: [phone]
            params: {{properties: {{n: {{type: integer}}}}}}
            cache: {{ttl_ms: 100, stale_ms: 60000}}
    """


async def misbehave(seen):
    draw = random.random()
    if draw < 0.03:
        await seen.hang()
    elif draw < 0.06:
        seen.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{")
    elif draw > 0.09:
        seen.send({"phone": "13800138000", "rows": list(range(200))}, 500 if draw < 0.15 else 200)


async def behave(seen):
    if seen.target.startswith("/streamed"):
        seen.start_chunked()
        seen.chunk(b"data: 1\n\n")
        await seen.hang()
    elif seen.target == "/erp":
        seen.send(SOAP_REPLY, kind="text/xml")
    else:
        seen.send({"steady": True})


async def one_call(gateway):
    """The status, or how the call ended without one."""
    number, kind = random.randrange(10**6), random.randrange(8)
    params, keyed = {"n": number % 500}, {"Idempotency-Key": str(number)}
    if kind == 0:
        async with gateway.session.get(f"{gateway.url}/streamed/{number}") as reply:
            await reply.content.readany()
            reply.close()
        return "left a stream"
    mcp = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "read", "arguments": params}}
    requests = [
        lambda: gateway.get(f"/relayed/{number}"),
        lambda: gateway.send("POST", "/", params, {"X-AR-Intent": "read"}),
        lambda: gateway.tool("write", {"n": number}, keyed if number % 2 else {}),
        lambda: gateway.tool("erp_GetOrder", {"OrderId": number}),
        lambda: gateway.send("POST", "/_reach/mcp", mcp, {"MCP-Protocol-Version": "2025-11-25"}),
        lambda: gateway.send("POST", "/_reach/ask", {"text": f"look up {number % 500}", "session_id": str(number)}),
        lambda: gateway.tool("nothing"),
    ]
    try:
        # The gateway has long had the request by then, so the call is on its record.
        async with asyncio.timeout(0.15 if number % 3 == 0 else 30):
            return (await requests[kind - 1]()).status
    except TimeoutError:
        return "left early"
    except aiohttp.ClientPayloadError:
        return "broke off"


async def at_rest(gateway):
    """Megabytes, descriptors and tasks, once every call has ended."""

    async def is_idle():
        return not (await gateway.admin("GET", "/api/running", token=TOKEN)).json["calls"]

    await eventually(is_idle)
    metrics, process = (await gateway.admin("GET", "/metrics")).body.decode(), psutil.Process(gateway.process.pid)
    tasks = float(re.search(r"^reach_tasks (\S+)", metrics, re.MULTILINE)[1])
    return round(process.memory_info().rss / 1e6), process.num_fds(), int(tasks)


async def soak(folder, minutes):
    flaky, steady, outcomes, samples = await Target(misbehave).start(), await Target(behave).start(), Counter(), []
    gateway = await GatewayProcess.start(write_config(folder, configuration(flaky, steady, 0)), folder / "state")

    async def caller(ends):
        while time.monotonic() < ends:
            outcomes[await one_call(gateway)] += 1
            await asyncio.sleep(PAUSE_SECONDS)

    async def reloader(ends):
        while time.monotonic() < ends - 3:
            await asyncio.sleep(3)
            write_config(folder, configuration(flaky, steady, random.randrange(2)))
            gateway.process.send_signal(signal.SIGHUP)
            flaky.seen.clear()
            steady.seen.clear()

    try:
        for stretch in range(1, STRETCHES + 1):
            ends = time.monotonic() + minutes * 60 / STRETCHES
            await asyncio.gather(reloader(ends), *(caller(ends) for _ in range(CALLERS)))
            samples.append(await at_rest(gateway))
            print(
                "{:2}: {} calls; {} MB, {} descriptors, {} tasks".format(stretch, outcomes.total(), *samples[-1]),
                flush=True,
            )
        usage = (await gateway.admin("GET", "/api/usage", token=TOKEN)).json
        recorded, reloads = sum(each["calls"] for each in usage["agents"]), gateway.log.count("reloaded the")
        errors = gateway.log.count('"level":"error"')
    finally:
        for each in (gateway, flaky, steady):
            await each.stop()
    print(f"{outcomes.total()} calls made, {recorded} recorded; {reloads} reloads; {errors} errors logged")
    print(dict(outcomes))
    early, late = ([max(column) for column in zip(*part, strict=True)] for part in (samples[2:5], samples[-3:]))
    is_flat = all(after <= before + slack for before, after, slack in zip(early, late, (5, 16, 16), strict=True))
    return is_flat and recorded == outcomes.total() and not errors and not outcomes[500]


if __name__ == "__main__":
    random.seed(0)
    with tempfile.TemporaryDirectory() as name:
        held = uvloop.run(soak(Path(name), float(sys.argv[1]) if sys.argv[1:] else 10))
    sys.exit(0 if held else "FAILED")
