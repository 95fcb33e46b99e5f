"""One unary call, and what its status means."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from reach_proxy.call import Attempt, Call, Failure
from reach_proxy.discovery import Endpoint
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.template import Template
from reach_proxy.protocols.base import SHOWN_CHARACTERS, Exchange, Ticket, shown_headers
from reach_proxy.protocols.grpc import messages
from reach_proxy.protocols.grpc.channels import PRINTABLE, Channels, Metadata, as_metadata, check_metadata
from reach_proxy.protocols.grpc.settings import GrpcRequest
from reach_proxy.protocols.payloads import Payload
from reach_proxy.values import Json, JsonObject, as_text, shorten

_Status = grpc.StatusCode
_AS_HTTP = {
    _Status.INVALID_ARGUMENT: 400,
    _Status.FAILED_PRECONDITION: 400,
    _Status.OUT_OF_RANGE: 400,
    _Status.UNAUTHENTICATED: 401,
    _Status.PERMISSION_DENIED: 403,
    _Status.NOT_FOUND: 404,
    _Status.ALREADY_EXISTS: 409,
    _Status.ABORTED: 409,
    _Status.RESOURCE_EXHAUSTED: 429,
    _Status.UNIMPLEMENTED: 501,
    _Status.UNAVAILABLE: 503,
}
"""As `google.rpc.Code` maps them, so that `response.errors` and the renewal of tokens work as over HTTP."""


@dataclass(frozen=True, slots=True)
class _Request:
    content: bytes
    metadata: Metadata


@dataclass(frozen=True, slots=True)
class _Refusal:
    code: grpc.StatusCode
    words: str
    is_read: bool


class GrpcCall(Exchange[_Request, bytes | _Refusal]):
    def __init__(self, channels: Channels, request: GrpcRequest, method: Any) -> None:
        check_metadata(request.headers)
        self._channels = channels
        self._method = method
        self._path = f"/{method.containing_service.full_name}/{method.name}"
        self._headers = Template(request.headers)
        self._body = Payload(request.body, "body", frozenset(self._headers.names))
        self._takes_params = request.body is None and not self._headers.names
        self.names = self._body.names
        options = method.GetOptions()
        self.reads = options.idempotency_level == options.NO_SIDE_EFFECTS

    @cached_property
    def _classes(self) -> tuple[Any, Any]:
        return GetMessageClass(self._method.input_type), GetMessageClass(self._method.output_type)

    def input_schema(self) -> JsonObject | None:
        return messages.schema_of(self._method.input_type) if self._takes_params else None

    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> _Request:
        given = {"idempotency-key": call.idempotency_key, "traceparent": call.traceparent, **self._headers.fill(params)}
        own = {name: _printable(name, value) for name, value in given.items() if value is not None}
        body = self._body(params)
        try:
            if not isinstance(body, dict):
                raise ValueError("it is an object")
            content = messages.write(body, self._classes[0]())
        except ValueError as error:
            problem = f"do not fit {self._method.input_type.name}: {shorten(str(error), 300)}"
            raise Failure.invalid_field("", problem) from None
        return _Request(content, as_metadata(self._channels.settings.headers, own, ticket.headers))

    async def send(self, message: _Request, attempt: Attempt) -> bytes | _Refusal:
        async with self._channels.use(attempt) as connection:
            invoke = connection.channel.unary_unary(self._path)
            try:
                return bytes(await invoke(message.content, timeout=attempt.remaining, metadata=message.metadata))
            except grpc.aio.AioRpcError as error:
                code, words = error.code(), error.details() or ""
        if code is _Status.DEADLINE_EXCEEDED:
            raise TimeoutError
        # Requests are never compressed, so words about decompressing are the library's own, about the reply.
        is_over_limit = f" vs. {self._channels.reply_limit})" in words or "Decompressed message larger" in words
        if code is _Status.RESOURCE_EXHAUSTED and is_over_limit:
            raise Failure.too_large(f"The reply of {attempt.target}", self._channels.reply_limit)
        return _Refusal(code, words, attempt.call.effect == "read")

    def read(self, raw: bytes | _Refusal) -> Answer:
        if isinstance(raw, _Refusal):
            fault, complaint = {"code": raw.code.name, "message": raw.words}, f"{raw.words} ({raw.code.name})".strip()
            return Answer(fault, _AS_HTTP.get(raw.code, 500), verdict=_verdict(raw), complaint=complaint)
        try:
            return Answer(messages.read(self._classes[1].FromString(raw)), 200)
        except DecodeError as error:
            raise ValueError(f"it is no {self._method.output_type.name}") from error

    def size(self, raw: bytes | _Refusal) -> int:
        """A byte of protobuf is several times the work of a byte of JSON."""
        return 8 * len(raw) if isinstance(raw, bytes) else 0

    def show(self, message: _Request, endpoint: Endpoint) -> str:
        lines = shown_headers(message.metadata)
        content = as_text(messages.read(self._classes[0].FromString(message.content)))
        return "\n".join([f"{endpoint.label}{self._path}", *lines, "", shorten(content, SHOWN_CHARACTERS)])

    def show_reply(self, raw: bytes | _Refusal) -> str:
        try:
            return shorten(as_text(self.read(raw).value), SHOWN_CHARACTERS)
        except ValueError:
            return "(unreadable)"


def _verdict(refusal: _Refusal) -> str:
    """gRPC also gives these two after the work was done: for a broken connection, and for an oversized reply."""
    if refusal.code is _Status.UNAVAILABLE:
        return "unavailable" if refusal.is_read else "upstream_failed"
    if refusal.code is _Status.RESOURCE_EXHAUSTED:
        if "larger than max" not in refusal.words:
            return "unavailable"
        return "rejected" if "received" in refusal.words.lower() else "upstream_failed"
    return "rejected" if refusal.code in _AS_HTTP else "upstream_failed"


def _printable(name: str, value: Json) -> str:
    if not PRINTABLE.fullmatch(text := as_text(value)):
        raise Failure.invalid_field(name, "goes in gRPC metadata, so it takes only printable ASCII")
    return text
