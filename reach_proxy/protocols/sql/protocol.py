"""Runs each statement in a transaction of its own, on a kept connection."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable, Sequence
from importlib import import_module
from typing import Any
from urllib.parse import unquote

from yarl import URL

from reach_proxy.call import Attempt, Call, Failure
from reach_proxy.config.problems import Mistake, require_extra
from reach_proxy.config.routes import Response, RouteSettings
from reach_proxy.discovery import Endpoint
from reach_proxy.mapping.response import Answer
from reach_proxy.protocols.base import SHOWN_CHARACTERS, Context, Exchange, Protocol, Ticket
from reach_proxy.protocols.columns import distinct
from reach_proxy.protocols.connections import Pool, hung_up, name_and_password
from reach_proxy.protocols.sql.cells import as_json
from reach_proxy.protocols.sql.driver import Driver, Outdated, Query, Refused, Rows, Session
from reach_proxy.protocols.sql.settings import SqlRequest, SqlSettings
from reach_proxy.protocols.sql.statement import Statement
from reach_proxy.values import JsonObject, as_text, encode, shorten

_DRIVERS = {"postgresql": ("Postgres", "asyncpg"), "mysql": ("MySql", "aiomysql"), "sqlite": ("Sqlite", None)}
_SHOWN_ROWS = 20


class Sql(Protocol[SqlSettings, SqlRequest]):
    Settings = SqlSettings
    Request = SqlRequest
    auth_kinds = frozenset({"basic"})
    resolves_names = False
    """The drivers check a certificate against the name that they dial."""

    def __init__(self, name: str, settings: SqlSettings, context: Context) -> None:
        super().__init__(name, settings, context)
        if settings.address:
            raise Mistake("a database's address is part of its 'dsn'", "address")
        if settings.tls and settings.tls.server_name:
            raise Mistake("a database's certificate must name the host in its 'dsn'", "tls", "server_name")
        self._dsn = URL(settings.dsn, encoded=True)
        self.dialect = self._dsn.scheme
        class_name, library = _DRIVERS[self.dialect]
        if library:
            require_extra("sql", library, "dsn")
        self.driver: Driver = getattr(import_module(f"{__package__}.{self.dialect}"), class_name)(settings, context)
        self._pool = Pool[Session]()

    def addresses(self) -> Sequence[URL]:
        dsn = self._dsn
        if not dsn.raw_host:
            return []
        return [URL.build(scheme=dsn.scheme, host=dsn.raw_host, port=dsn.port or self.driver.default_port)]

    def secrets(self) -> Sequence[str]:
        password = self._dsn.raw_password or ""
        return password, unquote(password), self._dsn.query.get("password", "")

    def compile(self, request: SqlRequest, route: RouteSettings) -> Exchange[Any, Any]:
        return SqlCall(self, request, route)

    async def run(self, query: Query, rows: Rows, attempt: Attempt) -> Rows | Refused:
        key = attempt.endpoint.key, query.account
        session, is_reusable = self._pool.take(key), False
        was_kept = session is not None
        try:
            with attempt.connecting():
                session = session or await self._connect(attempt.endpoint, query)
                await session.begin(query, attempt)
            await session.run(query, rows)
            is_reusable = session.is_open
            return rows
        except Refused as refusal:
            is_reusable = session is not None and await _rolled_back(session)
            return refusal
        except Outdated as error:
            attempt.sent = False
            self._distrust(key, attempt)
            raise Failure(
                "unavailable", f"The tables of {self.name} changed, so nothing was done. Try again."
            ) from error
        except Failure as failure:
            if failure.code == "invalid_params":
                attempt.sent = False
                is_reusable = session is not None and await _rolled_back(session)
            elif failure.code == "unavailable" and was_kept:
                self._distrust(key, attempt)
            raise
        except ConnectionError as error:
            raise hung_up(self.name) from error
        finally:
            if session and is_reusable:
                self._pool.give_back(key, session)
            elif session:
                self._pool.discard(session)

    def _distrust(self, key: Hashable, attempt: Attempt) -> None:
        """What spoiled one kept connection has probably spoiled the others."""
        attempt.stale_connection = True
        self._pool.drop_idle(key)

    async def _connect(self, endpoint: Endpoint, query: Query) -> Session:
        async with asyncio.timeout(self.settings.connect_timeout_ms / 1000):
            return await self.driver.connect(endpoint, query.account)

    async def close(self) -> None:
        await self._pool.close()


async def _rolled_back(session: Session) -> bool:
    try:
        await session.roll_back()
    except (OSError, Refused):
        return False
    return True


class SqlCall(Exchange[Query, Rows | Refused]):
    def __init__(self, protocol: Sql, request: SqlRequest, route: RouteSettings) -> None:
        self._protocol = protocol
        self._declared = (route.params or {}).get("properties") or {}
        self._written = request.sql.strip()
        self._statement = Statement(request.sql, protocol.dialect, self._declared)
        self._max_rows = request.max_rows or protocol.settings.max_rows
        response = route.response or Response()
        shown_rows = None if response.data or response.ok else response.max_items
        self._may_stop_early = shown_rows is not None and shown_rows < self._max_rows
        self.names = frozenset(self._statement.names)
        self.path_names = self.names - self._declared.keys()

    def input_schema(self) -> JsonObject:
        names = self._statement.names
        return {"type": "object", "properties": {name: {} for name in names}, "required": names}

    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> Query:
        if missing := self.path_names - params.keys():
            raise Failure.invalid([{"field": name, "problem": "is required"} for name in sorted(missing)])
        text, values = self._statement.bind(params, self._protocol.driver.mark)
        return Query(text, values, call.effect == "read", name_and_password(ticket))

    async def send(self, message: Query, attempt: Attempt) -> Rows | Refused:
        protocol = self._protocol
        may_stop_early = self._may_stop_early and message.is_read
        rows = Rows(protocol.name, self._max_rows, protocol.context.limits.reply_bytes, may_stop_early)
        return await protocol.run(message, rows, attempt)

    def read(self, raw: Rows | Refused) -> Answer:
        if isinstance(raw, Refused):
            return Answer({"code": raw.code, "message": str(raw)}, verdict=raw.verdict, complaint=str(raw))
        if raw.columns is None:
            inserted = {"last_insert_id": raw.last_insert_id} if raw.last_insert_id else {}
            return Answer({"row_count": raw.changed, **inserted})
        names = distinct(raw.columns)
        objects = [dict(zip(names, map(as_json, row), strict=True)) for row in raw.values]
        return Answer(objects, meta={} if raw.changed is None else {"row_count": raw.changed})

    def size(self, raw: Rows | Refused) -> int:
        return raw.size if isinstance(raw, Rows) else 0

    def show(self, message: Query, endpoint: Endpoint) -> str:
        """Not the text that is sent, which for MySQL spells values in a way that would escape their masking."""
        where = f"{self._protocol.dialect} {endpoint.label}".strip()
        mode = "read only" if message.is_read else "read and write"
        values = [f":{slot.name} = {encode(value).decode()}" for slot, value in message.values]
        return shorten("\n".join([f"{where}, {mode}", self._written, *values]), SHOWN_CHARACTERS)

    def show_reply(self, raw: Rows | Refused) -> str:
        value = self.read(raw).value
        if not isinstance(value, list):
            return as_text(value)
        return shorten("\n".join([f"{len(value)} rows", *map(as_text, value[:_SHOWN_ROWS])]), SHOWN_CHARACTERS)
