"""Hands every call's record to the sinks, in batches."""

from __future__ import annotations

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable

from reach_proxy.call import Call, Result
from reach_proxy.telemetry.record import Record, record_of

FLUSH_SECONDS = 0.1
BATCH = 128
"""Sinks take records in so many at a time, because their own forms take half the memory."""
MAX_UNSENT = 3 * BATCH
"""Waking the sinks' threads costs as much as ten calls."""

_log = logging.getLogger(__name__)


class Sink(ABC):
    @abstractmethod
    def write(self, records: list[Record]) -> None:
        """Runs on the event loop, so it must not wait for a disk or a network."""

    def send(self) -> None:  # noqa: B027
        """Sends what was written on its way."""

    async def close(self) -> None:  # noqa: B027
        """Finishes what was written."""


class Recorder:
    def __init__(self) -> None:
        self.sinks: list[Sink] = []
        self.on_open: list[Callable[[Call], None]] = []
        self.live: set[Call] = set()
        self._batch: list[Record] = []
        self._unsent = 0
        self._timer: asyncio.TimerHandle | None = None

    def opened(self, call: Call) -> None:
        self.live.add(call)
        for hook in self.on_open:
            hook(call)

    def closed(self, call: Call, result: Result) -> None:
        self.live.discard(call)
        self.add(record_of(call, result))

    def add(self, record: Record) -> None:
        if not self._unsent:
            self._timer = asyncio.get_running_loop().call_later(FLUSH_SECONDS, self.flush)
        self._batch.append(record)
        self._unsent += 1
        if self._unsent == MAX_UNSENT:
            self.flush()
        elif len(self._batch) == BATCH:
            self._write_batch()

    def flush(self) -> None:
        """Call this before reading from a sink, so that it knows of every call that has been answered."""
        self._unsent = 0
        if self._timer:
            self._timer.cancel()
        self._write_batch()
        for sink in self.sinks:
            sink.send()

    def _write_batch(self) -> None:
        batch, self._batch = self._batch, []
        for sink in self.sinks if batch else ():
            try:
                sink.write(batch)
            except Exception:
                _log.exception("%d records did not reach the %s", len(batch), type(sink).__name__)

    async def close(self) -> None:
        self.flush()
        for sink in self.sinks:
            await sink.close()
