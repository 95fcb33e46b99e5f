"""The default queue, retries, breakers, holds and approvals, on a fake clock."""

import asyncio
from collections import Counter
from itertools import pairwise

import pytest

from reach_proxy.state import StoreError
from tests.support.simulation import ERROR, RESET, Act, simulate, simulated, two_targets

HELD = two_targets("requires_approval: true", top="admin: {token: t}")
HELD_AT_ONCE = HELD.replace("approval: true", "approval: true, approval: {wait_ms: 0}")
NO_RETRY = "effect: read, retries: 0"
MARGIN = 0.1


@simulated(two_targets("effect: read", "max_concurrency: 1"))
async def test_1000_calls_may_queue(world):
    assert await asyncio.gather(*(world.code() for _ in range(1002))) == ["live"] * 1001 + ["rate_limited"]


@simulated(two_targets("effect: read"))
async def test_an_attempt_has_30_s_and_a_read_one_retry(world):
    for act, outcome in ((Act(seconds=29.9), "live"), (Act(seconds=30.1), "timeout"), (ERROR, "upstream_failed")):
        world.scripts["main"], world.received = act, []
        assert (await world.code(), len(world.received)) == (outcome, 2 if act is ERROR else 1)


@simulated(two_targets("effect: read, retries: 9"))
async def test_the_pause_before_a_retry_doubles_up_to_2_s(world):
    world.scripts["main"] = ERROR
    await world.call()
    pauses = [later.at - earlier.at - ERROR.seconds for earlier, later in pairwise(world.received)]
    for pause, most in zip(pauses, (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 2, 2, 2), strict=True):
        assert most / 2 <= pause <= most


@pytest.mark.parametrize(("calls", "retries"), [(12, 12), (13, 12), (21, 14)])
def test_retries_are_10_and_a_fifth_of_the_calls(calls, retries):
    async def scenario(world):
        world.scripts["main"] = lambda attempt: ERROR if len(attempt.call.attempts) == 1 else Act()
        assert [await world.code() for _ in range(calls)].count("live") == retries

    simulate(two_targets("effect: read"), scenario)


@simulated(two_targets(f"{NO_RETRY}, fallback: [backup]"))
async def test_a_breakers_pause_doubles_from_1_s_to_5_s(world):
    world.scripts["main"] = ERROR
    for _ in range(400):
        await world.call()
        await asyncio.sleep(0.04)
    probes = [each.at for each in world.received if each.target == "main"][4:]
    assert [round(later - earlier - 0.04, 1) for earlier, later in pairwise(probes)] == [1, 2, 4, 5, 5]


@simulated(two_targets(NO_RETRY))
async def test_an_only_endpoint_is_tried_until_it_has_failed_15_times(world):
    world.scripts["main"] = ERROR
    assert [await world.code() for _ in range(16)] == ["upstream_failed"] * 15 + ["unavailable"]


@pytest.mark.parametrize(("seconds", "target"), [(30 - MARGIN, "backup"), (30 + MARGIN, "main")])
def test_healthiest_remembers_30_s(seconds, target):
    async def scenario(world):
        world.scripts["main"] = Act(seconds=0.5)
        await world.call()
        await asyncio.sleep(seconds - 1)
        await world.call("other")
        await asyncio.sleep(1)
        assert (await world.call())[0].target == target

    simulate(two_targets("effect: read, fallback: [backup], strategy: healthiest"), scenario)


async def in_doubt(world):
    world.scripts["main"] = RESET
    await world.call()
    world.scripts["main"] = Act()


async def undelivered(world):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(world.call(), 0.005)


async def keyed(world):
    await world.call(idempotency_key="k")


async def awaited(world):
    await asyncio.gather(world.call(), world.call())


async def denied(world):
    approval = (await world.call())[0].error.facts["approval_id"]
    await world.pipeline.approvals.decide(approval, False, "ann")


@pytest.mark.parametrize("is_over", [False, True])
@pytest.mark.parametrize(
    ("config", "first", "seconds", "before", "after"),
    [
        (two_targets(), in_doubt, 600, "outcome_unknown", "live"),
        (two_targets(), undelivered, 600, "replay", "live"),
        (two_targets(), keyed, 86_400, "replay", "live"),
        (two_targets(), awaited, 30, "replay", "live"),
        (HELD_AT_ONCE, denied, 3600, "forbidden", "approval_required"),
    ],
    ids=["in doubt", "undelivered", "keyed", "awaited", "denied"],
)
def test_how_long_an_outcome_stands(config, first, seconds, before, after, is_over):
    async def scenario(world):
        await first(world)
        await asyncio.sleep(seconds + (MARGIN if is_over else -MARGIN))
        assert await world.code(idempotency_key="k" if first is keyed else None) == (after if is_over else before)

    simulate(config, scenario)


@pytest.mark.parametrize(("outage", "repeat"), [(599, "replay"), (601, "outcome_unknown")])
def test_an_outcome_that_cannot_be_stored_is_tried_for_10_minutes(outage, repeat):
    async def scenario(world):
        store, working = world.pipeline.store, world.pipeline.store.compare_and_set

        async def failing(*_):
            raise StoreError("no answer")

        def break_the_store(_):
            store.compare_and_set = failing
            return Act()

        world.scripts["main"] = break_the_store
        await keyed(world)
        await asyncio.sleep(outage)
        store.compare_and_set = working
        await asyncio.sleep(1)
        assert await world.code(idempotency_key="k") == repeat

    simulate(two_targets(), scenario)


@simulated(HELD_AT_ONCE)
async def test_an_agent_may_ask_for_1000_approvals_in_an_hour(world):
    codes = Counter(await asyncio.gather(*(world.code(params={"n": n}) for n in range(1001))))
    assert codes == {"approval_required": 1000, "rate_limited": 1}
    await asyncio.sleep(3600 - MARGIN)
    assert (await world.code(), len(await world.pipeline.approvals.pending())) == ("rate_limited", 1000)
    await asyncio.sleep(2 * MARGIN)
    assert (await world.pipeline.approvals.pending(), await world.code()) == ([], "approval_required")


@pytest.mark.parametrize(("budget_ms", "seconds"), [(29_000, 14.5), (31_000, 15)])
def test_a_held_call_waits_half_its_budget_up_to_15_s(budget_ms, seconds):
    async def scenario(world):
        assert (await world.call())[1] == seconds

    simulate(HELD.replace("approval: true", f"approval: true, budget_ms: {budget_ms}"), scenario)
