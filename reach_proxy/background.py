"""Work that goes on beside whatever started it."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Background:
    """Holds its tasks until they end, because the event loop does not."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def finish(self, grace: float | None = None) -> None:
        """Returns when all have ended. Those that take more than `grace` seconds are cancelled."""
        if self._tasks and (unfinished := (await asyncio.wait(self._tasks, timeout=grace))[1]):
            for task in unfinished:
                task.cancel()
            await asyncio.wait(unfinished)
