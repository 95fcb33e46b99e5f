import asyncio
import sqlite3
import time
from contextlib import closing
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reach_proxy.config.settings import Settings
from reach_proxy.state import StoreError
from reach_proxy.telemetry.audit import file
from reach_proxy.telemetry.audit import trail as trail_module
from reach_proxy.telemetry.audit.query import Filter, moment_of, reading
from reach_proxy.telemetry.audit.trail import Trail
from reach_proxy.telemetry.log import Log
from reach_proxy.telemetry.recorder import BATCH, MAX_UNSENT, Recorder
from tests.audit.records import record
from tests.support.gateways import eventually

DAY = 86_400
MIB = 1024 * 1024


def trail_in(folder, **audit):
    configured = Settings(state_dir=folder, audit=audit)
    return Trail(lambda: configured)


def stored(folder, **wanted):
    with reading(folder) as reader:
        return list(reader.in_order(Filter(**wanted)))


@settings(max_examples=25)
@given(st.lists(st.integers(1, 300), min_size=1, max_size=6), st.text(min_size=1), st.randoms(use_true_random=True))
def test_every_record_comes_back_in_order_with_its_own_details(tmp_path_factory, sizes, text, random):
    folder, now = tmp_path_factory.mktemp("state"), time.time()

    async def write():
        trail, numbers = trail_in(folder), iter(range(sum(sizes)))
        for size in sizes:
            batch = [next(numbers) for _ in range(size)]
            trail.write([record(n, now + random.uniform(-9, 9), user=text, params=[n, text]) for n in batch])
        await trail.close()

    asyncio.run(write())
    found = stored(folder, user=text)
    assert [(call["id"], call["params"]) for call in found] == [(str(n), [n, text]) for n in range(sum(sizes))]
    assert stored(folder, since=now) == [call for call in found if call["at"] >= now]


async def test_two_processes_may_write_one_file(tmp_path):
    trails, at = [trail_in(tmp_path) for _ in range(2)], time.time()
    for number in range(40):
        trails[number % 2].write([record(number, at, params=number)])
        await asyncio.sleep(0)
    await asyncio.gather(*(trail.close() for trail in trails))
    assert sorted((int(call["id"]), call["params"]) for call in stored(tmp_path)) == [(n, n) for n in range(40)]


async def test_details_go_after_three_days_and_summaries_after_thirty(tmp_path):
    trail = trail_in(tmp_path)
    for days in (31, 29, 4, 2):
        trail.write([record(days, time.time() - days * DAY, params={"a": 1}, user="u", cost=Decimal("0.10"))])
    await trail.close()
    found = stored(tmp_path)
    assert [(call["id"], call["params"]) for call in found] == [("29", None), ("4", None), ("2", {"a": 1})]
    assert [call["detailed"] for call in found] == [False, False, True]
    assert {(call["user"], call["route"], str(call["cost"])) for call in found} == {("u", "r", "0.10")}


async def test_the_size_cap_takes_the_oldest_details_first_and_says_so(tmp_path, caplog):
    trail = trail_in(tmp_path, max_bytes=MIB)
    for first in range(0, 20_000, 100):
        trail.write([record(number, params="x" * 200) for number in range(first, first + 100)])
        await trail.flush()
        if first == 4000:
            early = stored(tmp_path)
            assert (early[0]["id"], early[0]["detailed"], early[-1]["detailed"]) == ("0", False, True)
    await trail.close()
    found = stored(tmp_path)
    assert [int(call["id"]) for call in found] == list(range(20_000 - len(found), 20_000))
    assert 500 < sum(call["detailed"] for call in found) < len(found) < 20_000
    assert (tmp_path / "audit.db").stat().st_size <= MIB
    assert "summaries went early" in caplog.text


async def test_records_wait_for_a_disk_that_comes_back(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(trail_module, "RETRY_SECONDS", 0.01)
    (folder := tmp_path / "state").write_text("a file is in the way")
    trail = trail_in(folder)
    trail.write([record(1)])
    trail.send()
    await eventually(lambda: trail.problem)
    trail.write([record(2)])
    assert "cannot be written" in caplog.text
    folder.unlink()
    await eventually(lambda: trail.problem is None)
    assert [call["id"] for call in stored(folder)] == ["1", "2"]
    await trail.close()


async def test_what_a_full_disk_loses_is_counted_logged_and_marked(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(trail_module, "MAX_BACKLOG_BYTES", 100_000)
    pragmas = file._PRAGMAS
    monkeypatch.setattr(file, "_PRAGMAS", (*pragmas, "max_page_count = 10"))
    trail = trail_in(tmp_path)
    for first in range(0, 2000, 50):
        trail.write([record(number) for number in range(first, first + 50)])
        await trail.flush()
    assert "full" in trail.problem
    assert "is losing records" in caplog.text
    monkeypatch.setattr(file, "_PRAGMAS", pragmas)
    await trail.close()
    *calls, gap = stored(tmp_path)
    assert trail.lost > 0
    assert [int(call["id"]) for call in calls] == list(range(2000 - trail.lost))
    assert (gap["code"], gap["message"].split()[0]) == ("lost", str(trail.lost))


async def test_a_file_from_a_newer_release_is_left_alone_and_the_loss_is_logged(tmp_path, caplog):
    with closing(sqlite3.connect(tmp_path / "audit.db")) as database:
        database.execute("PRAGMA user_version = 99")
    trail = trail_in(tmp_path)
    trail.write([record(1), record(2)])
    await trail.close()
    assert "2 records never reached the audit trail" in caplog.text
    with pytest.raises(StoreError, match="newer release"):
        stored(tmp_path)


async def test_a_file_of_format_1_is_read_and_extended(tmp_path):
    with closing(sqlite3.connect(tmp_path / "audit.db")) as database:
        database.executescript("""
            PRAGMA user_version = 1;
            CREATE TABLE calls (seq INTEGER PRIMARY KEY, at REAL, agent TEXT, cost TEXT, code TEXT, ms REAL, face TEXT,
                route TEXT, user TEXT, session TEXT, id TEXT, target TEXT, source TEXT, status INTEGER, verdict TEXT);
            CREATE TABLE details (seq INTEGER PRIMARY KEY, records BLOB);
            INSERT INTO calls VALUES (1798900000000000, 1798900000, 'a', '', 'ok', 2, 'tools', 'r', '', '', 'old', 't',
                'live', 200, 'first try');
            INSERT INTO details VALUES (1798900000000000, CAST('{"id":"old","at":1798900000.0,"ms":2.0,"face":"tools",'
                || '"agent":"a","route":"r","target":"t","source":"live","code":"ok","status":200,'
                || '"verdict":"first try","steps":[["route",0.1,"by name"]],"dropped":[],"params":{"n":1.10},'
                || '"attempts":[["t","h:1",0.2,1.5,"ok",true]]}' AS BLOB));
        """)
    trail = trail_in(tmp_path, detail_days=36_500, summary_days=36_500)
    trail.write([record("new")])
    await trail.close()
    old, new = stored(tmp_path)
    assert (old["why"], str(old["params"]["n"]), old["attempts"][0]["ms"], new["id"]) == ("by name", "1.10", 1.5, "new")


async def test_text_that_is_not_unicode_costs_no_record(tmp_path):
    trail = trail_in(tmp_path)
    trail.write([record(1, user="a\udcffb"), record(2, params={"n": Decimal("1.10")})])
    await trail.close()
    assert [(call["user"], call["params"]) for call in stored(tmp_path)] == [
        ("a?b", None),
        (None, {"n": Decimal("1.10")}),
    ]


async def test_nothing_is_made_before_the_first_record(tmp_path):
    await trail_in(tmp_path / "state").close()
    assert stored(tmp_path / "state") == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("text", "ago"), [("90s", 90), ("15m", 900), ("15 mins ago", 900), ("1.5h", 5400), ("7d", 7 * DAY)]
)
def test_times_ago(text, ago):
    before = time.time()
    assert before - ago <= moment_of(text) <= time.time() - ago


@pytest.mark.parametrize(
    "text", ["1798761600", "2027-01-01T00:00Z", "2027-01-01 08:00+08:00", "2027-01-01T08:00 08:00"]
)
def test_absolute_times(text):
    assert moment_of(text) == 1798761600


@pytest.mark.parametrize("text", ["5ms", "15", "yesterday", "", "1e999"])
def test_other_times_are_refused(text):
    with pytest.raises(ValueError, match="such as 15m"):
        moment_of(text)


@pytest.mark.parametrize("count", [1, BATCH, MAX_UNSENT, MAX_UNSENT + 1])
async def test_records_reach_the_disk_and_the_log_with_no_further_call(tmp_path, capfd, count):
    recorder = Recorder()
    recorder.sinks += [trail_in(tmp_path), Log()]
    for number in range(count):
        recorder.add(record(number))
    await eventually(lambda: (tmp_path / "audit.db-wal").exists() and len(stored(tmp_path)) == count)
    await recorder.sinks[1].close()
    assert capfd.readouterr().err.count('"event":"call"') == count
    await recorder.close()
