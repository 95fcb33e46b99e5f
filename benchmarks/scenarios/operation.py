"""Reloads, and what discovery and spans add to a call."""

import asyncio
import signal
import time

import aiohttp

from benchmarks.harness import comparison, measurement
from benchmarks.load import drive
from benchmarks.scenarios.http import order, passing_through, plain_request
from reach_proxy.values import encode


def _routes(backend, count, version):
    more = [{"id": f"r{number}", "target": "api", "match": {"path": f"/r{number}"}} for number in range(count)]
    return {
        "targets": {"api": {"address": backend, "timeout_ms": 60_000 + version}},
        "routes": [{"id": "all", "target": "api", "match": {"path": "/*"}}, *more],
    }


async def _reloaded(session, gateway, times):
    while True:
        async with session.get(f"http://127.0.0.1:{gateway.admin_port}/metrics") as reply:
            if f'reach_config_reloads_total{{outcome="ok"}} {times}.0' in await reply.text():
                return
        await asyncio.sleep(0.02)


@measurement("100 reloads of 200 routes under load")
async def _(stage):
    backend = stage.backend(order(1000))
    gateway = stage.gateway(_routes(backend, 200, 0))
    arguments = gateway.process.cmdline()
    file, sizes = f"{arguments[arguments.index('-c') + 1]}/reach.yaml", {}
    load = asyncio.create_task(drive(gateway.port, plain_request(), 3600, callers=4, per_second=200))
    async with aiohttp.ClientSession() as session:
        for version in range(1, 102):
            with open(file, "wb") as written:
                written.write(encode(_routes(backend, 200, version)))
            began = time.perf_counter()
            if version <= 100:
                gateway.process.send_signal(signal.SIGHUP)
            await _reloaded(session, gateway, version)
            sizes[version] = gateway.megabytes()
    if load.done():
        load.result()
    load.cancel()
    print(f"  no call failed; resident after 10, 50 and 100: {sizes[10]:.1f}, {sizes[50]:.1f} and {sizes[100]:.1f} MB")
    print(f"  a change without SIGHUP was in use after {time.perf_counter() - began:.2f} s (goal: under 2)")


@comparison("a host name and spans, beside a plain address")
def _(stage):
    backend, collector = stage.backend(order(1000)), stage.backend(b"", "application/x-protobuf")
    traced = {"router.yaml": {"otel": {"endpoint": collector}}}
    return [
        stage.gateway(passing_through(backend.replace("127.0.0.1", "localhost")), plain_request(), name="host name"),
        stage.gateway(passing_through(backend), plain_request(), name="address"),
        stage.gateway(passing_through(backend), plain_request(), traced, name="every call traced"),
    ]
