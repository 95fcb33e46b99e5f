"""A call's trace: its stages and attempts in order, as `reach probe` and the console show them."""

from __future__ import annotations

from reach_proxy.call import Call, Result
from reach_proxy.telemetry.record import Record, record_of
from reach_proxy.values import JsonObject


def timeline(record: Record) -> list[JsonObject]:
    """`at_ms` is when a stage ended or an attempt began."""
    events: list[JsonObject] = [{"stage": stage, "at_ms": at, "reason": reason} for stage, at, reason in record.steps]
    for number, tried in enumerate(record.attempts):
        place = f"{tried.target} at {tried.endpoint}" if tried.endpoint else tried.target
        never_left = "" if tried.sent or tried.outcome == "not sent" else ", never left"
        reason = f"{place}: {tried.outcome} after {tried.ms:.1f} ms{never_left}"
        events.append({"stage": "attempt", "at_ms": tried.start_ms, "ms": tried.ms, "reason": reason, "number": number})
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
