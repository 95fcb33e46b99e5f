import asyncio

import pytest

from tests.support.gateways import eventually
from tests.support.simulation import REFUSE, Act, simulate, simulated, two_targets


def held(route="requires_approval: true", wait_ms=0):
    top = f"admin: {{token: t}}\n        approval: {{wait_ms: {wait_ms}, expires_ms: 600000}}"
    return two_targets(f"budget_ms: 1000, {route}", top=top)


async def request_approval(world, **fields):
    result, _ = await world.call(**fields)
    assert result.error.code == "approval_required"
    return result.error.facts["approval_id"]


@pytest.mark.parametrize("effect", ["read", "write"])
def test_an_approval_serves_once_for_those_params_and_that_user(effect):
    async def scenario(world):
        approval = await request_approval(world, params={"n": 1})
        assert await request_approval(world, params={"n": 1}) == approval
        assert await world.pipeline.approvals.decide(approval, True, "ann")
        await request_approval(world, params={"n": 2})
        await request_approval(world, params={"n": 1}, user="other")
        assert world.received == []

        await asyncio.gather(*(world.call(params={"n": 1}) for _ in range(5)))
        assert len(world.received) == 1
        await asyncio.sleep(31)
        assert await request_approval(world, params={"n": 1}) != approval

    simulate(held(f"effect: {effect}, requires_approval: true"), scenario)


@simulated(held(wait_ms=20_000))
async def test_a_held_call_waits_for_a_person_and_then_has_its_whole_budget(world):
    world.scripts["main"] = Act(seconds=0.9)
    call = asyncio.create_task(world.call())
    await asyncio.sleep(10)
    (waiting,) = await world.pipeline.approvals.pending()
    await world.pipeline.approvals.decide(waiting["id"], True, "ann")
    result, seconds = await call
    assert (result.source, round(seconds)) == ("live", 11)

    assert [(await world.call(timeout_ms=ms))[1] for ms in (None, 4000)] == [20, 2]


@simulated(held(wait_ms=20_000))
async def test_a_call_whose_caller_left_is_not_sent_by_a_later_approval(world):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(world.call(), 1)
    (waiting,) = await world.pipeline.approvals.pending()
    await world.pipeline.approvals.decide(waiting["id"], True, "ann")
    await asyncio.sleep(30)
    assert (world.targets_reached(), await world.code()) == ([], "live")


@simulated(held())
async def test_a_denial_gives_its_reason_and_decisions_expire(world):
    await world.pipeline.approvals.decide(await request_approval(world), False, "ann", "too much")
    result, _ = await world.call()
    assert (result.error.code, "too much" in result.error.message) == ("forbidden", True)
    await asyncio.sleep(601)
    approval = await request_approval(world)
    await world.pipeline.approvals.decide(approval, True, "ann")
    assert await world.pipeline.approvals.decide(approval, False, "bob") is None
    await asyncio.sleep(601)
    await request_approval(world)


@simulated(held())
async def test_a_call_that_never_left_keeps_its_approval(world):
    await world.pipeline.approvals.decide(await request_approval(world), True, "ann")
    world.scripts["main"] = REFUSE
    assert await world.code() == "unavailable"
    world.scripts["main"] = Act()
    assert await world.code() == "live"


@simulated(held('requires_approval: "amount > `100`"'))
async def test_a_condition_holds_the_call_unless_it_is_exactly_false(world):
    amounts = [{"amount": 100}, {"amount": 101}, {"amount": "1"}, {}]
    assert [await world.code(params=params) for params in amounts] == ["live"] + ["approval_required"] * 3


async def test_approvers_are_told_once_and_an_approval_dies_with_its_version_of_the_route(gateway, target):
    api, hook = await target(), await target()

    def config(path):
        return f"""
            admin: {{token: t}}
            approval: {{wait_ms: 0, webhook: "{hook.url}"}}
            targets: {{api: {{address: "{api.url}"}}}}
            routes: [{{id: pay, target: api, requires_approval: true, mask: [card], request: {{path: {path}}}}}]
        """

    proxy, params = await gateway(config("/pay")), {"amount": 5, "card": "4111111111111111"}
    approval = [(await proxy.tool("pay", params)).error["approval_id"] for _ in range(2)][-1]
    (told,) = await eventually(lambda: hook.seen)
    assert (told.json["id"], told.json["params"]) == (approval, {"amount": 5, "card": "***"})
    assert (await proxy.admin("POST", f"/api/approvals/{approval}/approve", token="t")).status == 200

    changed = await gateway(config("/pay-twice"), state_dir=proxy.state_dir)
    assert ((await changed.tool("pay", params)).code, api.seen) == ("approval_required", [])


@simulated(held('requires_approval: "amount > `100` || force == true"'))
async def test_a_condition_cannot_be_slipped_past_by_type_or_spelling(world):
    slips = [{"force": True}, {"amount": [5000]}, {"amount": 1, "Amount": 5000}]
    assert [await world.code(params=params) for params in [{"amount": 1}, *slips]] == ["live"] + [
        "approval_required"
    ] * 3


@pytest.mark.parametrize(("own", "seconds"), [("", 0.5), (", approval: {wait_ms: 3000}", 3)])
def test_the_wait_is_inside_the_budget_unless_it_is_set(own, seconds):
    async def scenario(world):
        result, waited = await world.call()
        assert (result.error.code, waited) == ("approval_required", seconds)

    simulate(held(f"requires_approval: true{own}", wait_ms="null"), scenario)
