"""Results as bytes, for the cache and the write record. This is a stored format."""

from __future__ import annotations

from decimal import Decimal

import msgspec
from multidict import CIMultiDict

from reach_proxy.call import Failure, Reply, Result
from reach_proxy.values import Json, JsonObject, encode, raw_bytes


class _Reply(msgspec.Struct):
    status: int
    reason: bytes
    headers: list[tuple[str, bytes]]
    body: bytes


class _Outcome(msgspec.Struct, omit_defaults=True):
    data: Json = None
    error: JsonObject | None = None
    target: str | None = None
    meta: JsonObject = {}
    reply: _Reply | None = None


_decode = msgspec.json.Decoder(_Outcome, float_hook=Decimal).decode


def pack(result: Result) -> bytes:
    outcome = _Outcome(result.data, result.error.as_json() if result.error else None, result.target, result.meta)
    if result.reply and result.reply.stream:
        outcome.meta = {**result.meta, "streamed": True}
    elif reply := result.reply:
        headers = [(str(name), raw_bytes(value)) for name, value in reply.headers.items()]
        outcome.reply = _Reply(reply.status, raw_bytes(reply.reason), headers, reply.body)
    return encode(outcome)


def unpack(packed: bytes | msgspec.Raw, source: str) -> Result:
    outcome = _decode(packed)
    error = Failure.from_json(outcome.error) if outcome.error else None
    result = Result(outcome.data, error, outcome.target, source, outcome.meta)
    if stored := outcome.reply:
        headers = CIMultiDict((name, value.decode(errors="surrogateescape")) for name, value in stored.headers)
        result.reply = Reply(stored.status, stored.reason.decode(errors="surrogateescape"), headers, stored.body)
    return result
