"""What the audit trail costs to write, and how fast it answers over a million records."""

import time
from decimal import Decimal

from benchmarks.harness import measurement
from reach_proxy.config.settings import Settings
from reach_proxy.telemetry.audit.query import Filter, reading
from reach_proxy.telemetry.audit.trail import Trail
from reach_proxy.telemetry.record import Record, Tried

RECORDS = 1_000_000
BATCH = 250
SPAN_SECONDS = 2 * 86_400
STEPS = [("identify", 0.01, "support"), ("route", 0.02, "by path"), ("plan", 0.03, "budget 3000 ms; orders")]


def record(number, at):
    return Record(
        *(f"{number:024x}", at, 12.5, "proxy", f"agent{number % 20}", f"route{number % 50}", "orders", "live"),
        *("ok", 200, "first try", STEPS, [Tried("orders", "10.0.0.7:8080", 0.05, 12.3, "ok", True)], []),
        params={"order_id": f"SO{number}"},
        user=f"user{number % 5000}",
        session=f"session{number // 10}",
        cost=Decimal("0.002") if number % 2 else None,
    )


@measurement("audit")
async def million_records(stage):
    settings, start, spent = Settings(state_dir=stage.folder()), time.time() - SPAN_SECONDS, 0
    trail = Trail(lambda: settings)
    for first in range(0, RECORDS, BATCH):
        batch = [record(number, start + number * SPAN_SECONDS / RECORDS) for number in range(first, first + BATCH)]
        before = time.process_time()
        trail.write(batch)
        await trail.flush()
        spent += time.process_time() - before
    await trail.close()
    size = sum(path.stat().st_size for path in settings.state_dir.iterdir())
    print(f"  writing: {spent / RECORDS * 1e6:.1f} µs and {size / RECORDS:.0f} bytes a record")

    # A value that is absent, or as old as can be, makes a query read every record.
    filters = {name: {name: "absent"} for name in ("agent", "user", "route", "session_id", "code")}
    filters |= {"latest": {}, "one user": {"user": "user7"}, "id": {"id": f"{0:024x}"}, "until": {"until": start + 60}}
    for name, wanted in filters.items():
        timed(name, settings, lambda reader, wanted=wanted: reader.latest(Filter(**wanted), 100))
    sums = timed("sums by agent", settings, lambda reader: reader.usage(Filter()))
    assert sum(agent["calls"] for agent in sums) == RECORDS


def timed(name, settings, query):
    began, before = time.perf_counter(), time.process_time()
    with reading(settings.state_dir) as reader:
        found = query(reader)
    wall, processor = time.perf_counter() - began, time.process_time() - before
    verdict = "met" if wall < 1 else "MISSED"
    print(f"  {name:16}{wall * 1e3:7.0f} ms ({processor * 1e3:.0f} ms of processor time)  goal 1000: {verdict}")
    return found
