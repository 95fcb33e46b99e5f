"""How often the gateway looks again: at its files, its audit trail, a job, and what replicas share."""

import asyncio
import time
from contextlib import suppress

import pytest

from reach_proxy.state import StoreError
from reach_proxy.state.redis import RedisStore
from tests.audit.records import record
from tests.audit.test_trail import DAY, stored, trail_in
from tests.jobs.support import RESULT, SHAPED, Reports
from tests.jobs.support import config as job_config
from tests.limits.clock import ends_after, until
from tests.limits.test_nodes import register
from tests.nodes.support import hub_config, tools_of
from tests.support.gateways import write_config
from tests.support.servers import free_port


def config(route="it", **top):
    routes = [{"id": route, "target": "api", "effect": "read"}]
    return {"targets": {"api": {"address": "127.0.0.1:1", "retries": 0}}, "routes": routes, **top}


async def comes_after(seconds, condition):
    await ends_after(asyncio.create_task(until(condition)), seconds)


@pytest.fixture
async def watching(clock, gateway):
    proxy = await gateway(config())
    proxy.service.reloader.watch()

    async def after(checks):
        for _ in range(checks):
            await clock.sleeper(0.3)
            await clock.skip(0.3)
        await clock.sleeper(0.3)
        return dict(proxy.service.reloader.outcomes)

    await after(2)
    return proxy.folder, after


async def test_files_are_read_once_they_have_stood_still_for_300_ms(watching):
    folder, after = watching
    for route in ("a", "ab", "abc"):
        write_config(folder, config(route))
        assert await after(1) == {"ok": 0, "failed": 0}
    assert await after(1) == {"ok": 1, "failed": 0}


async def test_a_failed_reload_is_tried_again_after_30_s(watching):
    folder, after = watching
    write_config(folder, config(unknown="key"))
    assert [(await after(checks))["failed"] for checks in (2, 99, 2)] == [1, 1, 2]


async def test_a_record_reaches_the_file_after_100_ms(clock, gateway):
    proxy = await gateway(config())
    await proxy.tool("absent")
    await clock.skip(1)
    await until(lambda: (proxy.state_dir / "audit.db").exists() and stored(proxy.state_dir))
    await proxy.tool("absent")
    await comes_after(0.1, lambda: len(stored(proxy.state_dir)) == 2)


async def test_old_records_go_once_a_minute_whenever_calls_come(clock, tmp_path):
    trail = trail_in(tmp_path)
    trail.write([record(0, time.time() - 30 * DAY + 3600)])
    await trail.flush()
    await clock.skip(40)
    trail.write([record(1, time.time() - 30 * DAY + 3600)])
    trail.send()
    await until(lambda: len(stored(tmp_path)) == 2)
    await clock.sleeper(20)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() + DAY)
        await comes_after(20, lambda: not stored(tmp_path))
    await trail.close()


async def test_a_disk_that_failed_is_tried_again_after_1_s(clock, tmp_path):
    (folder := tmp_path / "state").write_text("a file is in the way")
    trail = trail_in(folder)
    trail.write([record()])
    trail.send()
    await clock.sleeper(1)
    folder.unlink()
    await comes_after(1, lambda: trail.problem is None)
    await trail.close()


async def test_a_job_is_asked_after_every_500_ms(clock, gateway, target):
    reports, poll = Reports(), {"request": {"path": "/jobs/{job.id}"}, "until": "state != 'running'"}
    proxy = await gateway(job_config((await target(reports)).url, poll=poll))
    call = asyncio.create_task(proxy.tool("report"))
    for asks in (1, 2, 3):
        await clock.sleeper(0.5)
        assert len(reports.asks) == asks
        reports.status = RESULT if asks == 3 else reports.status
        await clock.skip(0.5)
    assert ((await call).data, len(reports.asks)) == (SHAPED, 4)


async def test_redis_is_dialled_four_times_a_second_while_it_is_down(clock):
    def hang_up(_, writer):
        dialled.append(clock.time())
        writer.close()

    dialled, port = [], free_port()
    async with await asyncio.start_server(hang_up, "127.0.0.1", port):
        store = RedisStore(f"redis://127.0.0.1:{port}")
        with suppress(StoreError):
            await store.get("k")
        for _ in range(4):
            await clock.sleeper(0.25)
            await clock.skip(0.25)
        await clock.sleeper(0.25)
        await store.close()
    assert sorted({round(moment - dialled[0], 2) for moment in dialled}) == [0, 0.25, 0.5, 0.75, 1]


async def test_a_replica_learns_of_a_block_within_1_s(clock, gateway, redis_server, monkeypatch):
    monkeypatch.setattr("reach_proxy.gateway.open_store", lambda _: RedisStore(redis_server.url, clock.time))
    alerts = [{"id": "spree", "codes": ["no_route"], "count": 1, "window_ms": 60_000, "block_ms": 60_000}]
    one, other = [await gateway(config(alerts=alerts, admin={"token": "t"})) for _ in range(2)]

    async def is_blocked():
        return (await other.tool("it")).code == "forbidden"

    async def is_published():
        return (await other.admin("GET", "/api/blocks", token="t")).json["blocks"]

    assert not await is_blocked()
    await one.tool("absent")
    await until(is_published)
    for seconds, knows in ((0.95, False), (0.1, True)):
        await clock.skip(seconds)
        assert await is_blocked() == knows


async def test_a_replica_learns_of_a_registration_within_1_s(clock, gateway, redis_server):
    one, other = [await gateway(hub_config(["127.0.0.1"], redis=redis_server.url)) for _ in range(2)]
    assert (await register(one)).status == 200
    await comes_after(1, lambda: tools_of(other))
