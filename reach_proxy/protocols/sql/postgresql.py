"""PostgreSQL, on asyncpg."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from zoneinfo import ZoneInfo

import asyncpg
from asyncpg.prepared_stmt import PreparedStatement
from cachetools import LRUCache

from reach_proxy.call import Attempt, Failure
from reach_proxy.config.tls import tls_context
from reach_proxy.discovery import Endpoint
from reach_proxy.protocols.base import Context
from reach_proxy.protocols.sql.driver import Account, Driver, Outdated, Query, Refused, Rows, Session
from reach_proxy.protocols.sql.postgresql_dsn import for_asyncpg
from reach_proxy.protocols.sql.postgresql_types import CODECS, Arguments, type_of
from reach_proxy.protocols.sql.settings import SqlSettings
from reach_proxy.protocols.sql.statement import Slot, with_cast
from reach_proxy.values import Json

_BATCH = 100
_KEPT_STATEMENTS = 200
_LONGEST_TIMEOUT_MS = 2**31 - 1
_TRY_LATER = ("40001", "40P01", "53", "55P03", "55006")
"""By the start of their SQLSTATE: conflicts, locks and lack of resources, after which nothing was changed."""
_BROKEN = ("40003", "57", "58", "F0", "XX")


class Postgres(Driver):
    default_port = 5432

    def __init__(self, settings: SqlSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._dsn = for_asyncpg(settings.dsn)
        self._tls = tls_context(settings.tls, context.files) if settings.tls else None
        self._arguments = Arguments(ZoneInfo(settings.timezone))

    def mark(self, number: int, slot: Slot, value: Json) -> str:
        return f"${number}"

    async def connect(self, endpoint: Endpoint, account: Account | None) -> Session:
        user, password = account or (None, None)
        where = {"host": endpoint.host, "port": endpoint.port} if endpoint.host else {}
        connection = None
        try:
            connection = await asyncpg.connect(self._dsn, user=user, password=password, ssl=self._tls, **where)
            for name, (form, encoder, decoder) in CODECS.items():
                await connection.set_type_codec(
                    name, schema="pg_catalog", format=form, encoder=encoder, decoder=decoder
                )
        except BaseException as error:
            if connection:
                connection.terminate()
            if isinstance(error, (asyncpg.PostgresError, asyncpg.InterfaceError, ValueError)):
                raise ConnectionError(str(error)) from error
            raise
        return _Session(connection, self._arguments)


class _Prepared(NamedTuple):
    statement: PreparedStatement
    types: list[str]
    columns: list[str]


class _Session(Session):
    def __init__(self, connection: asyncpg.Connection, arguments: Arguments) -> None:
        self._connection = connection
        self._arguments = arguments
        self._prepared = LRUCache[tuple[object, ...], _Prepared](_KEPT_STATEMENTS)
        self._current: _Prepared

    @property
    def is_open(self) -> bool:
        return not self._connection.is_closed()

    async def begin(self, query: Query, attempt: Attempt) -> None:
        key = query.text, *(type(value) for _, value in query.values)
        with self._translated():
            await self._start_transaction(query, attempt)
            if key not in self._prepared:
                self._prepared[key] = await self._prepare(query, attempt)
        self._current = self._prepared[key]

    async def _start_transaction(self, query: Query, attempt: Attempt) -> None:
        milliseconds = min(max(math.ceil(attempt.remaining * 1000), 1), _LONGEST_TIMEOUT_MS)
        await self._connection.execute(
            f"BEGIN{' READ ONLY' if query.is_read else ''}; SET LOCAL statement_timeout = {milliseconds};"
            " SET LOCAL intervalstyle = iso_8601"
        )

    async def _prepare(self, query: Query, attempt: Attempt) -> _Prepared:
        """Where the statement leaves a param's type open, as `concat(:name)` does, its value decides."""
        text, untried = query.text, dict(enumerate(query.values, 1))
        while True:
            try:
                statement = await self._connection.prepare(text)
                break
            except (asyncpg.IndeterminateDatatypeError, asyncpg.AmbiguousParameterError) as error:
                named = re.search(r"\$(\d+)", error.args[0])
                if not named or (number := int(named[1])) not in untried or error.detail:
                    raise
            _, value = untried.pop(number)
            text = with_cast(text, number, type_of(value))
            await self._connection.execute("ROLLBACK")
            await self._start_transaction(query, attempt)
        types = [each.name for each in statement.get_parameters()]
        return _Prepared(statement, types, [each.name for each in statement.get_attributes()])

    async def run(self, query: Query, rows: Rows) -> None:
        statement, types, columns = self._current
        values = [self._arguments.convert(*bound, kind) for bound, kind in zip(query.values, types, strict=True)]
        with self._translated():
            if columns:
                rows.columns = columns
                async for row in statement.cursor(*values, prefetch=_BATCH):
                    if not rows.add(row):
                        break
                rows.changed = None if query.is_read else len(rows.values)
            else:
                await statement.fetch(*values)
                count = (statement.get_statusmsg() or "").rpartition(" ")[2]
                rows.changed = int(count) if count.isdigit() else 0
            await self._connection.execute("ROLLBACK" if query.is_read else "COMMIT")

    async def roll_back(self) -> None:
        with self._translated():
            await self._connection.execute("ROLLBACK")

    async def close(self) -> None:
        """asyncpg asks the server to stop a statement whose task was cancelled, and waits for that here."""
        await self._connection.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (asyncpg.InvalidCachedStatementError, asyncpg.OutdatedSchemaCacheError) as error:
            raise Outdated from error
        except OSError as error:
            raise ConnectionError(str(error)) from error
        except asyncpg.PostgresError as error:
            state, words = error.sqlstate or "", str(error.args[0])
            if state.startswith(("08", "57P")) or not self.is_open:
                raise ConnectionError(words) from error
            if state == "57014" and "timeout" in words:
                raise TimeoutError from error
            if error.severity is None:
                # asyncpg's own complaint about a value, which it quotes.
                raise Failure.invalid_field("", f"do not fit the statement: {words}") from error
            verdict = "unavailable" if state.startswith(_TRY_LATER) else "rejected"
            raise Refused("upstream_failed" if state.startswith(_BROKEN) else verdict, words, state) from error
        except (asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
            if not self.is_open:
                raise ConnectionError(str(error)) from error
            raise Refused("rejected", str(error).splitlines()[0], "") from error
