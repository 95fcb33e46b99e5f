"""One target's part in a call: a slot, its endpoints, and as many attempts as the call's effect allows."""

from __future__ import annotations

import asyncio
import math
import random

from reach_proxy.call import Attempt, Call, Failure, Result
from reach_proxy.delivery.attempt import try_once
from reach_proxy.delivery.health import Health
from reach_proxy.delivery.target import Leg, Target
from reach_proxy.discovery import Endpoint

FIRST_BACKOFF_SECONDS = 0.05
LONGEST_BACKOFF_SECONDS = 2.0
_LONGEST_WAIT_WITHOUT_BUDGET = 1.0
"""An agent whose request only passes through can obey a longer `Retry-After` itself."""


async def pursue(call: Call, leg: Leg, is_last: bool) -> Result:
    slots = leg.target.slots
    try:
        if slots is None:
            return await _try_endpoints(call, leg, is_last)
        await slots.acquire(call.budget)
        try:
            result = await _try_endpoints(call, leg, is_last)
        except BaseException:
            slots.release()
            raise
    except Failure as failure:
        failure.target = leg.target.name
        raise
    if result.reply and result.reply.stream:
        result.reply.on_close.append(slots.release)
    else:
        slots.release()
    return result


async def _try_endpoints(call: Call, leg: Leg, is_last: bool) -> Result:
    target, budget = leg.target, call.budget
    target.retry_budget.deposit(budget.clock())
    tried: list[Health] = []
    failure: Failure | None = None
    retries = 0
    had_stale_connection = False
    while True:
        endpoints = target.source.known or await _look_up(call, target)
        if endpoints is not target.balancer.endpoints:
            target.balancer.update(endpoints)
            target.protocol.retain(endpoints)
        if budget.spent:
            raise failure or budget.exceeded(f"waiting to call {target.name}")
        now = budget.clock()
        health = _choose(call, leg, now, tried, is_last) or _choose(call, leg, now, [], is_last)
        if health is None:
            raise failure or _breaker_open(call, target, now)
        attempt = Attempt(call, target.name, health.endpoint, min(budget.deadline, now + leg.timeout))
        try:
            return await try_once(call, leg, health, attempt)
        except Failure as latest:
            # A target's own answer is worth more to the agent than a later failure to reach it.
            failure = failure if failure and failure.reply and latest.transient and not latest.reply else latest
            if not latest.transient or (latest.sent and call.effect != "read"):
                raise
        if attempt.stale_connection and not had_stale_connection:
            had_stale_connection = True
            continue
        tried.append(health)
        if not attempt.sent and _choose(call, leg, budget.clock(), tried, is_last):
            continue
        retries += 1
        if (
            call.effect != "read"
            or retries > leg.retries
            or not await _back_off(call, target, failure, retries, is_last)
        ):
            raise failure


def _choose(call: Call, leg: Leg, now: float, tried: list[Health], is_last: bool) -> Health | None:
    balancer = leg.target.balancer
    if (health := balancer.pick(now, tried)) or not is_last:
        return health
    return balancer.last_resort(call.route.id if call.route and not leg.exchange.relays else None, tried)


async def _look_up(call: Call, target: Target) -> tuple[Endpoint, ...]:
    try:
        async with call.budget.timeout():
            endpoints = await target.source.look_up()
    except TimeoutError:
        raise call.budget.exceeded(f"looking for {target.name}") from None
    call.note("discover", f"{target.name} is at {', '.join(endpoint.label for endpoint in endpoints[:8])}")
    return endpoints


def _breaker_open(call: Call, target: Target, now: float) -> Failure:
    call.note("breaker", f"skipped {target.name}, which keeps failing")
    wait = max(min(health.probe_at for health in target.balancer.healths) - now, 0)
    message = f"{target.name} keeps failing, so nothing was sent to it. Try again in a few seconds."
    return Failure("unavailable", message, retry_after=wait)


async def _back_off(call: Call, target: Target, failure: Failure, retry: int, is_last: bool) -> bool:
    """Waits for the next retry of a read, or says that there is to be none."""
    budget = call.budget
    pause = min(FIRST_BACKOFF_SECONDS * 2 ** (retry - 1), LONGEST_BACKOFF_SECONDS) * random.uniform(0.5, 1)
    if failure.retry_after:
        if not is_last or (budget.deadline == math.inf and failure.retry_after > _LONGEST_WAIT_WITHOUT_BUDGET):
            return False
        pause += failure.retry_after
    if pause + target.latency >= budget.remaining:
        return False
    if not target.retry_budget.withdraw(budget.clock()):
        call.note("retry", f"none, because the retry budget of {target.name} is spent")
        return False
    await asyncio.sleep(pause)
    return True
