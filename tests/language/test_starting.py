import asyncio
import threading

import pytest

from reach_proxy.routing.language import Language
from tests.language.conftest import SHOP

DESCRIBED = [{"id": "weather", "description": "Get the weather forecast."}]


@pytest.fixture
def builds(monkeypatch):
    """Holds each build of the index until `builds.may_end` is set. `builds.begun` counts them."""

    def build(*arguments):
        build.begun.release()
        build.may_end.wait(30)
        unheld(*arguments)

    unheld, build.begun, build.may_end = Language.__init__, threading.Semaphore(0), threading.Event()
    monkeypatch.setattr(Language, "__init__", build)
    yield build
    build.may_end.set()


async def has_begun(builds, seconds=20):
    return await asyncio.to_thread(builds.begun.acquire, timeout=seconds)


async def test_routes_with_examples_are_indexed_at_the_start(builds, asking):
    await asking()
    assert await has_begun(builds)
    builds.may_end.set()


async def test_other_routes_are_indexed_when_searched_and_then_after_each_reload(builds, asking):
    builds.may_end.set()
    proxy = await asking(DESCRIBED)
    await proxy.service.reload()
    assert not await has_begun(builds, 0.1)
    assert await proxy.search("weather") == ["weather"]
    assert await has_begun(builds)
    await proxy.service.reload()
    assert await has_begun(builds)


@pytest.mark.parametrize(("headers", "status"), [({}, 200), ({"X-AR-Timeout-Ms": "900"}, 504)])
async def test_waiting_for_the_index_spends_only_the_callers_own_timeout(builds, asking, headers, status):
    proxy = await asking([{**SHOP[0], "budget_ms": 1000}])
    asyncio.get_running_loop().call_later(1.5, builds.may_end.set)
    assert (await proxy.ask("order OR1", headers=headers)).status == status
