"""One try at one endpoint: build → send → read → judge → project, and what that shows about the endpoint."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from typing import Any

from reach_proxy.call import Attempt, Call, Failure, Result
from reach_proxy.delivery.health import Health
from reach_proxy.delivery.target import Leg
from reach_proxy.discovery import Endpoint
from reach_proxy.mapping.mask import Secrets, credentials_in
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.skimming import SKIMMED_FROM
from reach_proxy.values import LARGE, PastLimit, TooDeep, as_text, sized

OVERTAKEN = "overtaken"
"""The reason for cancelling an attempt that a later target has beaten."""

_log = logging.getLogger(__name__)


async def try_once(call: Call, leg: Leg, health: Health, attempt: Attempt) -> Result:
    budget, target = call.budget, leg.target
    began = budget.clock()
    call.attempts.append(attempt)
    is_probe = health.begin()
    healthy: bool | None = None
    try:
        try:
            if attempt.deadline == math.inf:
                result = await _converse(call, leg, attempt)
            else:
                async with asyncio.Timeout(None) as scope:
                    target.timers.watch(scope, attempt.deadline, began)
                    try:
                        result = await _converse(call, leg, attempt)
                    finally:
                        target.timers.forget(scope)
        except Failure:
            raise
        except Exception as error:
            raise _as_failure(error, call, leg, attempt) from error
    except Failure as failure:
        failure.sent, failure.target, attempt.outcome = attempt.sent, target.name, failure.code
        healthy = _shows_health(failure, call, leg, attempt, attempt.deadline - began)
        failure.drop_frames()
        raise
    except asyncio.CancelledError as cancelled:
        attempt.outcome = OVERTAKEN if cancelled.args == (OVERTAKEN,) else "cancelled"
        healthy = False if attempt.outcome == OVERTAKEN else None
        raise
    else:
        attempt.outcome, healthy, result.target = "ok", True, target.name
        return result
    finally:
        attempt.ended, now = time.perf_counter(), budget.clock()
        hung_on = call.route.id if call.route and attempt.outcome in ("timeout", OVERTAKEN) else None
        health.end(is_probe, healthy, now - began, now, hung_on)
        if healthy is not None:
            target.observe(healthy, now - began, now)


async def _converse(call: Call, leg: Leg, attempt: Attempt, may_log_in_again: bool = True) -> Result:
    exchange, credentials = leg.exchange, leg.target.credentials_for(call)
    ticket = credentials.ready(call.budget.clock()) or await credentials.obtain(attempt)
    secrets = ticket.secrets | leg.secrets if leg.secrets.texts else ticket.secrets
    params = {**call.params, **ticket.params} if ticket.params else call.params
    if call.size > LARGE and not exchange.forwards:
        message = await asyncio.to_thread(exchange.build, params, call, ticket)
    else:
        message = exchange.build(params, call, ticket)
    if call.probe:
        attempt.shown_request = _without_secrets(exchange.show(message, attempt.endpoint), call, secrets)
    attempt.sent = True
    try:
        raw = await exchange.send(message, attempt)
    except Failure as failure:
        secrets.scrub_failure(failure)
        raise
    size = exchange.size(raw)
    if size >= SKIMMED_FROM and _may_skim(call, leg) and (result := await sized(size, _skim, leg, raw, secrets)):
        return result
    is_large = size > LARGE
    answer = await asyncio.to_thread(_read, leg, raw) if is_large else _read(leg, raw)
    if call.probe:
        attempt.shown_reply = _shown_reply(call, leg, raw, answer, secrets)
    is_repeatable = call.request is None or call.request.stream is None
    if credentials.has_expired(ticket, answer) and may_log_in_again and is_repeatable:
        if answer.reply:
            answer.reply.close()
        attempt.sent = False
        call.note("login", f"the session with {attempt.target} had expired")
        return await _converse(call, leg, attempt, may_log_in_again=False)
    if is_large:
        return await asyncio.to_thread(leg.shaper.shape, answer, call.params, secrets)
    return leg.shaper.shape(answer, call.params, secrets)


def _may_skim(call: Call, leg: Leg) -> bool:
    """A result that is to be stored is read whole, so that it is sure to be readable later."""
    is_only_handed_on = call.only_encodes and call.effect == "read" and not call.keeps_reply
    return is_only_handed_on and leg.may_skim and leg.shaper.skimmer is not None


def _skim(leg: Leg, raw: Any, secrets: Secrets) -> Result | None:
    utf8, skimmer = leg.exchange.plain_json(raw), leg.shaper.skimmer
    return skimmer(utf8, secrets) if utf8 and skimmer else None


def _read(leg: Leg, raw: Any) -> Answer:
    try:
        return leg.exchange.read(raw)
    except PastLimit as error:
        raise Failure("too_large", f"The reply of {leg.target.name} cannot be read: {error}.") from None
    except ValueError as error:
        return Answer(
            status=getattr(raw, "status", None),
            verdict="upstream_failed",
            complaint=f"its reply cannot be read: {error}",
            opaque=True,
        )


def _as_failure(error: Exception, call: Call, leg: Leg, attempt: Attempt) -> Failure:
    if isinstance(error, RecursionError):
        return Failure("too_large", f"A message for or from {attempt.target} cannot be handled: {TooDeep()}.")
    if not isinstance(error, TimeoutError):
        _log.error("call %s failed inside the protocol of %s", call.id, attempt.target, exc_info=error)
        return Failure("internal", f"The gateway failed while it called {attempt.target}. Tell an operator.")
    if attempt.deadline >= call.budget.deadline:
        return call.budget.exceeded(f"{'waiting for' if attempt.sent else 'connecting to'} {attempt.target}")
    return Failure("timeout", f"{attempt.target} did not answer within {leg.timeout * 1000:.0f} ms. Try again later.")


def _shows_health(failure: Failure, call: Call, leg: Leg, attempt: Attempt, allowed: float) -> bool | None:
    if failure.code == "rejected":
        return True
    if not failure.transient or attempt.stale_connection or failure.code == "rate_limited":
        return None
    if failure.code == "timeout" and allowed < 0.9 * min(call.plan.budget, leg.timeout):
        # Being cut short by the caller, the queue or an earlier target is not this endpoint's fault.
        return None
    status = failure.facts.get("upstream_status")
    return failure.code == "upstream_failed" and status is not None and status < 500


def rehearse(call: Call) -> Result:
    """Builds each target's message, and sends none."""
    for leg in call.plan.legs:
        target, ticket = leg.target, leg.target.credentials_for(call).fixed
        endpoint = Endpoint(target.addresses[0] if target.addresses else target.source.stand_in)
        attempt = Attempt(call, target.name, endpoint, call.budget.deadline, outcome="not sent")
        shown = leg.exchange.show(leg.exchange.build(call.params, call, ticket), endpoint)
        attempt.shown_request = _without_secrets(shown, call, ticket.secrets | leg.secrets)
        attempt.ended = time.perf_counter()
        call.attempts.append(attempt)
    return Result(meta={"sent": False})


def _shown_reply(call: Call, leg: Leg, raw: Any, answer: Answer, secrets: Secrets) -> str:
    if call.route and call.route.mask and not answer.reply:
        # A masked value may be spelled in any way on the wire, so only the masked reading of it is safe to show.
        text = "(withheld)" if answer.opaque else as_text(call.route.mask.apply_to_reply(answer.value))
        return _without_secrets(f"{answer.status or ''} (masked)\n{text}".strip(), call, secrets)
    return _without_secrets(leg.exchange.show_reply(raw), call, secrets)


def _without_secrets(text: str, call: Call, secrets: Secrets) -> str:
    if call.route and call.route.mask:
        secrets |= call.route.mask.secrets_in(call.params)
    return (secrets | Secrets(credentials_in(call.params))).scrub_text(text)
