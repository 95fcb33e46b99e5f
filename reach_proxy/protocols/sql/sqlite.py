"""SQLite, with a thread for each connection."""

from __future__ import annotations

import asyncio
import math
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from reach_proxy.call import Attempt, Failure
from reach_proxy.discovery import Endpoint
from reach_proxy.protocols.sql.driver import Account, Driver, Query, Refused, Rows, Session
from reach_proxy.protocols.sql.settings import SQLITE_PREFIX
from reach_proxy.protocols.sql.statement import Slot
from reach_proxy.values import Json, as_text

_STEPS_BETWEEN_CHECKS = 20_000
_LARGEST_SETTING = 2**31 - 1
_TRY_LATER = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_CANTOPEN")
_BROKEN = ("SQLITE_IOERR", "SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_FULL", "SQLITE_NOMEM")


class Sqlite(Driver):
    def mark(self, number: int, slot: Slot, value: Json) -> str:
        return f"?{number}"

    async def connect(self, endpoint: Endpoint, account: Account | None) -> Session:
        path, _, options = self.settings.dsn.removeprefix(SQLITE_PREFIX).partition("?")
        session = _Session()
        try:
            # Without `mode=rw` a mistyped name would make an empty database.
            await session.open(f"file:{quote(path)}?mode=rw&{options}", self.context.limits.reply_bytes)
        except Refused as refusal:
            await session.close()
            raise OSError(str(refusal)) from refusal
        return session


class _Session(Session):
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "reach-sqlite")
        self._database: sqlite3.Connection
        self._deadline = math.inf
        self._is_open = False

    @property
    def is_open(self) -> bool:
        return self._is_open

    async def _in_thread(self, work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "")
            if name == "SQLITE_INTERRUPT":
                raise TimeoutError from error
            verdict = "unavailable" if name.startswith(_TRY_LATER) else "rejected"
            raise Refused("upstream_failed" if name.startswith(_BROKEN) else verdict, str(error), name) from error

    async def open(self, uri: str, max_bytes: int) -> None:
        def connect() -> None:
            self._database = sqlite3.connect(uri, uri=True, isolation_level=None)
            self._database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(max_bytes, _LARGEST_SETTING))
            self._database.set_progress_handler(self._is_late, _STEPS_BETWEEN_CHECKS)
            self._is_open = True

        await self._in_thread(connect)

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline

    async def begin(self, query: Query, attempt: Attempt) -> None:
        self._deadline = time.monotonic() + attempt.remaining

    async def run(self, query: Query, rows: Rows) -> None:
        try:
            await self._in_thread(self._run, query, rows)
        except Refused as refusal:
            # A write stays rejected, which tells the agent that it changed nothing.
            if refusal.code == "SQLITE_TOOBIG" and query.is_read:
                raise Failure.too_large(f"A value of {rows.target}", rows.max_bytes) from refusal
            raise

    def _run(self, query: Query, rows: Rows) -> None:
        database = self._database
        wait_ms = min(math.ceil((self._deadline - time.monotonic()) * 1000), _LARGEST_SETTING)
        database.executescript(f"PRAGMA busy_timeout={wait_ms}; PRAGMA query_only={query.is_read:d}; BEGIN")
        changes_before = database.total_changes
        with closing(database.execute(query.text, [_bindable(value) for _, value in query.values])) as cursor:
            if cursor.description is None:
                # `rowcount` is -1 for a statement that starts with WITH.
                rows.changed = cursor.rowcount if cursor.rowcount >= 0 else database.total_changes - changes_before
            else:
                rows.columns = [column[0] for column in cursor.description]
                all(map(rows.add, cursor))
                rows.changed = None if query.is_read else len(rows.values)
        if self._is_late():
            raise TimeoutError
        database.execute("ROLLBACK" if query.is_read else "COMMIT")

    async def roll_back(self) -> None:
        await self._in_thread(self._database.rollback)

    async def close(self) -> None:
        self._deadline = -math.inf
        if self._is_open:
            self._thread.submit(self._database.close)
        self._thread.shutdown(wait=False)


def _bindable(value: Json) -> Any:
    """A number that SQLite cannot hold exactly goes as text."""
    if isinstance(value, Decimal) and Decimal(repr(float(value))) == value:
        return float(value)
    return value if value is None or (isinstance(value, int) and -(2**63) <= value < 2**63) else as_text(value)
