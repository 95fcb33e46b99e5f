"""What is kept in the store for one agent and user. Requests go on without it while the store is down or slow."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress

from reach_proxy.call import Call
from reach_proxy.state import Store, StoreError
from reach_proxy.values import Json, decode, digest, encode

_PATIENCE_SECONDS = 1.0
_TRIES = 5


class Memory:
    def __init__(self, store: Store, kind: str, ttl: float) -> None:
        self._store, self._kind, self._ttl = store, kind, ttl

    def _key(self, call: Call, name: str | None) -> str:
        return f"{self._kind}/{digest(call.agent and call.agent.name, call.user, name)}"

    async def read(self, call: Call, name: str | None = None) -> Json:
        try:
            async with asyncio.timeout(_patience(call)):
                stored = await self._store.get(self._key(call, name))
        except (StoreError, TimeoutError):
            call.note("recall", f"the store did not give the {self._kind}")
            return None
        return decode(stored) if stored else None

    async def change(self, call: Call, changed: Callable[[Json], Json], name: str | None = None) -> bool:
        key = self._key(call, name)
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_patience(call)):
                for _ in range(_TRIES):
                    old = await self._store.get(key)
                    new = encode(changed(decode(old) if old else None))
                    if await self._store.compare_and_set(key, old, new, self._ttl):
                        return True
        call.note("recall", f"the store did not keep the {self._kind}")
        return False


def _patience(call: Call) -> float:
    return min(_PATIENCE_SECONDS, (call.timeout_ms or math.inf) / 5000)
