"""Deadlines under load, and what durable writes cost."""

import asyncio

from benchmarks.harness import comparison, measurement, percentile
from benchmarks.load import Connection, Request, drive
from benchmarks.scenarios.http import intent_request, order, translating
from tests.support.servers import free_port, program

BUDGET_MS = 2000


@comparison("durable writes, 32 callers", goal=2, callers=32)
def _(stage):
    backend, keyed = stage.backend(order(1000)), {"Idempotency-Key": "key-{n}"}
    return [
        stage.gateway(translating(backend, "write"), intent_request("SO{n}"), name="write"),
        stage.gateway(translating(backend, "read"), intent_request("SO{n}"), name="read"),
        stage.gateway(translating(backend, "write"), intent_request("SO{n}", keyed), name="write with a key"),
    ]


@comparison("durable writes on Redis, 32 callers", callers=32)
def _(stage):
    backend, port = stage.backend(order(1000)), free_port()
    durable = ["--appendonly", "yes", "--appendfsync", "always", "--dir", stage.folder()]
    stage.start("Redis", [program("redis-server"), "--bind", "127.0.0.1", "--port", port, *durable], port)
    stores = {"Redis": {"redis": f"redis://127.0.0.1:{port}"}, "SQLite": {}}
    return [
        stage.gateway(translating(backend, "write") | store, intent_request("SO{n}"), name=name)
        for name, store in stores.items()
    ]


@measurement("500 calls in flight to a hung target")
async def _(stage):
    backend = stage.backend(order(1000))
    config = translating(backend)
    config["targets"]["hung"] = {"address": f"{backend}/hang"}
    config["routes"].append({"id": "hung", "target": "hung", "effect": "read", "budget_ms": BUDGET_MS})
    port, hung = stage.gateway(config).port, Request("POST", "/_reach/tools/hung", {}, status=504)

    async def hang(number):
        """The calls arrive over half a second."""
        connection = Connection(port)
        await asyncio.sleep(number / 1000)
        try:
            return await connection.call(hung)
        finally:
            connection.close()

    def healthy():
        return drive(port, intent_request(), BUDGET_MS / 1000 + 0.5, callers=1, per_second=200)

    alone = await healthy()
    beside, *waits = await asyncio.gather(healthy(), *map(hang, range(500)))
    late = [abs(seconds * 1000 - BUDGET_MS) for seconds in waits]
    print(
        f"  99% answered within {percentile(late, 0.99):.1f} ms of the budget (goal: 25); the worst {max(late):.1f} ms"
    )
    for name, timed in (("alone", alone), ("meanwhile", beside)):
        p50, p99 = (percentile(timed, share) * 1e3 for share in (0.5, 0.99))
        print(f"  a healthy target, {name}: p50 {p50:.2f} ms, p99 {p99:.2f} ms")
