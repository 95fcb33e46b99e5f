"""Keeps the answers of reads, joins identical reads in flight, and stands in for targets that fail."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from cachetools import TLRUCache

from reach_proxy.call import Call, Failure, Result
from reach_proxy.config.routes import Cache as CacheSettings
from reach_proxy.policy.outcomes import pack, unpack
from reach_proxy.routing.route import Route
from reach_proxy.values import digest, raw_bytes

_ENTRY_OVERHEAD = 400
_VARY_WITH_EVERY_CALL = ("x-ar-", "traceparent", "tracestate", "baggage", "x-request-id", "x-b3-", "x-stainless-retry")


class _Entry(NamedTuple):
    packed: bytes
    stored_at: float
    expires_at: float


class Cache:
    def __init__(self, max_bytes: int) -> None:
        self._entries: TLRUCache[str, _Entry] = TLRUCache(
            max_bytes,
            ttu=lambda _, entry, __: entry.expires_at,
            timer=lambda: asyncio.get_running_loop().time(),
            getsizeof=lambda entry: len(entry.packed) + _ENTRY_OVERHEAD,
        )
        self._in_flight: dict[str, asyncio.Future[bytes | None]] = {}

    @property
    def size(self) -> int:
        return int(self._entries.currsize)

    async def through(self, call: Call, route: Route, deliver: Callable[[Call], Awaitable[Result]]) -> Result:
        settings = route.settings.cache
        if settings is None or call.effect != "read" or (call.request and call.request.after_upgrade):
            return await deliver(call)
        key, now = _key(call, route), call.budget.clock
        entry = self._entries.get(key)
        if entry and now() - entry.stored_at < settings.ttl_ms / 1000:
            call.note("cache", "hit")
            return _served(entry, "cache", now())
        try:
            return await self._joined(call, key) or await self._lead(call, key, settings, deliver)
        except Failure as failure:
            if not failure.transient or (entry := self._entries.get(key)) is None:
                raise
            call.note("cache", f"the last good answer stands in after {failure.code}")
            return _served(entry, "stale", now())

    async def _joined(self, call: Call, key: str) -> Result | None:
        """None when no identical call is running, or when it ended in a way that says nothing about this one."""
        while leader := self._in_flight.get(key):
            call.note("cache", "joined an identical call")
            try:
                async with call.budget.timeout():
                    packed = await asyncio.shield(leader)
            except TimeoutError:
                raise call.budget.exceeded("waiting for an identical call") from None
            if packed == b"":
                return None
            if packed:
                result = unpack(packed, "cache")
                if failure := result.error:
                    failure.target, failure.reply = result.target, result.reply
                    raise failure
                return result
        return None

    async def _lead(
        self, call: Call, key: str, settings: CacheSettings, deliver: Callable[[Call], Awaitable[Result]]
    ) -> Result:
        """Those who joined get the packed outcome; b"" if it cannot be shared; None if one of them should take over."""
        outcome: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()
        self._in_flight.setdefault(key, outcome)
        call.keeps_reply, packed = True, None
        call.note("cache", "miss")
        try:
            result = await deliver(call)
            is_personal = result.reply and (result.reply.stream or "Set-Cookie" in result.reply.headers)
            packed = b"" if is_personal else pack(result)
        except Failure as failure:
            packed = None if failure.code == "timeout" else pack(Result.of(failure))
            raise
        finally:
            if self._in_flight.get(key) is outcome:
                del self._in_flight[key]
            outcome.set_result(packed)
        reply, now = result.reply, call.budget.clock()
        is_good = reply is None or 200 <= reply.status < 300
        if packed and is_good and len(packed) + _ENTRY_OVERHEAD <= self._entries.maxsize:
            self._entries[key] = _Entry(packed, now, now + (settings.ttl_ms + settings.stale_ms) / 1000)
        return result


def _served(entry: _Entry, source: str, now: float) -> Result:
    result = unpack(entry.packed, source)
    result.meta["age_ms"] = round((now - entry.stored_at) * 1000)
    return result


def _key(call: Call, route: Route) -> str:
    caller = route.version, [leg.target.serial for leg in call.plan.legs], call.agent and call.agent.name, call.user
    request = call.request
    if request is None or not call.plan.forwards:
        headers = call.origin.headers if call.origin else {}
        return digest(caller, call.params, raw_bytes(headers.get("Authorization", "")))
    # Any header that is passed on may be a credential, or may change the answer.
    sent = [(name.lower(), raw_bytes(value)) for name, value in request.headers.items()]
    sent = sorted(header for header in sent if not header[0].startswith(_VARY_WITH_EVERY_CALL))
    return digest(caller, request.method, raw_bytes(request.target), sent, request.body)
