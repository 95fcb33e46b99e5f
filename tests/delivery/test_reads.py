"""Budgets, retries, fallbacks, breakers and queues, on a fake clock."""

import asyncio
from collections import Counter

from tests.support.simulation import ERROR, HANG, REFUSE, Act, simulated, two_targets

READ = "effect: read, budget_ms: 3000"
WITH_BACKUP = f"{READ}, fallback: [backup]"
TWO_ENDPOINTS = "['127.0.0.1:1', '127.0.0.2:1']"


def in_turn(*acts):
    script = iter(acts)
    return lambda _: next(script)


@simulated(two_targets("effect: read, retries: 5", "timeout_ms: 30000"))
async def test_retries_never_stretch_a_timeout(world):
    world.scripts["main"] = HANG
    result, seconds = await world.call()
    assert (result.error.code, seconds) == ("timeout", 30)


@simulated(two_targets(READ))
async def test_the_caller_can_lower_the_budget_but_not_raise_it(world):
    world.scripts["main"] = HANG
    assert [(await world.call(timeout_ms=ms))[1] for ms in (200, 9000)] == [0.2, 3]


@simulated(two_targets(f"{READ}, retries: 3"))
async def test_retries_back_off_and_respect_retry_after(world):
    world.scripts["main"] = in_turn(ERROR, ERROR, Act(status=429, retry_after=1), Act())
    assert await world.code() == "live"
    first, second, third = (b.at - a.at - 0.01 for a, b in zip(world.received, world.received[1:], strict=False))
    assert (0.025 <= first <= 0.05 <= second <= 0.1, 1 <= third <= 1.2) == (True, True)

    world.scripts["main"] = Act(status=429, retry_after=60)
    result, seconds = await world.call()
    assert (result.error.code, result.error.retry_after, seconds) == ("unavailable", 60, 0.01)


@simulated(two_targets(f"{READ}, retries: 3"))
async def test_an_outage_adds_about_a_fifth_to_the_load(world):
    async def call_at(seconds):
        await asyncio.sleep(seconds)
        await world.call()

    # A 200 now and then keeps the breaker closed, so only the retry budget holds the load down.
    world.scripts["main"] = lambda _: ERROR if len(world.received) % 4 else Act()
    await asyncio.gather(*(call_at(number / 50) for number in range(1500)))
    assert 1500 < len(world.received) < 1500 * 1.23


@simulated(two_targets(WITH_BACKUP))
async def test_the_next_target_starts_at_half_the_budget_and_the_loser_is_cancelled(world):
    world.scripts["main"] = HANG
    result, seconds = await world.call()
    assert (result.source, result.target, seconds, world.open_attempts) == ("fallback", "backup", 1.51, 0)

    world.scripts.update(main=Act(seconds=2), backup=HANG)
    result, seconds = await world.call()
    assert (result.source, seconds, world.open_attempts) == ("live", 2, 0)


@simulated(two_targets(WITH_BACKUP))
async def test_a_fallbacks_rejection_waits_for_the_primary_and_the_primarys_is_final(world):
    world.scripts.update(main=Act(seconds=2), backup=Act(status=404))
    assert await world.code() == "live"
    world.scripts["main"] = HANG
    assert await world.code() == "rejected"
    world.received.clear()
    world.scripts.update(main=Act(status=404), backup=Act())
    assert (await world.code(), world.targets_reached()) == ("rejected", ["main"])


@simulated(two_targets(WITH_BACKUP, "timeout_ms: 1500"))
async def test_a_backup_that_needs_nearly_the_whole_budget_gets_it_once_the_breaker_opens(world):
    world.scripts.update(main=HANG, backup=Act(seconds=2.8))
    calls = [await world.call() for _ in range(12)]
    outcomes = [result.error.code if result.error else result.source for result, _ in calls]
    assert outcomes == ["timeout"] * 3 + ["fallback"] * 9
    assert [seconds for _, seconds in calls] == [3] * 3 + [2.8] * 9

    world.scripts["main"] = Act()
    await asyncio.sleep(5)
    assert await world.code() == "live"


@simulated(two_targets(f"{WITH_BACKUP}, retries: 0"))
async def test_an_open_breaker_skips_the_target_and_lets_one_probe_through(world):
    world.scripts["main"] = ERROR
    assert {await world.code() for _ in range(20)} == {"fallback"}
    assert world.targets_reached().count("main") == 5

    world.scripts["main"] = Act(seconds=0.2)
    await asyncio.sleep(1)
    assert Counter(await asyncio.gather(*(world.code() for _ in range(10)))) == {"live": 1, "fallback": 9}
    assert set(await asyncio.gather(*(world.code() for _ in range(10)))) == {"live"}


@simulated(two_targets("effect: read, retries: 0", "timeout_ms: 100"))
async def test_with_nowhere_else_to_go_a_hung_target_fails_fast_but_a_few_errors_shut_nothing(world):
    world.scripts["main"] = in_turn(*[ERROR] * 10, Act(), *[HANG] * 5)
    codes = [await world.code() for _ in range(16)]
    assert codes == ["upstream_failed"] * 10 + ["live"] + ["timeout"] * 5
    result, seconds = await world.call()
    assert (result.error.code, seconds) == ("unavailable", 0)
    world.scripts["main"] = Act()
    assert await world.code("sibling") == "live"


@simulated(two_targets(READ))
async def test_impatient_callers_do_not_open_the_breaker(world):
    world.scripts["main"] = Act(seconds=1)
    assert {await world.code(timeout_ms=10) for _ in range(20)} == {"timeout"}
    assert await world.code() == "live"


@simulated(two_targets(f"{READ}, retries: 0", address=TWO_ENDPOINTS))
async def test_the_faster_endpoint_gets_more_calls_and_a_dead_one_costs_none(world):
    world.scripts["main"] = lambda attempt: Act(seconds=0.01 if attempt.endpoint.host == "127.0.0.1" else 0.2)
    for _ in range(300):
        await world.call()
    hosts = Counter(each.host for each in world.received)
    assert hosts["127.0.0.1"] > 5 * hosts["127.0.0.2"] > 0

    world.scripts["main"] = lambda attempt: REFUSE if attempt.endpoint.host == "127.0.0.1" else Act()
    assert {await world.code() for _ in range(50)} == {"live"}


@simulated(two_targets(f"{WITH_BACKUP}, strategy: healthiest"))
async def test_healthiest_prefers_the_better_target_and_tries_the_other_again_later(world):
    world.scripts.update(main=Act(seconds=0.5), backup=Act(seconds=0.05))
    assert [(await world.call())[0].target for _ in range(5)] == ["main", "backup", "backup", "backup", "backup"]
    await asyncio.sleep(29.9)
    assert (await world.call())[0].target == "main"


@simulated(two_targets(READ, "max_concurrency: 2, max_queue: 3"))
async def test_a_queue_waits_inside_the_budget_is_bounded_and_slows_no_other_target(world):
    world.scripts["main"] = Act(seconds=1.4)
    calls = await asyncio.gather(*(world.call() for _ in range(6)), world.call("other"))
    assert [(result.error and result.error.code, seconds) for result, seconds in calls] == [
        (None, 1.4),
        (None, 1.4),
        (None, 2.8),
        (None, 2.8),
        ("timeout", 3),
        ("rate_limited", 0),
        (None, 0.01),
    ]
