"""A call's trace: its stages and attempts in order, as `reach probe` and the console show them."""

from __future__ import annotations

import time
from datetime import UTC, datetime

import msgspec

from reach_proxy.call import Call, Result
from reach_proxy.telemetry.record import EVENT_FACE, Record, record_of
from reach_proxy.values import JsonObject


def timeline(record: Record) -> list[JsonObject]:
    """`at_ms` is when a stage ended or an attempt began."""
    events: list[JsonObject] = [{"stage": stage, "at_ms": at, "reason": reason} for stage, at, reason in record.steps]
    for number, tried in enumerate(record.attempts):
        place = f"{tried.target} at {tried.endpoint}" if tried.endpoint else tried.target
        never_left = "" if tried.sent or tried.outcome == "not sent" else ", never left"
        reason = f"{place}: {tried.outcome} after {tried.ms:.1f} ms{never_left}"
        facts = {"at_ms": tried.start_ms, "ms": tried.ms, "outcome": tried.outcome, "reason": reason, "number": number}
        events.append({"stage": "attempt", **facts})
    return sorted(events, key=lambda event: event["at_ms"])


def trace_of(call: Call, result: Result) -> JsonObject:
    """For a call made with `probe` set: the timeline with each attempt's messages, then the verdict and the result."""
    record = record_of(call, result)
    events = timeline(record)
    for event in events:
        if "number" in event:
            attempt = call.attempts[event.pop("number")]
            event |= {"request": attempt.shown_request, "reply": attempt.shown_reply}
    verdict = "not sent" if result.meta.get("sent") is False else record.verdict
    return {"trace": events, "verdict": verdict, "ms": record.ms, "result": result.envelope()}


def described(record: Record) -> JsonObject:
    """A record as the admin API and `reach calls` give it."""
    facts = msgspec.structs.asdict(record)
    del facts["steps"]
    facts["session_id"] = facts.pop("session")
    reasons = [reason for stage, _, reason in record.steps if stage in ("understand", "route")]
    return facts | {
        "time": datetime.fromtimestamp(record.at, UTC),
        "why": "; ".join(reasons) or None,
        "attempts": [msgspec.structs.asdict(tried) for tried in record.attempts],
        "states": _states(record),
        "trace": timeline(record),
    }


def _states(record: Record) -> list[JsonObject]:
    if record.face == EVENT_FACE:
        return []
    reached = {
        "received": 0.0,
        "routed": next((at for stage, at, _ in record.steps if stage == "route"), None),
        "invoking": next((tried.start_ms for tried in record.attempts if tried.outcome != "not sent"), None),
        "outcome": record.ms,
    }
    return [{"state": state, "at_ms": at} for state, at in reached.items() if at is not None]


def running(call: Call) -> JsonObject:
    """A call that has not ended."""
    is_held = bool(call.steps) and call.steps[-1][2].startswith("held as")
    return {
        "id": call.id,
        "at": call.received_at,
        "ms": round((time.perf_counter() - call.started) * 1000, 3),
        "face": call.face,
        "agent": call.agent and call.agent.name,
        "user": call.user,
        "session_id": call.session,
        "route": call.route and call.route.id,
        "target": call.attempts[-1].target if call.attempts else None,
        "state": "invoking" if call.attempts else "held" if is_held else "routed" if call.route else "received",
    }
