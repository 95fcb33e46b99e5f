"""The rules that every protocol obeys."""

import asyncio
import subprocess
import sys
from base64 import b64encode

import pytest

from reach_proxy.config.problems import ConfigError
from reach_proxy.faces.probe import probe
from reach_proxy.protocols import BUILT_IN
from reach_proxy.values import as_text, decode
from tests.protocols.cases import CASES, NOTE
from tests.protocols.servers import PASSWORD, PASSWORD_IN_URL
from tests.support.servers import free_port

PARAMS, OTHER_PARAMS = {"note": NOTE}, {"note": "SO1"}


@pytest.fixture(params=CASES)
async def case(request, target):
    async with CASES[request.param](request.param, request.getfixturevalue) as made:
        yield made


@pytest.fixture
async def wire(case, relay):
    return await relay(case.port)


@pytest.fixture
def proxy_to(case, gateway):
    """A gateway with the routes `write` and `read`. Further ports are fallbacks."""

    async def start(*ports):
        targets = {f"t{number}": case.target(port) for number, port in enumerate(ports)}
        common = {"target": "t0", "fallback": list(targets)[1:], "params": {"properties": {"note": {"type": "string"}}}}
        routes = [
            {"id": "write", "effect": "write", "request": case.request, **common},
            {"id": "read", "effect": "read", "request": case.read_request or case.request, **common},
        ]
        return await gateway({"targets": targets, "routes": routes}, case.files)

    return start


async def test_a_write_is_done_once_and_a_connection_is_kept(case, wire, proxy_to):
    proxy, key = await proxy_to(wire.port), {"Idempotency-Key": "k1"}
    first, again = [await proxy.tool("write", PARAMS, key) for _ in range(2)]

    assert NOTE in as_text(first.data)
    assert (again.data, again.meta["source"], await case.times_done()) == (first.data, "replay", 1)
    assert (await proxy.tool("read", OTHER_PARAMS)).status == 200
    assert wire.connections == 1


async def test_a_disconnect_after_the_commit_is_an_unknown_outcome_and_nothing_is_resent(case, wire, proxy_to):
    proxy = await proxy_to(wire.port, case.port)
    await proxy.tool("read", OTHER_PARAMS)
    wire.cut_when = case.times_done
    cut = await proxy.tool("write", PARAMS)
    wire.cut_when = None
    repeated = await proxy.tool("write", PARAMS)

    assert (cut.code, repeated.code) == ("outcome_unknown", "outcome_unknown")
    assert "budget" not in cut.error["message"]
    assert (await proxy.tool("read", OTHER_PARAMS)).meta["source"] == "live"
    assert await case.times_done() == 1


async def test_silence_after_the_commit_is_an_unknown_outcome_when_the_budget_ends(case, wire, proxy_to):
    async def freeze_once_done():
        wire.is_frozen = wire.is_frozen or bool(await case.times_done())

    proxy = await proxy_to(wire.port, case.port)
    await proxy.tool("read", OTHER_PARAMS)
    wire.cut_when = freeze_once_done

    assert (await proxy.tool("write", PARAMS, {"X-AR-Timeout-Ms": "1000"})).code == "outcome_unknown"
    await wire.hang_up()
    assert await case.times_done() == 1


async def test_a_read_ends_with_its_budget_and_its_reply_reaches_no_later_call(case, wire, proxy_to):
    proxy = await proxy_to(wire.port)
    await proxy.tool("read", OTHER_PARAMS)
    released = asyncio.Event()

    async def hold_back():
        await released.wait()

    wire.cut_when = hold_back
    late = await proxy.tool("read", OTHER_PARAMS, {"X-AR-Timeout-Ms": "150"})
    released.set()

    assert late.code == "timeout"
    assert NOTE in as_text((await proxy.tool("read", PARAMS)).data)


async def test_a_write_that_never_left_moves_on_and_spends_no_key(case, relay, proxy_to):
    closed, key = free_port(), {"Idempotency-Key": "k1"}
    alone, with_fallback = await proxy_to(closed), await proxy_to(closed, case.port)

    refused = await alone.tool("write", PARAMS, key)
    assert (refused.code, refused.error["retryable"], await case.times_done()) == ("unavailable", True, 0)
    assert (await with_fallback.tool("write", PARAMS)).meta["source"] == "fallback"
    await relay(case.port, closed)
    assert (await alone.tool("write", PARAMS, key)).meta["source"] == "live"
    assert await case.times_done() == 2


async def test_a_connection_that_closed_while_idle_costs_no_write(case, wire, proxy_to):
    proxy = await proxy_to(wire.port)
    await proxy.tool("read", OTHER_PARAMS)
    await wire.hang_up()

    assert (await proxy.tool("write", PARAMS)).status == 200
    assert await case.times_done() == 1


async def test_a_probe_shows_the_message_and_no_secret(case, proxy_to):
    proxy = await proxy_to(free_port(), case.port)
    asked = {"tool": "write", "params": PARAMS}
    rehearsed = as_text(await probe(proxy.pipeline, asked, "nothing"))
    assert await case.times_done() == 0
    sent = as_text(await probe(proxy.pipeline, asked, "anything"))

    assert await case.times_done() == 1
    for trace in (rehearsed, sent):
        assert NOTE in as_text([step.get("request") for step in decode(trace.encode())["trace"]])
        for secret in (PASSWORD, PASSWORD_IN_URL, b64encode(f"reach:{PASSWORD}".encode()).decode()):
            assert secret not in trace


async def test_a_python_write_that_outlasts_its_budget_is_unknown_and_runs_once(gateway):
    module = """
import asyncio
from reach_proxy import tool

notes = []

@tool
async def leave(note: str):
    notes.append(note)
    await asyncio.Event().wait()

@tool
async def left():
    return notes
"""
    config = {"targets": {"own": {"protocol": "python", "module": "notes.py", "expose": ["*"]}}}
    proxy = await gateway(config, {"notes.py": module})
    replies = [await proxy.tool("own_leave", PARAMS, {"X-AR-Timeout-Ms": "1000"}) for _ in range(2)]

    assert [reply.code for reply in replies] == ["outcome_unknown"] * 2
    assert (await proxy.tool("own_left")).data == [NOTE]


def test_the_suite_covers_every_protocol_that_dials():
    """A function has no connection to cut. A node dials the gateway, and tests/nodes cuts that connection."""
    assert BUILT_IN.keys() - CASES.keys() == {"sql", "python", "node"}


def test_no_driver_is_imported_until_a_target_needs_it(tmp_path):
    (tmp_path / "reach.yaml").write_text("targets: {db: {dsn: 'sqlite:///a.db'}, api: {address: '127.0.0.1:1'}}")
    script = """
import sys
from pathlib import Path
from reach_proxy.compile import compile_table
from reach_proxy.compile.schema import configuration_schema
from reach_proxy.config.loader import load
import reach_proxy.cli.serve, reach_proxy.faces.service

compile_table(load(Path(".")), {})
assert {"GrpcSettings", "NatsSettings", "SqlSettings"} <= configuration_schema()["$defs"].keys()
print(sorted(sys.modules.keys() & {"asyncpg", "aiomysql", "pymysql", "grpc", "google.protobuf", "nats"}))
"""
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert ran.stdout.strip() == "[]", ran.stderr


@pytest.mark.parametrize(
    ("module", "extra", "settings"),
    [
        ("asyncpg", "sql", {"dsn": "postgresql://127.0.0.1:1/x"}),
        ("aiomysql", "sql", {"dsn": "mysql://127.0.0.1:1/x"}),
        ("grpc_reflection", "grpc", {"protocol": "grpc", "address": "127.0.0.1:1"}),
        ("nats", "nats", {"protocol": "nats", "address": "127.0.0.1:1"}),
    ],
)
async def test_a_missing_extra_is_named_at_load(gateway, monkeypatch, module, extra, settings):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=rf"pip install 'reach-proxy\[{extra}\]'"):
        await gateway({"targets": {"it": settings}})
