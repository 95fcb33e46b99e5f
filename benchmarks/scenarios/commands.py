"""The interfaces that are not a listener: each command's start, and the Python SDK."""

import statistics
import subprocess
import time
from functools import partial

import aiohttp

from benchmarks.harness import measurement
from benchmarks.scenarios.http import order, translating
from reach_proxy import Client, Gateway
from tests.support.gateways import REACH, write_config

_PROBE = '{"intent": "order", "params": {"order_id": "SO1"}}'
_COMMANDS = [["--version"], ["--help"], ["check"], ["probe", "-r", _PROBE], ["calls"], ["tune"], ["schema"], ["mcp"]]


@measurement("each command, from start to end")
async def _(stage):
    folder = write_config(stage.folder(), translating(stage.backend(order(1000))))

    def seconds(command):
        began = time.perf_counter()
        subprocess.run([*REACH, *command], cwd=folder, input=b"", capture_output=True, check=True)
        return time.perf_counter() - began

    for command in _COMMANDS:
        print(f"  reach {command[0]}: {statistics.median(seconds(command) for _ in range(stage.rounds)):.2f} s")


async def _sdk(size, calls, stage):
    backend, params = stage.backend(order(size)), {"order_id": "SO1"}
    remote = f"http://127.0.0.1:{stage.gateway(translating(backend)).port}"
    in_process = Gateway(translating(backend), state_dir=stage.folder())
    async with in_process, Client(remote) as client, aiohttp.ClientSession() as session:

        async def direct():
            async with session.post(f"{backend}/order", json=params) as reply:
                await reply.json()

        async def through(caller):
            assert (await caller.acall("order", params)).success

        ways = {"aiohttp": direct, "Gateway": lambda: through(in_process), "Client": lambda: through(client)}
        costs = {name: [] for name in ways}
        for _ in range(stage.rounds):
            for name, call in ways.items():
                began = time.process_time()
                for _ in range(calls):
                    await call()
                costs[name].append((time.process_time() - began) / calls)
    for name, cost in costs.items():
        ratio = statistics.median(ours / theirs for ours, theirs in zip(cost, costs["aiohttp"], strict=True))
        print(f"  {name}: {statistics.median(cost) * 1e6:.0f} µs of the calling process, ratio {ratio:.2f}")


measurement("the SDK, 1 kB, beside the same request made with aiohttp")(partial(_sdk, 1000, 2000))
measurement("the SDK, 10 MB, beside the same request made with aiohttp")(partial(_sdk, 10**7, 5))
