"""Writes across crashes and bad disks."""

import asyncio
import json
import sqlite3
import sys
from contextlib import closing, suppress

import aiohttp
import pytest

from tests.support.gateways import ROOT, eventually, reach
from tests.support.targets import Seen

DYING = [sys.executable, str(ROOT / "tests/servers/dying_gateway.py")]
KEY = {"Idempotency-Key": "k"}


def config(api, budget_ms=5000):
    return f"""
        admin: {{token: admin-token}}
        targets: {{api: {{address: "{api.url}"}}}}
        routes:
          - {{id: pay, target: api, budget_ms: {budget_ms}}}
          - {{id: look, target: api, effect: read}}
    """


@pytest.mark.parametrize(
    ("moment", "headers"), [*((moment, KEY) for moment in range(14)), *((moment, {}) for moment in range(7))]
)
async def test_a_kill_at_any_moment_neither_repeats_a_write_nor_loses_its_answer(
    gateway, gateway_process, target, moment, headers
):
    api, acknowledged = await target(lambda seen: seen.send({"receipt": len(api.seen)})), None
    doomed = await gateway_process(config(api), command=DYING, env={"DIE_AT": str(moment)})
    with suppress(aiohttp.ClientError):
        acknowledged = (await doomed.tool("pay", {"amount": 5}, headers)).data
    await eventually(lambda: doomed.process.poll() == -9)

    restarted = await gateway(config(api), state_dir=doomed.state_dir)
    repeat = await restarted.tool("pay", {"amount": 5}, headers)
    assert len(api.seen) <= 1
    assert repeat.code in ("in_progress", "outcome_unknown") or repeat.data == {"receipt": 1}
    if acknowledged:
        assert (repeat.data, repeat.meta["source"]) == (acknowledged, "replay")


async def test_a_write_cut_off_by_a_crash_becomes_unknown_and_an_operator_settles_it(gateway, gateway_process, target):
    api = await target(Seen.hang)
    doomed = await gateway_process(config(api, budget_ms=1500))
    call = asyncio.create_task(doomed.tool("pay", {"amount": 5, "password": "hunter2"}))
    await eventually(lambda: api.seen)
    doomed.process.kill()
    await asyncio.gather(call, return_exceptions=True)
    api.script, restarted = Seen.send, await gateway(config(api), state_dir=doomed.state_dir)

    async def repeat():
        return await restarted.tool("pay", {"amount": 5, "password": "hunter2"})

    async def is_unknown():
        return (await repeat()).code == "outcome_unknown"

    await eventually(is_unknown)
    listed = await asyncio.to_thread(reach, "calls", "--unknown", "--json", "--state-dir", doomed.state_dir)
    (write,) = json.loads(listed.stdout)["calls"]
    assert (write["route"], write["params"], len(api.seen)) == ("pay", {"amount": 5, "password": "***"}, 1)
    assert (
        await asyncio.to_thread(reach, "calls", "settle", write["id"], "--state-dir", doomed.state_dir)
    ).returncode == 0
    assert ((await repeat()).meta["source"], len(api.seen)) == ("live", 2)


async def test_the_admin_api_settles_too(gateway, target):
    api = await target(lambda seen: None)
    proxy = await gateway(config(api))
    settle = f"/api/calls/{(await proxy.tool('pay')).meta['id']}/settle"
    statuses = [
        (await proxy.admin("POST", settle, token=token)).status for token in (None, "admin-token", "admin-token")
    ]
    api.script = Seen.send
    assert (statuses, (await proxy.tool("pay")).meta["source"]) == ([401, 200, 404], "live")


async def refuses_writes_and_serves_reads(proxy, api, cause):
    write = await proxy.tool("pay", {"note": "x" * 15_000})
    assert (write.status, write.code, cause in write.error["message"], api.seen) == (503, "unavailable", True, [])
    assert (await proxy.tool("look")).status == 200


async def test_a_state_folder_that_cannot_be_written(gateway, target, tmp_path):
    (tmp_path / "file").touch()
    api = await target()
    await refuses_writes_and_serves_reads(
        await gateway(config(api), state_dir=tmp_path / "file/state"), api, "Not a directory"
    )


async def test_a_full_disk(gateway, target, monkeypatch):
    monkeypatch.setattr("reach_proxy.state.sqlite._PRAGMAS", ("max_page_count = 5",))
    api = await target()
    await refuses_writes_and_serves_reads(await gateway(config(api)), api, "disk is full")


async def test_a_database_from_a_newer_release_is_left_alone(gateway, target, tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.execute("PRAGMA user_version = 99")
    api = await target()
    await refuses_writes_and_serves_reads(await gateway(config(api), state_dir=tmp_path), api, "newer release")
