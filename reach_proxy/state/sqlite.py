"""The store on SQLite. Commands that arrive while the disk is busy share the next transaction and its flush."""

from __future__ import annotations

import asyncio
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from reach_proxy.state.database import open_database
from reach_proxy.state.store import Store, StoreError

MAX_BYTES = 4 * 1024**3
MAX_WAITING = 20_000

_MIGRATIONS = [
    [
        "CREATE TABLE entries (key TEXT PRIMARY KEY, value BLOB NOT NULL, expires REAL)",
        "CREATE INDEX entries_by_expiry ON entries (expires) WHERE expires IS NOT NULL",
    ]
]
_PRAGMAS = ("synchronous = FULL", f"max_page_count = {MAX_BYTES // 4096}", "journal_size_limit = 67108864")
_BATCH = 250
_SWEEP = "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries WHERE expires <= ? LIMIT 5000)"
_LIVE = "(expires IS NULL OR expires > ?)"


@dataclass(slots=True)
class _Command:
    name: str
    key: str
    done: asyncio.Future[Any]
    expected: bytes | None = None
    value: bytes | None = None
    ttl: float | None = None


class SqliteStore(Store):
    def __init__(self, folder: Path, clock: Callable[[], float] = time.time) -> None:
        super().__init__(clock)
        self._path = folder / "state.db"
        self._database: sqlite3.Connection | None = None
        self._thread = ThreadPoolExecutor(1, "reach-state")
        self._waiting: list[_Command] = []
        self._worker: asyncio.Task[None] | None = None
        self._swept = 0.0

    async def get(self, key: str) -> bytes | None:
        value: bytes | None = await self._submit("get", key)
        return value

    async def compare_and_set(
        self, key: str, expected: bytes | None, value: bytes | None, ttl: float | None = None
    ) -> bool:
        return bool(await self._submit("set", key, expected, value, ttl))

    async def scan(self, prefix: str) -> list[tuple[str, bytes]]:
        return list(await self._submit("scan", prefix))

    def _submit(self, name: str, key: str, *arguments: Any) -> asyncio.Future[Any]:
        if len(self._waiting) >= MAX_WAITING:
            raise StoreError("the disk is not keeping up")
        command = _Command(name, key, asyncio.get_running_loop().create_future(), *arguments)
        self._waiting.append(command)
        if self._worker is None:
            self._worker = asyncio.create_task(self._work())
        return command.done

    async def _work(self) -> None:
        try:
            while batch := self._waiting[:_BATCH]:
                del self._waiting[:_BATCH]
                try:
                    results = await asyncio.get_running_loop().run_in_executor(self._thread, self._run, batch)
                except (sqlite3.Error, OSError, StoreError, OverflowError) as error:
                    for command in batch:
                        if not command.done.done():
                            command.done.set_exception(StoreError(getattr(error, "strerror", None) or str(error)))
                    continue
                for command, result in zip(batch, results, strict=True):
                    if not command.done.done():
                        command.done.set_result(result)
        finally:
            self._worker = None

    def _run(self, batch: list[_Command]) -> list[Any]:
        if self._database is None:
            self._database = open_database(self._path, _MIGRATIONS, *_PRAGMAS)
        try:
            return self._transact(self._database, batch, self.clock())
        except BaseException:
            self._close_database()
            raise

    def _transact(self, database: sqlite3.Connection, batch: list[_Command], now: float) -> list[Any]:
        """A few statements for the whole batch: each one hands the interpreter's lock to the event loop and back."""
        writes = any(command.name == "set" for command in batch)
        if writes:
            database.execute("BEGIN IMMEDIATE")
        keys = [command.key for command in batch]
        select = f"SELECT key, value FROM entries WHERE key IN ({','.join('?' * len(keys))}) AND {_LIVE}"
        values = dict(database.execute(select, [*keys, now]))
        changes: dict[str, tuple[bytes | None, float | None]] = {}
        results: list[Any] = []
        for command in batch:
            found = values.get(command.key)
            results.append(found == command.expected if command.name == "set" else found)
            if command.name == "set" and found == command.expected:
                values[command.key] = command.value
                changes[command.key] = command.value, None if command.ttl is None else now + command.ttl
        if writes:
            self._commit(database, changes, now)
        for number, command in enumerate(batch):
            if command.name == "scan":
                scan = f"SELECT key, value FROM entries WHERE key >= ? AND key < ? AND {_LIVE} ORDER BY key"
                results[number] = database.execute(scan, (command.key, command.key + "\U0010ffff", now)).fetchall()
        return results

    def _commit(
        self, database: sqlite3.Connection, changes: dict[str, tuple[bytes | None, float | None]], now: float
    ) -> None:
        if now - self._swept > 1:
            self._swept = now
            database.execute(_SWEEP, (now,))
        if gone := [key for key, (value, _) in changes.items() if value is None]:
            database.execute(f"DELETE FROM entries WHERE key IN ({','.join('?' * len(gone))})", gone)
        if rows := [(key, value, expires) for key, (value, expires) in changes.items() if value is not None]:
            database.execute(f"REPLACE INTO entries VALUES {','.join(['(?,?,?)'] * len(rows))}", list(chain(*rows)))
        database.execute("COMMIT")

    def _close_database(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    async def close(self) -> None:
        if self._worker:
            await self._worker
        self._close_database()
        self._thread.shutdown()
