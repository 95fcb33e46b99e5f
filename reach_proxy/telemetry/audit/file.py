"""The trail's SQLite file. This is a stored format, which later releases must open.

`calls` has one narrow row for each record. `details` holds the whole records as JSON Lines, many to a row, so that
they cost little to write and can be dropped earlier; line n of the row at `seq` belongs to the call at `seq + n`.

`seq` rises in the order of writing and is never below its call's start in microseconds, so it also serves as an
index of time. There is no other index: each would cost more for every call than a scan costs for a rare query.
"""

from __future__ import annotations

import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

from reach_proxy.config.audit import AuditSettings
from reach_proxy.state.database import open_database
from reach_proxy.telemetry.record import Record, encode_records

FILE_NAME = "audit.db"
PAGE_BYTES = 16_384
ROWS_AT_ONCE = 128
DAY_SECONDS = 86_400

_MIGRATIONS = [
    [
        # Absent text is '', because binding None takes the sqlite3 module several times as long.
        """CREATE TABLE calls (
            seq INTEGER PRIMARY KEY, at REAL, agent TEXT, cost TEXT, code TEXT, ms REAL, face TEXT, route TEXT,
            user TEXT, session TEXT, id TEXT, target TEXT, source TEXT, status INTEGER, verdict TEXT
        )""",
        "CREATE TABLE details (seq INTEGER PRIMARY KEY, records BLOB)",
    ]
]
_PRAGMAS = (
    f"page_size = {PAGE_BYTES}",
    "auto_vacuum = INCREMENTAL",
    "synchronous = NORMAL",
    "wal_autocheckpoint = 256",
    f"journal_size_limit = {256 * PAGE_BYTES}",
)
_CELLS = 14
_ROWS_IN_A_STATEMENT = 32
"""A compiled statement takes about 3 kB for each of its rows."""
_DELETED_AT_ONCE = {"calls": 1000, "details": 4}

_log = logging.getLogger(__name__)


def open_file(state_dir: Path) -> sqlite3.Connection:
    return open_database(state_dir / FILE_NAME, _MIGRATIONS, *_PRAGMAS)


def seq_at(seconds: float) -> int:
    return int(seconds * 1e6)


class Batch:
    """At most `ROWS_AT_ONCE` records as they will be written, in half the memory that they take as objects."""

    def __init__(self, records: list[Record]) -> None:
        self.lines = encode_records(records)
        self.count = len(records)
        self.latest = max([record.at for record in records])
        self.cells: list[object] = []
        for each in records:
            self.cells += (
                each.at,
                each.agent or "",
                "" if each.cost is None else str(each.cost),
                each.code,
                each.ms,
                each.face,
                each.route or "",
                each.user or "",
                each.session or "",
                each.id,
                each.target or "",
                each.source or "",
                each.status,
                each.verdict,
            )


def append(database: sqlite3.Connection, batches: Sequence[Batch]) -> None:
    """All are written, or none."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        following = database.execute("SELECT ifnull(max(seq), 0) + 1 FROM calls").fetchone()[0]
        for batch in batches:
            first = max(following, seq_at(batch.latest))
            database.execute("INSERT INTO details VALUES (?, ?)", (first, batch.lines))
            _insert_calls(database, first, batch)
            following = first + batch.count


def append_one(state_dir: Path, record: Record) -> None:
    """For a command, which does not know the gateway's retention and so must drop nothing."""
    with closing(open_file(state_dir)) as database:
        append(database, [Batch([record])])


def _insert_calls(database: sqlite3.Connection, seq: int, batch: Batch) -> None:
    """`executemany` would trade the interpreter's lock with the event loop for every row. Statements of 1, 2, 4 ...
    rows do so a few times for a batch, and are few enough to stay compiled."""
    done = 0
    while left := batch.count - done:
        count = min(1 << (left.bit_length() - 1), _ROWS_IN_A_STATEMENT)
        cells = batch.cells[done * _CELLS : (done + count) * _CELLS]
        database.execute(_insert_statement(count), [seq + done, *cells])
        done += count


@cache
def _insert_statement(count: int) -> str:
    """Only the first row is given its `seq`; for NULL, SQLite takes the next."""
    cells = ", ?" * _CELLS
    return f"INSERT INTO calls VALUES (?{cells})" + f", (NULL{cells})" * (count - 1)


def drop_expired(database: sqlite3.Connection, settings: AuditSettings, now: float) -> None:
    for table, days in (
        ("details", min(settings.detail_days, settings.summary_days)),
        ("calls", settings.summary_days),
    ):
        while _drop_oldest(database, table, seq_at(now - days * DAY_SECONDS)):
            continue


def keep_within(database: sqlite3.Connection, max_bytes: int) -> None:
    """Details give way first, until they fill only half the cap; after that the oldest summaries do."""
    if (used := _used_bytes(database)) <= max_bytes:
        return
    goal = 0.95 * max_bytes
    detail_bytes = database.execute("SELECT total(length(records)) FROM details").fetchone()[0]
    dropped = dict.fromkeys(("details", "calls"), 0)
    for table, floor in (
        ("details", max(goal, used - detail_bytes + max_bytes / 2)),
        ("calls", goal),
        ("details", goal),
    ):
        while _used_bytes(database) > floor and (count := _drop_oldest(database, table)):
            dropped[table] += count
    if (spare_pages := _pragma(database, "page_count") - max_bytes // PAGE_BYTES) > 0:
        database.executescript(f"PRAGMA incremental_vacuum({spare_pages})")
    lost = f"oldest details and {dropped['calls']} summaries" if dropped["calls"] else "oldest details"
    _log.warning("the audit trail reached audit.max_bytes (%d), so its %s went early", max_bytes, lost)


def _drop_oldest(database: sqlite3.Connection, table: str, before: int = 2**62) -> int:
    """A little at a time, so that the write-ahead log stays small."""
    oldest = f"SELECT seq FROM {table} WHERE seq < ? ORDER BY seq LIMIT {_DELETED_AT_ONCE[table]}"
    return database.execute(f"DELETE FROM {table} WHERE seq <= (SELECT max(seq) FROM ({oldest}))", (before,)).rowcount


def _used_bytes(database: sqlite3.Connection) -> int:
    return (_pragma(database, "page_count") - _pragma(database, "freelist_count")) * PAGE_BYTES


def _pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])
