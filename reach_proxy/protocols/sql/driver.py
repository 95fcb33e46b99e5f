"""What each database's driver does, and the rows that it gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from reach_proxy.call import Attempt, Failure
from reach_proxy.discovery import Endpoint
from reach_proxy.protocols.base import Context
from reach_proxy.protocols.connections import Connection
from reach_proxy.protocols.sql.settings import SqlSettings
from reach_proxy.protocols.sql.statement import Bound, Slot
from reach_proxy.values import Json

Account = tuple[str, str]
"""A name and a password."""


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    values: list[Bound]
    is_read: bool
    account: Account | None


@dataclass(slots=True)
class Rows:
    """Takes a statement's rows as they are fetched, up to the limits."""

    target: str
    max_rows: int
    max_bytes: int
    may_stop_early: bool
    """The route shortens the list anyway, so rows past `max_rows` are no loss."""
    columns: list[str] | None = None
    """None for a statement that gives no rows."""
    values: list[Sequence[Any]] = field(default_factory=list)
    size: int = 0
    changed: int | None = None
    last_insert_id: int | None = None

    def add(self, row: Sequence[Any]) -> bool:
        """Whether more are wanted."""
        if len(self.values) == self.max_rows:
            if self.may_stop_early:
                return False
            message = f"The statement gives over {self.max_rows} rows of {self.target}. Ask for fewer."
            raise Failure("too_large", message)
        self.values.append(row)
        self.size += _weight(row)
        if self.size > self.max_bytes:
            raise Failure.too_large(f"The reply of {self.target}", self.max_bytes)
        return True


def _weight(values: Sequence[Any]) -> int:
    total = 16 * len(values)
    for value in values:
        if isinstance(value, str):
            total += len(value if value.isascii() else value.encode(errors="replace"))
        elif isinstance(value, bytes):
            total += len(value)
        elif isinstance(value, list):
            total += _weight(value)
    return total


class Refused(Exception):
    """The database's own error. `verdict` is as in an `Answer`."""

    def __init__(self, verdict: str, words: str, code: str | int) -> None:
        super().__init__(words)
        self.verdict = verdict
        self.code = code


class Outdated(Exception):
    """A prepared statement no longer fits the tables. It changed nothing, and would work on a new connection."""


class Session(Connection):
    """A connection. Its methods raise `Refused`, `Outdated`, `TimeoutError` or `ConnectionError`."""

    @abstractmethod
    async def begin(self, query: Query, attempt: Attempt) -> None:
        """Does all that can be done before the statement leaves, so that a dead connection shows in time."""

    @abstractmethod
    async def run(self, query: Query, rows: Rows) -> None:
        """Runs the statement and ends the transaction: a read is rolled back, and anything else committed."""

    @abstractmethod
    async def roll_back(self) -> None: ...


class Driver(ABC):
    default_port: ClassVar[int | None] = None

    def __init__(self, settings: SqlSettings, context: Context) -> None:
        self.settings = settings
        self.context = context

    @abstractmethod
    def mark(self, number: int, slot: Slot, value: Json) -> str:
        """How the place of a value is spelled in a statement."""

    @abstractmethod
    async def connect(self, endpoint: Endpoint, account: Account | None) -> Session:
        """Raises `OSError`. `account` replaces the one in the DSN."""
