import asyncio
import resource
from types import SimpleNamespace

import pytest
from cachetools import TTLCache

from tests.language.conftest import asking  # noqa: F401
from tests.limits.caps import cap
from tests.limits.clock import HeldClockLoop
from tests.limits.documents import GIB
from tests.nodes.conftest import node  # noqa: F401
from tests.soap.conftest import service  # noqa: F401
from tests.state.conftest import redis_server  # noqa: F401


@pytest.hookimpl(tryfirst=True)
def pytest_asyncio_loop_factories(item):
    return {"held": HeldClockLoop} if "clock" in item.fixturenames else None


@pytest.fixture
async def clock(started):
    """Time stands still but for `await clock.skip(seconds)`. It runs again before anything is stopped."""
    loop = asyncio.get_running_loop()
    loop.hold()
    yield loop
    loop.release()


@pytest.fixture
def cache_time(monkeypatch):
    """Caches that expire by the system's clock take `cache_time.now` instead."""
    moment = SimpleNamespace(now=0)
    monkeypatch.setattr(TTLCache.__init__, "__defaults__", (lambda: moment.now, None))
    return moment


@pytest.fixture
def capped(gateway_process):
    """`await capped(yaml)` runs `reach serve` with its memory and time capped."""

    async def start(config, memory=GIB, **options):
        proxy = await gateway_process(config, **options)
        cap(proxy.process.pid, memory)
        return proxy

    return start


@pytest.fixture
def many_files():
    """Room for a few thousand sockets in this process."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
