"""The store's interface."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from cachetools import TLRUCache

MAX_COUNTERS = 100_000


class StoreError(Exception):
    """The store cannot be used now. A command that raised this may or may not have taken effect."""


class Store(ABC):
    """Commands from one process take effect in the order in which they were started."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self._counters: TLRUCache[str, tuple[int, float]] = TLRUCache(
            MAX_COUNTERS, lambda _, entry, __: entry[1], clock
        )

    @abstractmethod
    async def get(self, key: str) -> bytes | None: ...

    @abstractmethod
    async def compare_and_set(
        self, key: str, expected: bytes | None, value: bytes | None, ttl: float | None = None
    ) -> bool:
        """Durably replaces `expected` with `value`, where None is absence. Without `ttl` seconds it never expires."""

    @abstractmethod
    async def scan(self, prefix: str) -> list[tuple[str, bytes]]: ...

    async def increment(self, key: str, ttl: float) -> tuple[int, float]:
        """Counts within a window that starts at the first count. Gives the count and the seconds left in the window.

        Never raises. This version counts in memory, which is right for one process; a shared store overrides it
        and comes back to it during an outage.
        """
        now = self.clock()
        count, ends = self._counters.get(key, (0, now + ttl))
        self._counters[key] = count + 1, ends
        return count + 1, ends - now

    @abstractmethod
    async def close(self) -> None: ...
