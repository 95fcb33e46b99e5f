"""What bounds the load on one target: its slots and its retry budget."""

from __future__ import annotations

import asyncio

from reach_proxy.call import Budget, Failure

RETRY_SHARE = 0.2
FREE_RETRIES = 10
_HALF_WINDOW_SECONDS = 5


class Slots:
    def __init__(self, target: str, count: int, max_queue: int) -> None:
        self._target = target
        self._free = asyncio.Semaphore(count)
        self._max_queue = max_queue
        self.release = self._free.release
        self.queued = 0

    async def acquire(self, budget: Budget) -> None:
        if not self._free.locked():
            await self._free.acquire()
            return
        if self.queued >= self._max_queue:
            message = f"{self._target} is busy and its queue is full, so nothing was sent. Try again shortly."
            raise Failure("rate_limited", message, retry_after=1)
        self.queued += 1
        try:
            async with budget.timeout():
                await self._free.acquire()
        except TimeoutError:
            raise budget.exceeded(f"waiting in the queue for {self._target}") from None
        finally:
            self.queued -= 1


class RetryBudget:
    """Over the last five to ten seconds, retries are at most `FREE_RETRIES` plus `RETRY_SHARE` of the calls."""

    def __init__(self) -> None:
        self._period = 0
        self._earlier = self._current = 0.0

    def _turn(self, now: float) -> None:
        period = int(now // _HALF_WINDOW_SECONDS)
        if period != self._period:
            self._earlier = self._current if period == self._period + 1 else 0.0
            self._period, self._current = period, 0.0

    def deposit(self, now: float) -> None:
        self._turn(now)
        self._current += RETRY_SHARE

    def withdraw(self, now: float) -> bool:
        self._turn(now)
        if FREE_RETRIES + self._earlier + self._current < 1:
            return False
        self._current -= 1
        return True
