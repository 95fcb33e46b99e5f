"""What the log, the audit trail, the admin API, metrics, spans and the store hold."""

import asyncio
import io
import json
import sqlite3
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from typer.testing import CliRunner

from reach_proxy.call import Call
from reach_proxy.cli import tune
from reach_proxy.state import sqlite
from reach_proxy.telemetry.log import Log
from reach_proxy.telemetry.metrics import Metrics
from tests.audit.records import record
from tests.audit.test_trail import DAY, stored, trail_in
from tests.limits.documents import GIB, KIB, MIB, padded
from tests.support.gateways import eventually, reach, write_config
from tests.support.targets import Seen

ONE_PARAM = {"properties": {"a": {}}}


@pytest.fixture
def recording(gateway, target):
    async def start(script=None, **top):
        api = await target(script)
        routes = [{"id": name, "target": "api", "effect": name, "request": {}} for name in ("read", "write")]
        routes = [*routes, *({**each, "id": f"strict_{each['id']}", "params": ONE_PARAM} for each in routes)]
        proxy = await gateway(
            {"admin": {"token": "t"}, "targets": {"api": {"address": api.url}}, "routes": routes, **top}
        )

        async def ask(path):
            return (await proxy.admin("GET", f"/api/{path}", token="t")).json

        proxy.api, proxy.ask = api, ask
        return proxy

    return start


async def latest(proxy):
    return (await proxy.ask("calls"))["calls"][0]


async def test_a_record_keeps_4_kib_of_params(recording):
    proxy = await recording()
    for size, names in ((4 * KIB, ["n", "a"]), (4 * KIB + 1, ["n", "_omitted"])):
        await proxy.tool("read", padded(size, b'{"n":1,"a":"'))
        assert list((await latest(proxy))["params"]) == names


@pytest.mark.parametrize(("more", "ending"), [(0, ""), (1, "…")])
async def test_a_record_keeps_100_dropped_names_and_1000_characters_of_text(recording, more, ending):
    proxy = await recording()
    await proxy.tool("strict_read", {f"p{number}": 1 for number in range(100 + more)})
    assert len((await latest(proxy))["dropped"]) == 100
    await proxy.send("POST", "/_reach/ask", {"text": "字" * (1000 + more)})
    assert (await latest(proxy))["text"] == "字" * 1000 + ending


async def test_a_record_keeps_2000_characters_of_a_message(recording):
    proxy, lengths = await recording(), set()
    for length in range(40, 60):
        names = [str(number).ljust(190 if number else length, "x") for number in range(9)]
        message = (await proxy.tool("strict_write", dict.fromkeys(names, 1))).error["message"]
        assert (await latest(proxy))["message"] == (message if len(message) <= 2000 else f"{message[:2000]}…")
        lengths.add(len(message))
    assert {2000, 2001} <= lengths, lengths


async def test_a_record_loses_runs_of_seven_digits(recording):
    proxy = await recording()
    await proxy.send("POST", "/_reach/ask", {"text": "either 123456 or 1234567"})
    assert (await latest(proxy))["text"] == "either 123456 or ***"


async def test_details_last_3_days_and_summaries_30(tmp_path):
    trail = trail_in(tmp_path)
    for days in (30.01, 29.99, 3.01, 2.99):
        trail.write([record(days, time.time() - days * DAY)])
    await trail.close()
    assert {call["id"]: call["detailed"] for call in stored(tmp_path)} == {"29.99": False, "3.01": False, "2.99": True}


async def test_16_mib_of_records_wait_for_the_disk(tmp_path):
    (folder := tmp_path / "state").write_text("a file is in the way")
    trail, lost = trail_in(folder), []
    for number in range(17):
        trail.write([record(number, params="x" * MIB)])
        lost.append(trail.lost)
    folder.unlink()
    await trail.close()
    assert (lost, [call["code"] for call in stored(folder)]) == ([0] * 16 + [1], ["ok"] * 16 + ["lost"])


async def test_16_mib_of_log_lines_wait_for_their_reader(monkeypatch):
    class Unread(io.BytesIO):
        def write(self, lines):
            is_read.wait()
            return super().write(lines)

    is_read, output = threading.Event(), Unread()
    monkeypatch.setattr("sys.stderr", SimpleNamespace(buffer=output, isatty=lambda: False))
    log = Log()
    for _ in range(18):
        log.event("info", "x" * MIB)
    is_read.set()
    await eventually(lambda: output.tell() > 16 * MIB)
    log.event("info", "later")
    await log.close()
    messages = [json.loads(line)["message"][:24] for line in output.getvalue().splitlines()]
    assert messages == ["x" * 24] * 16 + ["2 log lines were dropped", "later"]


async def test_the_admin_api_lists_10_000_calls_and_plots_5000(recording):
    proxy = await recording()
    proxy.pipeline.trail.write([record(number, tried=[("api", 1, "ok")]) for number in range(10_001)])
    pages = [await proxy.ask(f"calls{query}") for query in ("", "?limit=9999", "?limit=10000", "?limit=10001")]
    assert [len(page["calls"]) for page in pages] == [100, 9999, 10_000, 10_000]
    assert [call["id"] for call in (await proxy.ask(f"calls?before={pages[-1]['before']}"))["calls"]] == ["0"]
    assert (await proxy.ask("targets"))["targets"][0]["latency"]["attempts"] == 5000
    listed = json.loads(reach("calls", "--json", "--state-dir", proxy.state_dir).stdout)
    assert len(listed["calls"]) == 50


async def test_latency_is_plotted_for_15_minutes(recording):
    proxy = await recording()
    for minutes in (15.1, 14.5):
        proxy.pipeline.trail.write([record(minutes, time.time() - 60 * minutes, tried=[("api", 1, "ok")])])
    assert (await proxy.ask("targets"))["targets"][0]["latency"]["attempts"] == 1


async def test_the_admin_api_lists_200_running_calls(recording):
    proxy, calls = await recording(Seen.hang), []
    for count in (200, 201):
        calls += [asyncio.create_task(proxy.tool("read")) for _ in range(count - len(calls))]
        await eventually(lambda count=count: len(proxy.api.seen) == count)
        running = await proxy.ask("running")
        assert (running["count"], len(running["calls"])) == (count, 200)
    for seen in proxy.api.seen:
        seen.send()
    await asyncio.gather(*calls)


@pytest.mark.parametrize(("series", "count"), [(100_000, 2), (100_001, 1)])
async def test_counts_start_again_past_100_000_series(series, count):
    metrics = Metrics()
    metrics.write([record(route=str(number)) for number in range(series)])
    metrics.write([record(route="0")])
    assert sum(metrics.calls["0", "t", "ok", "live"][:-1]) == count


async def test_a_full_state_file_refuses_writes_and_keeps_their_records(recording, monkeypatch):
    real = f"max_page_count = {4 * GIB // 4096}"
    lowered = [f"max_page_count = {MIB // 4096}" if each == real else each for each in sqlite._PRAGMAS]
    monkeypatch.setattr(sqlite, "_PRAGMAS", lowered)
    proxy, codes = await recording(), []
    while "unavailable" not in codes:
        assert len(codes) < 100
        codes.append((await proxy.tool("write", padded(15_000), {"Idempotency-Key": str(len(codes))})).code)
    assert (set(codes[:-1]), len(proxy.api.seen)) == ({None}, len(codes) - 1)
    assert (await proxy.tool("write", padded(15_000), {"Idempotency-Key": "0"})).meta["source"] == "replay"
    assert (await proxy.tool("read")).status == 200
    with closing(sqlite3.connect(proxy.state_dir / "state.db")) as database:
        assert 0.9 * MIB < 4096 * database.execute("PRAGMA page_count").fetchone()[0] <= MIB


async def test_spans_wait_for_a_slow_collector_up_to_a_bound(recording, target, monkeypatch):
    async def collect(seen):
        await is_back.wait()
        seen.send(b"", kind="application/x-protobuf")

    async def calls(count):
        """A call that finds no route has one span."""
        for _ in range(count):
            await proxy.pipeline.handle(Call("test", tool="absent"))
        proxy.pipeline.recorder.flush()

    monkeypatch.setattr("reach_proxy.telemetry.spans.MAX_QUEUED_SPANS", 512)
    is_back, collector = asyncio.Event(), await target(collect)
    proxy = await recording(otel={"endpoint": collector.url})
    await calls(512)
    await eventually(lambda: collector.seen)
    await calls(513)
    is_back.set()
    await proxy.stop()
    exports = [ExportTraceServiceRequest.FromString(seen.body) for seen in collector.seen]
    assert [len(each.resource_spans[0].scope_spans[0].spans) for each in exports] == [512, 512]


@pytest.mark.parametrize("is_answered", [True, False])
async def test_the_last_export_is_waited_for_but_not_for_ever(recording, target, monkeypatch, is_answered):
    monkeypatch.setattr("reach_proxy.telemetry.spans.EXPORT_SECONDS", 600)
    if is_answered:
        monkeypatch.setattr("reach_proxy.telemetry.spans.LAST_EXPORT_SECONDS", 600)
    collector = await target(Seen.hang)
    proxy = await recording(otel={"endpoint": collector.url})
    await proxy.tool("read")
    stopping = asyncio.create_task(proxy.stop())
    [export] = await eventually(lambda: collector.seen)
    await asyncio.wait([stopping], timeout=0.3 if is_answered else 60)
    assert (stopping.done(), collector.open_connections) == (not is_answered, 1)
    export.send(b"", kind="application/x-protobuf")
    await stopping


@pytest.mark.parametrize(("at_once", "param_bytes"), [(100, 0), (100, 200), (384, 4000)])
async def test_how_far_the_trail_passes_its_cap(tmp_path, at_once, param_bytes):
    cap, one_write = 16 * MIB, at_once * (param_bytes + 400)
    trail, sizes = trail_in(tmp_path, max_bytes=cap), []
    for _ in range(2 * cap // one_write):
        trail.write([record(params="x" * param_bytes)] * at_once)
        await trail.flush()
        sizes.append([(tmp_path / name).stat().st_size for name in ("audit.db", "audit.db-wal")])
    await trail.close()
    file, log = map(max, zip(*sizes, strict=True))
    excess = 0.03 * cap + one_write
    assert 0.95 * cap < file <= cap + excess
    assert log <= 4 * MIB + excess


def test_tune_takes_20_attempts_proposes_at_least_50_ms_and_lists_20_phrases(tmp_path):
    async def write(records):
        (trail := trail_in(tmp_path)).write(records)
        await trail.close()

    attempts = {"few": [(1, "ok")] * 19, "quick": [(1, "ok")] * 20}
    attempts |= {
        name: [(100, "ok")] * (100 - cut) + [(100, "timeout")] * cut for name, cut in (("cut", 5), ("overcut", 6))
    }
    records = [record(tried=[(name, *each)]) for name in attempts for each in attempts[name]]
    asyncio.run(write(records + [record(code="no_route", text=f"phrase {n}") for n in range(21) for _ in range(2)]))
    write_config(tmp_path, {"targets": {name: {"address": "127.0.0.1:1"} for name in attempts}})
    advice = json.loads(reach("tune", "--json", "--config", tmp_path, "--state-dir", tmp_path).stdout)
    assert ([each["timeout_ms"] for each in advice["targets"]], len(advice["phrases"])) == ([None, 50, 150, None], 20)


@pytest.mark.parametrize("count", [3, 4])
async def test_tune_reads_a_bounded_number_of_calls(tmp_path, monkeypatch, count):
    monkeypatch.setattr(tune, "MAX_CALLS", 3)
    (trail := trail_in(tmp_path)).write([record(number) for number in range(count)])
    await trail.close()
    write_config(tmp_path, {"routes": []})
    ran = CliRunner().invoke(tune.app, ["--json", "--config", str(tmp_path), "--state-dir", str(tmp_path)])
    assert json.loads(ran.stdout)["calls"] == 3
