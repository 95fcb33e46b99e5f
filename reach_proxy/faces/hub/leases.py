"""Registrations in the store. This is a stored format.

Each stands under `registered:service:NAME` or `registered:node:NAME` until its lease ends. `registered` lists them,
so that reading them every second does not scan a shared store's whole key space.
"""

from __future__ import annotations

import asyncio
from decimal import Decimal

import msgspec

from reach_proxy.call import Failure
from reach_proxy.protocols.node.wire import Offer
from reach_proxy.state import Store
from reach_proxy.values import JsonObject, encode

MAX_REGISTRATIONS = 1000

_LIST = "registered"


class Lease(msgspec.Struct, omit_defaults=True):
    since: float
    """When it was first taken. Of two that clash, the older stands."""
    service: JsonObject | None = None
    offers: list[Offer] = []


read_lease = msgspec.json.Decoder(Lease, float_hook=Decimal).decode
_read_list = msgspec.json.Decoder(dict[str, float]).decode


class Leases:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def held(self) -> dict[str, bytes]:
        names = _read_list(await self._store.get(_LIST) or b"{}")
        found = await asyncio.gather(*(self._store.get(f"{_LIST}:{name}") for name in names))
        return {name: stored for name, stored in zip(names, found, strict=True) if stored}

    async def take(self, name: str, lease: Lease, seconds: float) -> None:
        store, key = self._store, f"{_LIST}:{name}"
        await self._list(name, seconds)
        while True:
            stored = await store.get(key)
            lease.since = read_lease(stored).since if stored else store.clock()
            if await store.compare_and_set(key, stored, encode(lease), seconds):
                return

    async def end(self, name: str) -> bool:
        key, was_held = f"{_LIST}:{name}", False
        while stored := await self._store.get(key):
            was_held |= await self._store.compare_and_set(key, stored, None)
        if was_held:
            await self._list(name, 0)
        return was_held

    async def _list(self, name: str, seconds: float) -> None:
        while True:
            stored, now = await self._store.get(_LIST), self._store.clock()
            ends = _read_list(stored or b"{}") | {name: now + seconds}
            ends = {each: end for each, end in ends.items() if end > now}
            if len(ends) > MAX_REGISTRATIONS:
                raise too_many()
            if await self._store.compare_and_set(_LIST, stored, encode(ends)):
                return


def too_many() -> Failure:
    return Failure("rate_limited", f"This gateway takes up to {MAX_REGISTRATIONS} nodes and services.")
