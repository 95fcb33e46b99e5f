"""Opens the SQLite files in `state_dir`, each of which carries a format version."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from reach_proxy.state.store import StoreError

_CACHE_KIB = 256
"""The system caches the files too, and shares that memory."""


def open_database(path: Path, migrations: Sequence[Sequence[str]], *pragmas: str) -> sqlite3.Connection:
    """`migrations[n]` holds the statements that take the file from version n to n + 1. Never edit a released one."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    database = sqlite3.connect(path, timeout=5, isolation_level=None, check_same_thread=False)
    try:
        for pragma in (*pragmas, "journal_mode = WAL", f"cache_size = -{_CACHE_KIB}"):
            database.execute(f"PRAGMA {pragma}")
        if _version(database) != len(migrations):
            database.execute("BEGIN IMMEDIATE")
            version = _version(database)
            if version > len(migrations):
                raise StoreError(
                    f"{path.name} has format {version}, from a newer release; this one reads {len(migrations)}"
                )
            for statements in migrations[version:]:
                for statement in statements:
                    database.execute(statement)
            database.execute(f"PRAGMA user_version = {len(migrations)}")
            database.execute("COMMIT")
    except BaseException:
        database.close()
        raise
    return database


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])
