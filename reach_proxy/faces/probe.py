"""A call described in JSON, as `reach probe` and the console take it."""

from __future__ import annotations

from typing import Literal
from urllib.parse import quote

from multidict import CIMultiDict
from pydantic import Field

from reach_proxy.call import Call, Failure, HttpRequest, Result
from reach_proxy.config.fields import JsonValue, Many, Milliseconds, Model
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.inbound import read_as
from reach_proxy.telemetry.trace import trace_of
from reach_proxy.values import Json, JsonObject, encode


class ProbeRequest(Model):
    intent: str | None = None
    tool: str | None = None
    text: str | None = None
    path: str | None = None
    method: str = "GET"
    headers: dict[str, str] = Field(default_factory=dict)
    params: dict[str, JsonValue] = Field(default_factory=dict)
    tags: Many[str] = ()
    agent: str | None = None
    user: str | None = None
    session_id: str | None = None
    idempotency_key: str | None = None
    timeout_ms: Milliseconds | None = None


async def probe(pipeline: Pipeline, described: Json, send: Literal["nothing", "reads", "anything"]) -> JsonObject:
    """Raises a `bad_request` `Failure` if `described` is not a `ProbeRequest`."""
    asked = read_as(ProbeRequest, described)
    if not (asked.intent or asked.tool or asked.text or asked.path):
        raise Failure("bad_request", "The request needs 'intent', 'tool', 'text' or 'path'.")
    call = Call(
        "probe",
        tool=asked.tool,
        intent=asked.intent,
        text=asked.text,
        params=asked.params,
        tags=frozenset(asked.tags),
        agent_name=asked.agent,
        user=asked.user,
        session=asked.session_id,
        idempotency_key=asked.idempotency_key,
        timeout_ms=asked.timeout_ms,
        probe=send,
    )
    if asked.path:
        headers = CIMultiDict({"Content-Type": "application/json"} if asked.params else {}, **asked.headers)
        target = quote(asked.path, safe="/?&=%:@+,;")
        call.request = HttpRequest(asked.method.upper(), target, headers, encode(asked.params) if asked.params else b"")

    async def describe_reply(_: Call, result: Result) -> None:
        if result.reply:
            result.meta["status"] = result.reply.status

    return trace_of(call, await pipeline.handle(call, describe_reply))
