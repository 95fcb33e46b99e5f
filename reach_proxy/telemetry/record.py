"""What is kept of a call once it has ended. It holds no secret and no masked value."""

from __future__ import annotations

import re
import time
from decimal import Decimal

import msgspec

from reach_proxy.call import Call, Result
from reach_proxy.mapping.mask import HIDDEN, Secrets, credentials_in
from reach_proxy.policy.shown import params_for_people
from reach_proxy.values import Json, JsonObject, readable, shorten

EVENT_FACE = "admin"
"""Marks the records that are not calls: decisions, alerts and gaps."""

_MAX_PARAMS_BYTES = 4096
_MAX_DROPPED = 100
_MAX_TEXT = 1000
_SPOKEN_CREDENTIAL = re.compile(
    r"((?:\b(?:pass(?:word|phrase|code)|secret|token|api[ _-]?key|pin|otp|cvv)\b(?: is\b)?"
    r"|(?:密码|口令)[是为]?)[\s:=：]*+)[!-~]+",
    re.IGNORECASE,
)
_PERSONAL = re.compile(r"\d(?:[ ().-]{0,2}\d){6,}|(?<![\w.+-])[\w.+-]++@[\w.-]+")
"""Seven digits or more, and email addresses."""

_encode_lines = msgspec.json.Encoder(decimal_format="number").encode_lines


class Tried(msgspec.Struct, array_like=True, gc=False):
    target: str
    endpoint: str
    start_ms: float
    ms: float
    outcome: str
    sent: bool


class Record(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    at: float
    """Seconds since 1970."""
    ms: float
    face: str
    agent: str | None
    route: str | None
    target: str | None
    source: str | None
    code: str
    """`ok`, or the failure's."""
    status: int
    verdict: str
    steps: list[tuple[str, float, str]]
    """Each stage, with the milliseconds from the call's start to its end and its reason."""
    attempts: list[Tried]
    dropped: list[str]
    params: Json = None
    effect: str | None = None
    user: str | None = None
    session: str | None = None
    message: str | None = None
    text: str | None = None
    traceparent: str | None = None
    cost: Decimal | None = None
    about: str | None = None
    """For a decision: the id of the approval, write or block."""
    by: str | None = None
    """For a decision: who made it."""


def record_of(call: Call, result: Result) -> Record:
    started, route, error = call.started, call.route, result.error
    now = time.perf_counter()
    record = Record(
        call.id,
        call.received_at,
        _ms(now - started),
        call.face,
        call.agent.name if call.agent else None,
        route.id if route else None,
        result.target,
        result.source,
        error.code if error else "ok",
        result.reply.status if result.reply else result.status,
        verdict_of(call, result),
        [(stage, int((at - started) * 1e6) / 1000, reason) for stage, at, reason in call.steps],
        [
            Tried(
                each.target,
                each.endpoint.label,
                _ms(each.started - started),
                _ms((each.ended or now) - each.started),
                each.outcome,
                each.sent,
            )
            for each in call.attempts
        ],
        call.dropped and [shorten(name, 200) for name in call.dropped[:_MAX_DROPPED]],
        _params(call),
        call.effect,
        call.user,
        call.session,
        traceparent=call.traceparent,
    )
    if error or call.text:
        secrets = Secrets(credentials_in(call.params))
        if route and route.mask:
            secrets |= route.mask.secrets_in(call.params)
        record.message = shorten(secrets.scrub_text(error.message), 2000) if error else None
        record.text = _words(secrets.scrub_text(call.text), call) if call.text else None
        if error and route and route.mask and isinstance(record.params, dict):
            record.params = {name: HIDDEN if _is_json_text(value) else value for name, value in record.params.items()}
    if route and route.settings.cost is not None and any(attempt.sent for attempt in call.attempts):
        record.cost = route.settings.cost
    return record


def event_record(code: str, message: str, about: JsonObject | None = None) -> Record:
    """`about` may give the `agent`, `user` and `route` that it concerns."""
    about, event = about or {}, Call(EVENT_FACE)
    agent, route = about.get("agent"), about.get("route")
    record = Record(event.id, event.received_at, 0, EVENT_FACE, agent, route, None, None, code, 0, code, [], [], [])
    return msgspec.structs.replace(record, message=message, user=about.get("user"))


def decision_record(outcome: str, about: JsonObject, by: str, reason: str | None) -> Record:
    message = f"{about['id']} was {outcome} by {by}{f': {reason}' if reason else ''}"
    return msgspec.structs.replace(event_record(outcome, message, about), about=about["id"], by=by)


def encode_records(records: list[Record]) -> bytes:
    """JSON Lines. Text that is not Unicode, which Python callers can bring, is mended in `records` too."""
    try:
        return _encode_lines(records)
    except UnicodeEncodeError:
        records[:] = msgspec.convert(_mended(msgspec.to_builtins(records, builtin_types=[Decimal])), list[Record])
        return _encode_lines(records)


def _mended(value: Json) -> Json:
    if isinstance(value, dict):
        return {_mended(name): _mended(item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_mended(item) for item in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _ms(seconds: float) -> float:
    return int(seconds * 1e6) / 1000


def _params(call: Call) -> Json:
    if call.route:
        try:
            return params_for_people(call, call.route, _MAX_PARAMS_BYTES)
        except (TypeError, ValueError, RecursionError):
            return {"_omitted": "they are not JSON"}
    # Without a route there is no telling which values must be masked.
    if call.request:
        return {"_request": shorten(f"{call.request.method} {readable(call.request.path)}", 500)}
    return {"_names": [shorten(name, 100) for name in list(call.params)[:50]]} if call.params else None


def _is_json_text(value: Json) -> bool:
    """If it is malformed, no mask can have looked inside it."""
    return isinstance(value, str) and value.lstrip().startswith(("{", "["))


def _words(text: str, call: Call) -> str:
    """No mask knows of a value that was not picked out of the text as a param, so its likely shapes are hidden."""
    text = _SPOKEN_CREDENTIAL.sub(rf"\1{HIDDEN}", text[: 2 * _MAX_TEXT])
    if call.route is None or call.route.mask:
        text = _PERSONAL.sub(HIDDEN, text)
    return shorten(text, _MAX_TEXT)


def verdict_of(call: Call, result: Result) -> str:
    """How well the call went, in a word or two."""
    if result.source not in (None, "live"):
        return {"cache": "cached", "replay": "replayed"}.get(result.source, result.source)
    if result.error:
        return "failed" if call.attempts else "refused"
    return "retried" if len(call.attempts) > 1 else "first try"
