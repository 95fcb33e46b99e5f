"""MySQL and MariaDB, on aiomysql."""

from __future__ import annotations

import asyncio
import math
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from typing import Any
from urllib.parse import unquote

import aiomysql
from pymysql.constants import CLIENT, FIELD_TYPE
from yarl import URL

from reach_proxy.call import Attempt, Failure
from reach_proxy.config.problems import Mistake
from reach_proxy.config.tls import tls_context
from reach_proxy.discovery import Endpoint
from reach_proxy.protocols.base import Context
from reach_proxy.protocols.sql.cells import JsonText
from reach_proxy.protocols.sql.driver import Account, Driver, Query, Refused, Rows, Session
from reach_proxy.protocols.sql.settings import SqlSettings
from reach_proxy.protocols.sql.statement import Role, Slot
from reach_proxy.values import Json, as_text

_DECODERS: dict[int, Callable[[Any], Any]] = {
    **{getattr(FIELD_TYPE, name): int for name in ("TINY", "SHORT", "INT24", "LONG", "LONGLONG", "YEAR")},
    **{getattr(FIELD_TYPE, name): Decimal for name in ("DECIMAL", "NEWDECIMAL", "FLOAT", "DOUBLE")},
    **dict.fromkeys((FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP), lambda text: text.replace(" ", "T")),
    FIELD_TYPE.BIT: lambda bits: int.from_bytes(bits) if isinstance(bits, bytes) else bits,
    FIELD_TYPE.JSON: JsonText,
}
_ROWS_BETWEEN_PAUSES = 500
_TIMED_OUT = (1969, 3024)
_TRY_LATER = (1040, 1203, 1205, 1213, 1226, 3572)
"""Too many connections, locks and deadlocks."""
_BROKEN = (1021, 1030, 1037, 1041, 1114, 1180, 1317)
"""Disks, memory, a failed commit, and a statement that an operator stopped."""
_DISCONNECTED = (1053, 1152, 1153, 1927, 4031)


class MySql(Driver):
    default_port = 3306

    def __init__(self, settings: SqlSettings, context: Context) -> None:
        super().__init__(settings, context)
        dsn = URL(settings.dsn, encoded=True)
        if unknown := dsn.query.keys() - {"unix_socket", "charset"}:
            raise Mistake(f"the option {min(unknown)!r} is not supported; TLS is set up under 'tls'", "dsn")
        if not (dsn.raw_host or "unix_socket" in dsn.query):
            raise Mistake("the DSN needs a host, or the option 'unix_socket'", "dsn")
        self._account = unquote(dsn.raw_user or ""), unquote(dsn.raw_password or "")
        self._options = {
            "db": unquote(dsn.raw_path[1:]) or None,
            "unix_socket": dsn.query.get("unix_socket"),
            "ssl": tls_context(settings.tls, context.files) if settings.tls else None,
            "charset": "utf8mb4",
            # Gives the statement's own strings the collation that `mark`'s literals have.
            "init_command": "SET NAMES utf8mb4",
            "conv": _DECODERS,
            "client_flag": CLIENT.FOUND_ROWS,
            "autocommit": True,
        }

    def mark(self, number: int, slot: Slot, value: Json) -> str:
        """aiomysql cannot bind. In hexadecimal no value can end its literal, whatever the server's mode."""
        if value is None:
            return "NULL"
        if slot.role is Role.COUNT:
            if not re.fullmatch(r"[0-9]{1,20}", count := as_text(value)):
                raise Failure.invalid_field(slot.name, "must be a whole number, 0 or more")
            return f" {count} "
        if isinstance(value, (int, Decimal)):
            spelled = as_text(int(value) if isinstance(value, bool) else value)
            # Compared with the number 0, nearly any text is equal; compared with '0', a number loses nothing.
            return f"'{spelled}'" if slot.role is Role.COMPARED_UNTYPED else f" {spelled} "
        return f"_utf8mb4 X'{as_text(value).encode().hex()}'"

    async def connect(self, endpoint: Endpoint, account: Account | None) -> Session:
        connect = partial(self._connect, endpoint, *(account or self._account))
        return _Session(await connect(), connect)

    async def _connect(self, endpoint: Endpoint, user: str, password: str) -> aiomysql.Connection:
        # aiomysql sends a password as Latin-1, and servers expect UTF-8.
        password = password.encode().decode("latin-1")
        connection = _Connection(host=endpoint.host, port=endpoint.port, user=user, password=password, **self._options)
        try:
            await connection._connect()
        except BaseException as error:
            connection.close()
            if isinstance(error, aiomysql.MySQLError):
                raise ConnectionError(str(error.__cause__ or error.args[-1])) from error
            raise
        return connection


class _Connection(aiomysql.Connection):  # type: ignore[misc]
    async def _request_authentication(self) -> None:
        """aiomysql would go on in the clear."""
        if self._ssl_context and not self.server_capabilities & CLIENT.SSL:
            raise ConnectionError("the server does not offer TLS")
        await super()._request_authentication()


class _Session(Session):
    def __init__(self, connection: aiomysql.Connection, connect: Callable[[], Awaitable[aiomysql.Connection]]) -> None:
        self._connection = connection
        self._connect = connect
        self._is_mariadb = "MariaDB" in connection.server_version
        self._is_running = False

    @property
    def is_open(self) -> bool:
        return not (self._connection.closed or self._connection._reader.at_eof() or self._is_running)

    async def begin(self, query: Query, attempt: Attempt) -> None:
        milliseconds = max(math.ceil(attempt.remaining * 1000), 1)
        limit = (
            f"max_statement_time={milliseconds / 1000}" if self._is_mariadb else f"max_execution_time={milliseconds}"
        )
        # The session's mode, unlike one transaction's, outlasts the commit that DDL implies.
        mode = f"SET SESSION TRANSACTION READ {'ONLY' if query.is_read else 'WRITE'}"
        with _translated():
            await self._connection.query(f"SET {limit}; {mode}; START TRANSACTION")
            await self._skip_results()

    async def run(self, query: Query, rows: Rows) -> None:
        connection, self._is_running = self._connection, True
        with _translated():
            await connection.query(query.text, unbuffered=True)
            result = connection._result
            if result.description is None:
                rows.changed, rows.last_insert_id = result.affected_rows, result.insert_id
            else:
                rows.columns = [column[0] for column in result.description]
                while (row := await result._read_rowdata_packet_unbuffered()) is not None:
                    if not rows.add(row):
                        return
                    if len(rows.values) % _ROWS_BETWEEN_PAUSES == 0:
                        # Rows that have already arrived are read without giving other calls a turn.
                        await asyncio.sleep(0)
                rows.changed = None if query.is_read else len(rows.values)
            await self._skip_results()
            await (connection.rollback() if query.is_read else connection.commit())
        self._is_running = False

    async def _skip_results(self) -> None:
        while self._connection._result.has_next:
            await self._connection.next_result()

    async def roll_back(self) -> None:
        with _translated():
            await self._connection.rollback()
        self._is_running = False

    async def close(self) -> None:
        """A server does not notice that a client left until it has something to send, so it is told."""
        if not self._is_running:
            try:
                await self._connection.ensure_closed()
            finally:
                self._connection.close()
            return
        self._connection.close()
        messenger = await self._connect()
        try:
            await messenger.query(f"KILL CONNECTION {self._connection.thread_id():d}")
            await messenger.ensure_closed()
        finally:
            messenger.close()


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except aiomysql.MySQLError as error:
        # A syntax error quotes the statement, with values that may be masked.
        code, words = error.args[0], re.sub(r"_utf8mb4 X'[0-9a-f]*'?", "?", str(error.args[-1]))
        if not isinstance(code, int) or not code or 2000 <= code < 3000 or code in _DISCONNECTED:
            raise ConnectionError(words) from error
        if code in _TIMED_OUT:
            raise TimeoutError from error
        verdict = "unavailable" if code in _TRY_LATER else "upstream_failed" if code in _BROKEN else "rejected"
        raise Refused(verdict, words, code) from error
