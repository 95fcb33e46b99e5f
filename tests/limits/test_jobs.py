"""How long a job is waited for and kept, and for how many jobs secrets are remembered."""

import asyncio

import pytest

from reach_proxy.policy import jobs
from tests.jobs.support import RESULT, Reports, config
from tests.limits.clock import ends_after, until

BRIEF = {"X-AR-Timeout-Ms": "1000"}


@pytest.fixture
def polling(clock, gateway, target):
    async def start():
        reports = Reports()
        poll = {"request": {"path": "/jobs/{job.id}"}, "until": "state != 'running'", "interval_ms": 60_000}
        proxy = await gateway(config((await target(reports)).url, poll=poll))

        async def start_job(params=None):
            asks, call = len(reports.asks), asyncio.create_task(proxy.tool("report", params, BRIEF))
            await until(lambda: len(reports.asks) > asks)
            await clock.skip(1)
            return (await call).data["url"]

        return proxy, reports, start_job

    return start


async def test_a_job_may_be_waited_for_25_s(polling):
    proxy, reports, start_job = await polling()
    url = await start_job()
    assert (await proxy.get(f"{url}?wait_ms=25001")).code == "invalid_params"
    reports.asks.clear()
    waiting = asyncio.create_task(proxy.get(f"{url}?wait_ms=25000"))
    await until(lambda: reports.asks)
    assert (await ends_after(waiting, 25)).status == 202


async def test_a_job_is_kept_for_a_day(polling):
    (proxy, _, start_job), now = await polling(), 1_800_000_000
    proxy.pipeline.store.clock = lambda: now
    url = await start_job()
    for seconds, status in ((86_399, 202), (2, 404)):
        now += seconds
        assert (await proxy.get(url)).status == status


async def test_masked_params_are_remembered_for_the_latest_jobs(polling, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_REMEMBERED", 2)
    proxy, reports, start_job = await polling()
    urls = [await start_job({"phone": f"555-010{number}"}) for number in range(3)]
    reports.status = RESULT | {"report": "555-0100 555-0101"}
    assert [(await proxy.get(url)).data for url in urls[:2]] == ["555-0100 555-0101", "555-0100 ***"]


async def test_masked_params_are_remembered_for_a_day(polling, cache_time):
    proxy, reports, start_job = await polling()
    urls = [await start_job({"phone": "555-0100", "n": number}) for number in range(2)]
    reports.status = RESULT | {"report": "555-0100"}
    for url, (cache_time.now, shown) in zip(urls, ((86_399, "***"), (86_401, "555-0100")), strict=True):
        assert (await proxy.get(url)).data == shown
