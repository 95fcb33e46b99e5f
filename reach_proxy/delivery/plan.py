"""A call's targets in order: one after another for what must not be repeated, overlapping for reads."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from reach_proxy.call import Call, Failure, Result
from reach_proxy.delivery.attempt import OVERTAKEN
from reach_proxy.delivery.leg import pursue
from reach_proxy.delivery.target import DEFAULT_TIMEOUT_SECONDS, Leg


@dataclass(slots=True)
class Plan:
    legs: tuple[Leg, ...]
    budget: float
    healthiest_first: bool = False
    forwards: bool = field(init=False)
    """Some target is sent the agent's own request."""
    translates: bool = field(init=False)
    """Some target's request is made from the params."""
    summary: str = field(init=False)

    def __post_init__(self) -> None:
        self.forwards = any(leg.exchange.forwards for leg in self.legs)
        self.translates = not all(leg.exchange.forwards for leg in self.legs)
        targets = ", then ".join(f"{leg.target.name} ({_span(leg.timeout, 'timeout')})" for leg in self.legs)
        self.summary = f"{_span(self.budget, 'budget')}; {targets}"


def _span(seconds: float, what: str) -> str:
    return f"no {what}" if seconds == math.inf else f"{what} {seconds * 1000:.0f} ms"


async def deliver(call: Call) -> Result:
    plan = call.plan
    legs: Sequence[Leg] = plan.legs
    call.note(
        "plan", plan.summary if call.timeout_ms is None else f"{plan.summary}; the caller allows {call.timeout_ms} ms"
    )
    if plan.healthiest_first:
        now = call.budget.clock()
        legs = sorted(legs, key=lambda leg: leg.target.cost(now))
    if call.effect != "read":
        result = await _in_turn(call, legs)
    elif len(legs) == 1:
        result = await pursue(call, legs[0], is_last=True)
    else:
        result = await _overlapping(call, legs)
    # A target that is itself a gateway may say that its answer was cached, stale or replayed.
    result.source = result.meta.pop("source", None) or result.source or "live"
    return result


async def _in_turn(call: Call, legs: Sequence[Leg]) -> Result:
    """Moves on only while the request has provably never left."""
    for leg in legs:
        try:
            result = await pursue(call, leg, is_last=leg is legs[-1])
        except Failure as failure:
            if failure.leaves_doubt and failure.code != "outcome_unknown":
                raise unknown_outcome(failure) from failure
            if failure.sent or not failure.transient or leg is legs[-1] or call.budget.spent:
                raise
        else:
            break
    result.source = "live" if leg is legs[0] else "fallback"
    return result


def unknown_outcome(cause: Failure) -> Failure:
    what_happened = cause.message.removesuffix(" Try again later.")
    advice = "The request was sent and may have taken effect. Do not repeat it: check its result, or ask an operator."
    failure = Failure("outcome_unknown", f"{what_happened} {advice}", **cause.facts)
    failure.sent, failure.target, failure.reply = True, cause.target, cause.reply
    return failure


async def _overlapping(call: Call, legs: Sequence[Leg]) -> Result:
    """The first success wins. A rejection is final once every earlier target has failed."""
    budget = call.budget
    tasks: list[asyncio.Task[Result | Failure]] = []
    winner = None
    start_next_at = budget.clock()
    try:
        while True:
            outcomes = [task.result() if task.done() else None for task in tasks]
            for number, outcome in enumerate(outcomes):
                if isinstance(outcome, Result):
                    winner, outcome.source = number, "fallback" if number else "live"
                    return outcome
            failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
            final = next((failure for failure in failures if not failure.transient), None)
            if final and None not in outcomes[: outcomes.index(final)]:
                raise final
            has_more = len(tasks) < len(legs) and final is None and not (tasks and budget.spent)
            if has_more and (not tasks or outcomes[-1] or budget.clock() >= start_next_at - 0.001):
                leg = legs[len(tasks)]
                tasks.append(asyncio.create_task(_outcome(call, leg, is_last=leg is legs[-1])))
                if leg is not legs[-1]:
                    start_next_at = budget.clock() + _head_start(call, leg, legs[len(tasks)])
            elif None not in outcomes:
                raise _most_telling(failures, budget.spent)
            wait = start_next_at - budget.clock() if has_more and len(tasks) < len(legs) else None
            running = [task for task in tasks if not task.done()]
            await asyncio.wait(running, timeout=wait, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for number, task in enumerate(tasks):
            if number != winner:
                task.add_done_callback(_close_reply)
                task.cancel(OVERTAKEN if winner is not None and number < winner else None)
        if losers := [task for task in tasks if not task.done()]:
            await asyncio.wait(losers)


def _head_start(call: Call, leg: Leg, following: Leg) -> float:
    remaining = call.budget.remaining
    if remaining == math.inf:
        return min(leg.timeout, DEFAULT_TIMEOUT_SECONDS / 2)
    if leg.target.balancer.is_suspect:
        # This attempt is only a breaker's probe, so it must leave the next target all the time that one usually needs.
        usual = following.target.latency or remaining
        return max(0.0, min(remaining / 2, remaining - 1.5 * usual))
    return min(leg.timeout, remaining / 2)


async def _outcome(call: Call, leg: Leg, is_last: bool) -> Result | Failure:
    try:
        return await pursue(call, leg, is_last)
    except Failure as failure:
        return failure


def _close_reply(task: asyncio.Task[Result | Failure]) -> None:
    if not task.cancelled() and not task.exception() and (reply := task.result().reply):
        reply.close()


def _most_telling(failures: list[Failure], out_of_time: bool) -> Failure:
    """The last real answer; else the timeout that used up the budget; else the last failure."""
    return max(reversed(failures), key=lambda each: (each.reply is not None, out_of_time and each.code == "timeout"))
