"""The sink that puts records on disk. What the disk refuses waits in memory; what is lost is counted and said."""

from __future__ import annotations

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from reach_proxy.config.settings import Settings
from reach_proxy.state import StoreError
from reach_proxy.telemetry.audit import file
from reach_proxy.telemetry.record import Record, event_record
from reach_proxy.telemetry.recorder import Sink

MAX_BACKLOG_BYTES = 16 * 1024 * 1024
RETRY_SECONDS = 1.0
UPKEEP_SECONDS = 60.0

_DISK_ERRORS = (OSError, sqlite3.Error, StoreError)

_log = logging.getLogger(__name__)


class Trail(Sink):
    """Nothing is touched until the first record. `settings` gives those in force, which a reload may replace."""

    def __init__(self, settings: Callable[[], Settings]) -> None:
        self.state_dir = settings().state_dir
        self.lost = 0
        """Records that will never reach the file."""
        self.problem: str | None = None
        """Why the file cannot be written now."""
        self._settings = settings
        self._thread = ThreadPoolExecutor(1, "reach-audit")
        # Python 3.12.0 to 3.12.2 start no thread once a program ends, when a short one's first record comes.
        self._thread.submit(lambda: None)
        self._database: sqlite3.Connection | None = None
        self._backlog: list[file.Batch] = []
        self._backlog_bytes = self._lost_on_record = self._bytes_since_upkeep = 0
        self._upkeep_at = 0.0
        self._turn = asyncio.Lock()
        self._wanted = asyncio.Event()
        self._writer: asyncio.Task[None] | None = None
        self._is_closed = False

    def write(self, records: list[Record]) -> None:
        if self._is_closed:
            _log.error("%d records came after the audit trail had closed, and are lost", len(records))
            return
        if self._backlog_bytes > MAX_BACKLOG_BYTES:
            if self.lost == self._lost_on_record:
                _log.error("the audit trail is losing records: %s", self.problem or "the disk cannot keep up")
            self.lost += len(records)
            return
        for start in range(0, len(records), file.ROWS_AT_ONCE):
            self._queue(records[start : start + file.ROWS_AT_ONCE])
        self._writer = self._writer or asyncio.create_task(self._keep_writing())

    def send(self) -> None:
        if self._backlog and self.problem is None:
            self._wanted.set()

    def add_event(self, record: Record) -> None:
        """For what is not a call, and so stays out of the metrics."""
        _log.info("%s", record.message)
        self.write([record])
        self.send()

    def _queue(self, records: list[Record]) -> None:
        self._backlog.append(batch := file.Batch(records))
        self._backlog_bytes += len(batch.lines)

    async def _keep_writing(self) -> None:
        loop = asyncio.get_running_loop()
        while not self._is_closed:
            until_upkeep = max(self._upkeep_at - loop.time(), RETRY_SECONDS)
            timer = loop.call_later(RETRY_SECONDS if self.problem else until_upkeep, self._wanted.set)
            await self._wanted.wait()
            timer.cancel()
            self._wanted.clear()
            await self._catch_up()

    async def flush(self) -> None:
        """Returns when all that was written is in the file, or the disk has refused it."""
        # A reader that gave up halfway must not leave written records in the backlog, to be written twice.
        await asyncio.shield(self._catch_up())

    async def _catch_up(self) -> None:
        async with self._turn:
            if self._writer is None:
                return
            if await self._write_backlog() and (lost := self.lost - self._lost_on_record):
                self._lost_on_record = self.lost
                message = f"{lost} records were lost while the audit trail could not be written"
                _log.error("%s", message)
                self._queue([event_record("lost", message)])
                await self._write_backlog()
            now = asyncio.get_running_loop().time()
            if now >= self._upkeep_at or self._bytes_since_upkeep > self._settings().audit.max_bytes / 50:
                self._upkeep_at, self._bytes_since_upkeep = now + UPKEEP_SECONDS, 0
                await self._with_file(self._upkeep)

    async def _write_backlog(self) -> bool:
        if not (batches := self._backlog[:]):
            return True
        if not await self._with_file(lambda database: file.append(database, batches)):
            return False
        size = sum(len(batch.lines) for batch in batches)
        del self._backlog[: len(batches)]
        self._backlog_bytes -= size
        self._bytes_since_upkeep += size
        if self.problem:
            self.problem = None
            _log.info("the audit trail can be written again")
        return True

    def _upkeep(self, database: sqlite3.Connection) -> None:
        settings = self._settings().audit
        file.drop_expired(database, settings, time.time())
        file.keep_within(database, settings.max_bytes)

    async def _with_file(self, use: Callable[[sqlite3.Connection], None]) -> bool:
        def work() -> None:
            try:
                self._database = self._database or file.open_file(self.state_dir)
                use(self._database)
            except _DISK_ERRORS:
                self._close_file()
                raise

        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except _DISK_ERRORS as error:
            if self.problem is None:
                _log.error("the audit trail in %s cannot be written: %s; records wait in memory", self.state_dir, error)
            self.problem = str(error)
            return False
        return True

    def _close_file(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    async def close(self) -> None:
        self._is_closed = True
        if writer := self._writer:
            self._wanted.set()
            await writer
            await self.flush()
            self._writer = None
            await asyncio.get_running_loop().run_in_executor(self._thread, self._close_file)
        self._thread.shutdown(wait=False)
        if unwritten := sum(batch.count for batch in self._backlog) + self.lost - self._lost_on_record:
            _log.error("%d records never reached the audit trail: %s", unwritten, self.problem)
