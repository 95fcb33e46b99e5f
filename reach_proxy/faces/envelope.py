"""What the HTTP faces share: the `X-AR-*` headers in both directions, and the envelope."""

from __future__ import annotations

import math
import re
from urllib.parse import quote

from multidict import CIMultiDict

from reach_proxy.call import Call, Failure, HttpRequest, Result
from reach_proxy.faces.responder import Responder

MAX_HEADER_CHARACTERS = 1024

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_TEXT_HEADERS = {
    "X-AR-Intent": "intent",
    "X-AR-User": "user",
    "X-AR-Session": "session",
    "Idempotency-Key": "idempotency_key",
}


def call_from(request: HttpRequest, face: str) -> Call:
    call, headers = Call(face, request, only_encodes=True), request.headers
    for name, field in _TEXT_HEADERS.items():
        if value := headers.get(name):
            if len(value) > MAX_HEADER_CHARACTERS:
                call.refusal = Failure("too_large", f"{name} takes up to {MAX_HEADER_CHARACTERS} characters.")
            elif not value.isprintable():
                call.refusal = Failure("bad_request", f"{name} takes one line of UTF-8 text.")
            else:
                setattr(call, field, value)
    if "X-AR-Tags" in headers:
        call.tags = frozenset(tag.strip() for line in headers.getall("X-AR-Tags") for tag in line.split(","))
    if timeout := headers.get("X-AR-Timeout-Ms"):
        if re.fullmatch(r"0*[1-9][0-9]{0,11}", timeout):
            call.timeout_ms = int(timeout)
        else:
            call.refusal = Failure("bad_request", "X-AR-Timeout-Ms must be a whole number of milliseconds above 0.")
    if traceparent := headers.get("traceparent"):
        call.traceparent = valid_traceparent(traceparent)
    return call


def valid_traceparent(value: object) -> str | None:
    return value if isinstance(value, str) and _TRACEPARENT.fullmatch(value) else None


def add_facts(headers: CIMultiDict[str], call: Call, result: Result) -> CIMultiDict[str]:
    headers["X-AR-Call-Id"] = call.id
    if call.route:
        headers["X-AR-Route"] = call.route.id
    if result.target:
        headers["X-AR-Target"] = result.target
    if result.source:
        headers["X-AR-Source"] = result.source
    if call.dropped:
        headers["X-AR-Dropped"] = ",".join(quote(name, safe="[]") for name in call.dropped)[:4096]
    if "age_ms" in result.meta:
        headers["Age"] = str(result.meta["age_ms"] // 1000)
    if "truncated" in result.meta:
        headers["X-AR-Truncated"] = "true"
    if result.error and not result.reply:
        _add_advice(headers, result.error)
    return headers


def _add_advice(headers: CIMultiDict[str], failure: Failure) -> None:
    if not failure.retryable:
        headers["X-Should-Retry"] = "false"
    elif failure.retry_after is not None:
        headers["Retry-After"] = str(max(1, math.ceil(failure.retry_after)))
    if failure.code == "unauthenticated":
        headers["WWW-Authenticate"] = "Bearer"


async def send_envelope(responder: Responder, call: Call, result: Result) -> None:
    await responder.send_json(result.status, result.envelope(), add_facts(CIMultiDict(), call, result))


async def send_failure(responder: Responder, failure: Failure) -> None:
    """For a request that never became a call."""
    headers: CIMultiDict[str] = CIMultiDict()
    _add_advice(headers, failure)
    await responder.send_json(failure.status, Result.of(failure).envelope(), headers)


def require_method(request: HttpRequest, *methods: str) -> None:
    if request.method not in methods:
        raise Failure("bad_request", f"This path takes {' or '.join(methods)}, not {request.method}.")
