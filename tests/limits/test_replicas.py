"""How much waits for Redis, and for how long."""

import asyncio

import pytest

from reach_proxy.state import StoreError
from reach_proxy.state.redis import RedisStore
from tests.limits.clock import breathe, ends_after


@pytest.fixture
async def store(redis_server):
    made = RedisStore(redis_server.url)
    await made.get("k")
    yield made
    redis_server.thaw()
    await made.close()


async def test_20_000_commands_may_wait(store):
    *answers, refusal = await asyncio.gather(*(store.get("k") for _ in range(20_001)), return_exceptions=True)
    assert (answers, type(refusal)) == ([None] * 20_000, StoreError)


async def test_a_count_waits_half_a_second_for_a_frozen_server_and_a_command_2_s(store, clock, redis_server):
    redis_server.freeze()
    count = asyncio.create_task(store.increment("n", 60))
    command = asyncio.gather(store.get("k"), return_exceptions=True)
    await breathe()
    assert (await ends_after(count, 0.5))[0] == 1
    assert "did not answer in time" in str(await ends_after(command, 1.45))
