"""JSON-RPC as MCP uses it, in both generations: with a handshake, and stateless since 2026-07-28."""

from __future__ import annotations

import re
from dataclasses import dataclass

from reach_proxy.call import Failure
from reach_proxy.mapping.inbound import parse_json
from reach_proxy.values import Json, JsonObject, decode, shorten, sized

STATELESS = "2026-07-28"
WITH_HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
"""The last two differ in nothing that a tools-only server uses, except batches."""
VERSIONS = (STATELESS, *WITH_HANDSHAKE[:2])

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REFUSED = -32000
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022
CANCELLED = -32800

ID_MARGIN = 256
"""How many bytes at each end of an unreadable message are searched for its id."""

_ID = rb'"id"\s*:\s*(-?(?:0|[1-9][0-9]{0,30})|"[ !#-\[\]-~]*")'
_LEADING_ID = re.compile(rb'\s*\{(?:\s*"\w+"\s*:\s*"[^"]*"\s*,)*\s*' + _ID + rb"\s*,")
_TRAILING_ID = re.compile(rb",\s*" + _ID + rb"\s*\}\s*$")


class ProtocolError(Exception):
    """Answered with a JSON-RPC error, and over HTTP with `status`."""

    def __init__(self, code: int, message: str, status: int = 400, data: Json = None) -> None:
        super().__init__(message)
        self.code, self.message, self.status, self.data = code, message, status, data

    @classmethod
    def of(cls, failure: Failure, code: int = REFUSED, status: int | None = None) -> ProtocolError:
        return cls(code, failure.message, status or failure.status, failure.as_json())

    def as_failure(self) -> Failure:
        return Failure.from_json(self.data) if self.status == 413 else Failure("bad_request", self.message)


@dataclass(slots=True)
class Message:
    """A request, or with no `id` a notification. One that cannot be served has its `fault`."""

    id: int | str | None
    method: str
    params: JsonObject
    meta: JsonObject
    fault: ProtocolError | None = None

    @classmethod
    def faulty(cls, fault: ProtocolError, request_id: int | str | None = None) -> Message:
        return cls(request_id, "", {}, {}, fault)

    @classmethod
    def unreadable(cls, failure: Failure, data: bytes = b"") -> Message:
        """Without its id, a client on standard input would wait for the answer for ever."""
        found = _LEADING_ID.match(data[:ID_MARGIN]) or _TRAILING_ID.search(data[-ID_MARGIN:])
        return cls.faulty(ProtocolError.of(failure, PARSE_ERROR), decode(found[1]) if found else None)

    @property
    def is_stateless(self) -> bool:
        return self.meta.get(VERSION_KEY) == STATELESS

    def result(self, result: JsonObject) -> JsonObject:
        if self.is_stateless:
            result["resultType"] = "complete"
        return {"jsonrpc": "2.0", "id": self.id, "result": result}

    def error(self, error: ProtocolError) -> JsonObject:
        data = {} if error.data is None else {"data": error.data}
        return {"jsonrpc": "2.0", "id": self.id, "error": {"code": error.code, "message": error.message, **data}}


async def read_message(data: bytes, content_type: str = "") -> Message:
    try:
        return _message_in(await sized(len(data), parse_json, data, content_type))
    except Failure as failure:
        return Message.unreadable(failure, data)


def _message_in(value: Json) -> Message:
    if not isinstance(value, dict):
        return Message.faulty(ProtocolError(INVALID_REQUEST, "Send one JSON-RPC message at a time, as an object."))
    request_id, method = value.get("id"), value.get("method")
    if method is None and ("result" in value or "error" in value):
        # This server asks nothing, so a response is ignored like an unknown notification.
        return Message(None, "", {}, {})
    if "id" in value and not is_id(request_id):
        return Message.faulty(ProtocolError(INVALID_REQUEST, "A request's 'id' is text or a whole number."))
    if value.get("jsonrpc") != "2.0" or not isinstance(method, str):
        fault = ProtocolError(INVALID_REQUEST, 'A message needs "jsonrpc": "2.0" and a "method".')
        return Message.faulty(fault, request_id)
    params = object_at(value, "params")
    meta = None if params is None else object_at(params, "_meta")
    if params is None or meta is None:
        return Message.faulty(ProtocolError(INVALID_PARAMS, "'params' and its '_meta' must be objects."), request_id)
    return Message(request_id, method, params, meta)


def is_id(value: Json) -> bool:
    return type(value) in (int, str)


def object_at(holder: JsonObject, key: str) -> JsonObject | None:
    """Empty where it is absent or null, and None where it is something else."""
    value = holder.get(key)
    return value if isinstance(value, dict) else {} if value is None else None


def check_version(message: Message, announced: str | None) -> None:
    """`announced` is the version that the transport carries beside the message."""
    version = message.meta.get(VERSION_KEY, announced)
    if version in WITH_HANDSHAKE or (version is None and message.method != "server/discover"):
        return
    if isinstance(version, str) and version != STATELESS:
        data = {"supported": VERSIONS, "requested": shorten(version, 100)}
        raise ProtocolError(UNSUPPORTED_VERSION, f"This server speaks MCP {', '.join(VERSIONS)}.", data=data)
    if message.id is not None and not (message.is_stateless and isinstance(message.meta.get(CAPABILITIES_KEY), dict)):
        raise ProtocolError(INVALID_PARAMS, f"'_meta' needs {VERSION_KEY} and {CAPABILITIES_KEY}.")
