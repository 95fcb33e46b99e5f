import asyncio

from tests.support.simulation import ERROR, HANG, Act, simulated, two_targets

CACHED = "effect: read, budget_ms: 1000, retries: 0, cache: {ttl_ms: 10000, stale_ms: 60000}"


@simulated(two_targets(CACHED))
async def test_an_answer_is_fresh_then_stale_then_gone(world):
    first, _ = await world.call(params={"a": 1, "b": 2})
    await asyncio.sleep(9)
    cached, _ = await world.call(params={"b": 2, "a": 1})
    assert (cached.source, cached.data, len(world.received)) == ("cache", first.data, 1)

    await asyncio.sleep(2)
    world.scripts["main"] = HANG
    stale, seconds = await world.call(params={"a": 1, "b": 2})
    assert (stale.source, stale.data, seconds, round(stale.meta["age_ms"], -2)) == ("stale", first.data, 1, 12000)
    world.scripts["main"] = Act(status=404)
    assert await world.code(params={"a": 1, "b": 2}) == "rejected"

    await asyncio.sleep(60)
    world.scripts["main"] = ERROR
    assert await world.code(params={"a": 1, "b": 2}) == "upstream_failed"


@simulated(two_targets(CACHED, top="agents: {a: {key: a, asserts_user: true}, b: {key: b}}"))
async def test_callers_never_share_answers(world):
    callers = [{"agent_name": "a"}, {"agent_name": "b"}, {"agent_name": "a", "user": "u"}, {"agent_name": "a"}]
    assert [await world.code(**caller) for caller in callers] == ["live", "live", "live", "cache"]


@simulated(two_targets(CACHED))
async def test_identical_reads_join_and_outlive_the_one_that_led(world):
    world.scripts["main"] = Act(seconds=0.3)
    leader, *followers = [asyncio.create_task(world.code()) for _ in range(20)]
    await asyncio.sleep(0.1)
    leader.cancel()
    assert sorted(await asyncio.gather(*followers)) == ["cache"] * 18 + ["live"]
    assert len(world.received) == 2


@simulated(two_targets(CACHED, top="limits: {cache_bytes: 5000}"))
async def test_the_cache_is_bounded_in_bytes(world):
    for number in range(100):
        await world.call(params={"n": number})
    assert 0 < world.pipeline.cache.size <= 5000
    assert [await world.code(params={"n": number}) for number in (99, 0)] == ["cache", "live"]
