"""State that an earlier version wrote opens whole. `formats/N/` holds SQL dumps, which are never edited."""

import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

from reach_proxy.telemetry.audit.query import Filter, reading

FORMATS = sorted(Path(__file__).with_name("formats").iterdir())
CONFIG = """
    admin: {token: t}
    approval: {wait_ms: 0}
    targets: {api: {address: "http://127.0.0.1:9"}}
    routes:
      - {id: pay, target: api, cost: "0.25"}
      - {id: relayed, target: api, effect: write, match: {path: /relayed}}
      - {id: held, target: api, requires_approval: true}
"""


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def state_dir(request, tmp_path):
    for dump in request.param.glob("*.sql"):
        with closing(sqlite3.connect(tmp_path / f"{dump.stem}.db")) as database:
            database.executescript(dump.read_text())
    return tmp_path


async def test_write_records_and_approvals_still_hold(gateway, state_dir):
    with reading(state_dir) as trail:
        then = trail.latest(Filter(), 1)[0]["at"]
    proxy = await gateway(CONFIG, state_dir=state_dir)
    proxy.pipeline.store.clock = lambda: then + 60

    paid = await proxy.tool("pay", {"amount": Decimal("19.90")}, {"Idempotency-Key": "paid"})
    assert (paid.meta["source"], paid.data) == ("replay", {"receipt": 10**30, "name": "刘"})
    relayed = await proxy.send("POST", "/relayed?a=1", b"\xff", {"Idempotency-Key": "relayed"})
    assert (relayed.status, relayed.body, relayed.headers["X-AR-Source"]) == (201, b"\x00made", "replay")
    assert (await proxy.tool("pay", {"amount": 1})).code == "outcome_unknown"
    assert [write["params"] for write in await proxy.pipeline.holds.unknown()] == [{"amount": 1}]
    (waiting,) = await proxy.pipeline.approvals.pending()
    assert (await proxy.tool("held", {"n": 1})).error["approval_id"] == waiting["id"]


def test_the_audit_trail_is_still_read(state_dir):
    with reading(state_dir) as trail:
        calls, (usage,) = list(trail.in_order(Filter())), trail.usage(Filter())
    assert [call["code"] for call in calls] == ["ok", "ok", "outcome_unknown", "approval_required"]
    assert (calls[0]["params"], len(calls[0]["attempts"]), usage["cost"]) == ({"amount": Decimal("19.90")}, 1, 0.5)
