"""Memory under a large download and many open streams."""

import asyncio
import time

from benchmarks.harness import measurement
from benchmarks.load import Request, drive
from benchmarks.scenarios.http import order, passing_through, plain_request


async def _warm_gateway(stage):
    gateway = stage.gateway(passing_through(stage.backend(order(1000))))
    await drive(gateway.port, plain_request(), 0.5, callers=4)
    return gateway


async def _open(port, target):
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**22)
    writer.write(Request("GET", target).wire())
    await reader.readuntil(b"\r\n\r\n")
    return reader, writer


@measurement("a 1 GB download")
async def _(stage):
    gateway = await _warm_gateway(stage)
    before = peak = gateway.megabytes()
    began, (reader, writer) = time.perf_counter(), await _open(gateway.port, "/download/1000")
    for _ in range(50):
        await reader.readexactly(20 * 10**6)
        peak = max(peak, gateway.megabytes())
    writer.close()
    print(f"  {1000 / (time.perf_counter() - began):.0f} MB/s; {before:.0f} MB resident before, {peak:.0f} MB at most")


@measurement("1000 open streams")
async def _(stage):
    gateway = await _warm_gateway(stage)
    before = gateway.megabytes()
    streams = [await _open(gateway.port, "/events") for _ in range(1000)]
    for reader, _ in streams:
        await reader.readuntil(b"data: 1\n\n")
    print(f"  {gateway.megabytes() - before:.0f} kB a stream (goal: under 100)")
    for _, writer in streams:
        writer.close()
