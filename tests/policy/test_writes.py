"""The write record, on a fake clock."""

import asyncio
import itertools

import pytest

from reach_proxy.state import StoreError
from tests.support.simulation import ERROR, HANG, REFUSE, RESET, Act, simulate, simulated, two_targets

WRITE = two_targets("budget_ms: 2000, retries: 3, fallback: [backup]")


@pytest.mark.parametrize("act", [HANG, RESET, ERROR, Act("lose")])
def test_a_write_in_doubt_is_never_repeated_until_its_hold_passes(act):
    async def scenario(world):
        world.scripts["main"] = act
        first, seconds = await world.call(params={"a": 1})
        assert (first.error.code, first.error.retryable, seconds <= 2) == ("outcome_unknown", False, True)
        world.scripts["main"] = Act()
        world.received.clear()
        await asyncio.sleep(590)
        for key in (None, "a new key"):
            again, _ = await world.call(params={"a": 1}, idempotency_key=key)
            assert (again.error.code, again.source, again.meta["original_id"]) == (
                "outcome_unknown",
                "replay",
                first.meta["id"],
            )
        assert world.received == []
        assert await world.code(params={"a": 2}) == "live"

        await asyncio.sleep(11)
        assert await world.code(params={"a": 1}) == "live"
        await asyncio.sleep(30 * 86400)
        assert [write["id"] for write in await world.pipeline.holds.unknown()] == [first.meta["id"]]

    simulate(WRITE, scenario)


@simulated(WRITE)
async def test_settling_releases_the_hold_and_the_key(world):
    world.scripts["main"] = RESET
    result, _ = await world.call(idempotency_key="k")
    world.scripts["main"] = Act()
    assert await world.pipeline.holds.settle("another") is None
    assert await world.pipeline.holds.settle(result.meta["id"])
    assert (await world.code(idempotency_key="k"), await world.pipeline.holds.unknown()) == ("live", [])


@simulated(WRITE)
async def test_it_moves_on_only_when_it_never_left_and_then_spends_no_key(world):
    world.scripts.update(main=REFUSE, backup=REFUSE)
    assert await world.code(idempotency_key="k") == "unavailable"
    world.scripts.update(main=Act(status=429), backup=Act())
    assert (await world.code(idempotency_key="k"), world.targets_reached()) == ("unavailable", ["main"])
    world.scripts["main"] = REFUSE
    assert await world.code(params={"other": 1}, idempotency_key="k") == "fallback"


@simulated(WRITE)
async def test_a_key_replays_its_outcome_for_a_day_within_its_user(world):
    first, _ = await world.call(params={"a": 1}, idempotency_key="k")
    await asyncio.sleep(86_000)
    again, _ = await world.call(params={"a": 1}, idempotency_key='"k"')
    assert (again.source, again.data, len(world.received)) == ("replay", first.data, 1)
    assert await world.code(params={"a": 2}, idempotency_key="k") == "key_reused"
    assert await world.code(params={"a": 1}, idempotency_key="k", user="someone") == "live"
    await asyncio.sleep(500)
    assert await world.code(params={"a": 2}, idempotency_key="k") == "live"


@simulated(WRITE)
async def test_a_rejection_is_replayed_by_its_key(world):
    world.scripts["main"] = Act(status=400)
    assert [await world.code(idempotency_key="k") for _ in range(2)] == ["rejected"] * 2
    assert world.targets_reached() == ["main"]


@simulated(WRITE)
async def test_identical_writes_are_two_once_the_first_is_answered(world):
    assert ([await world.code() for _ in range(2)], len(world.received)) == (["live"] * 2, 2)


@simulated(WRITE)
async def test_calls_that_were_told_to_come_back_get_the_outcome_and_are_not_sent(world):
    assert sorted(await asyncio.gather(*(world.code() for _ in range(5)))) == ["in_progress"] * 4 + ["live"]
    await asyncio.sleep(1)
    assert ([await world.code() for _ in range(4)], len(world.received)) == (["replay"] * 4, 1)
    await asyncio.sleep(30)
    assert await world.code() == "live"


@simulated(WRITE)
async def test_a_write_outlives_its_caller_and_the_repeat_collects_its_answer(world):
    world.scripts["main"] = Act(seconds=1)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(world.call(), 0.5)
    assert await world.code() == "in_progress"
    await asyncio.sleep(1)
    collected, _ = await world.call()
    assert (collected.source, collected.data["number"], len(world.received)) == ("replay", 1, 1)
    assert await world.code() == "live"


@pytest.mark.parametrize(("answered_commands", "first", "repeat"), [(0, "unavailable", "live"), (2, "live", "replay")])
def test_a_store_that_comes_back_is_put_right(answered_commands, first, repeat):
    """At first the claim lands without being acknowledged; in the second case the outcome cannot be stored."""

    async def scenario(world):
        store, commands = world.pipeline.store, itertools.count()
        working = store.compare_and_set

        async def failing(*arguments):
            number = next(commands)
            if number < max(answered_commands, 1):
                await working(*arguments)
            if number >= answered_commands:
                raise StoreError("no answer")
            return True

        store.compare_and_set = failing
        assert await world.code(idempotency_key="k") == first
        await asyncio.sleep(10)
        store.compare_and_set = working
        await asyncio.sleep(1)
        assert (await world.code(idempotency_key="k"), len(world.received)) == (repeat, 1)

    simulate(WRITE, scenario)
