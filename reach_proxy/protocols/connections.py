"""Kept connections for the protocols that do not travel over HTTP. Each closes after a while without use."""

from __future__ import annotations

import asyncio
import logging
from abc import ABC, abstractmethod
from base64 import b64decode
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

from reach_proxy.background import Background
from reach_proxy.call import Attempt, Failure
from reach_proxy.protocols.base import Ticket

IDLE_SECONDS = 60
CLOSING_SECONDS = 3

_log = logging.getLogger(__name__)


class Connection(ABC):
    @property
    @abstractmethod
    def is_open(self) -> bool: ...

    @abstractmethod
    async def close(self) -> None:
        """Also stops whatever was left running on it. Cancelled after `CLOSING_SECONDS`."""


ConnectionT = TypeVar("ConnectionT", bound=Connection)
ResultT = TypeVar("ResultT")


def hung_up(target: str) -> Failure:
    return Failure("upstream_failed", f"{target} hung up without an answer. Try again later.")


def name_and_password(ticket: Ticket) -> tuple[str, str] | None:
    """The `auth.basic` that applies to this call, for a protocol that logs in once for each connection."""
    scheme, _, token = ticket.headers.get("Authorization", "").partition(" ")
    if scheme != "Basic":
        return None
    name, _, password = b64decode(token).decode().partition(":")
    return name, password


class _Keeper(Generic[ConnectionT]):
    def __init__(self) -> None:
        self._closing = Background()

    def discard(self, connection: ConnectionT) -> None:
        """Closes it in the background, so that no call waits for that."""
        self._closing.start(self._close(connection))

    @staticmethod
    async def _close(connection: ConnectionT) -> None:
        try:
            await asyncio.wait_for(connection.close(), CLOSING_SECONDS)
        except Exception as error:
            _log.debug("a connection did not close cleanly: %s", type(error).__name__)


class Pool(_Keeper[ConnectionT]):
    """Connections that serve one call at a time. A key stands for an endpoint and its credentials."""

    def __init__(self) -> None:
        super().__init__()
        self._idle: dict[Hashable, dict[ConnectionT, asyncio.TimerHandle]] = {}

    def take(self, key: Hashable) -> ConnectionT | None:
        while idle := self._idle.get(key):
            connection = next(reversed(idle))
            self._remove(key, connection)
            if connection.is_open:
                return connection
            self.discard(connection)
        return None

    def give_back(self, key: Hashable, connection: ConnectionT) -> None:
        timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._expire, key, connection)
        self._idle.setdefault(key, {})[connection] = timer

    def drop_idle(self, key: Hashable) -> None:
        for connection in list(self._idle.get(key, ())):
            self._expire(key, connection)

    def _remove(self, key: Hashable, connection: ConnectionT) -> None:
        self._idle[key].pop(connection).cancel()
        if not self._idle[key]:
            del self._idle[key]

    def _expire(self, key: Hashable, connection: ConnectionT) -> None:
        self._remove(key, connection)
        self.discard(connection)

    async def close(self) -> None:
        for key in list(self._idle):
            self.drop_idle(key)
        await self._closing.finish()


class _Line(Generic[ConnectionT]):
    """A shared connection, from the moment that its first caller asks for it."""

    def __init__(self, opening: asyncio.Task[ConnectionT]) -> None:
        self.opening = opening
        self.users = 0
        self.expiry: asyncio.TimerHandle | None = None

    @property
    def connection(self) -> ConnectionT | None:
        task = self.opening
        return task.result() if task.done() and not task.cancelled() and not task.exception() else None

    @property
    def is_dead(self) -> bool:
        return self.opening.done() and not (self.connection and self.connection.is_open)


class Shared(_Keeper[ConnectionT]):
    """One connection for each key, which serves any number of calls at once."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: dict[Hashable, _Line[ConnectionT]] = {}

    @asynccontextmanager
    async def use(
        self, key: Hashable, attempt: Attempt, connect: Callable[[], Coroutine[Any, Any, ConnectionT]]
    ) -> AsyncIterator[ConnectionT]:
        """`connect` raises `OSError`. It goes on for as long as any caller waits for it."""
        line = self._lines.get(key)
        if line is None or line.is_dead:
            if line and not line.users:
                self._retire(key, line)
            line = self._lines[key] = _Line(asyncio.create_task(connect()))
        line.users += 1
        if line.expiry:
            line.expiry.cancel()
        try:
            with attempt.connecting():
                connection = line.connection or await asyncio.shield(line.opening)
            yield connection
        finally:
            line.users -= 1
            if not line.users and (line.is_dead or not line.opening.done()):
                self._retire(key, line)
            elif not line.users:
                line.expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._retire, key, line)

    def _retire(self, key: Hashable, line: _Line[ConnectionT]) -> None:
        if self._lines.get(key) is line:
            del self._lines[key]
        if line.expiry:
            line.expiry.cancel()
        line.opening.cancel()
        if connection := line.connection:
            self.discard(connection)

    async def close(self) -> None:
        for key, line in list(self._lines.items()):
            self._retire(key, line)
        await self._closing.finish()


class Awaited(Generic[ResultT]):
    """The calls that wait for a reply on one shared connection, by the id that the reply will carry."""

    def __init__(self) -> None:
        self._replies: dict[str, asyncio.Future[ResultT | Failure]] = {}

    async def reply(self, id_: str, send: Callable[[], Awaitable[None]]) -> ResultT:
        future = self._replies[id_] = asyncio.get_running_loop().create_future()
        try:
            await send()
            outcome: ResultT | Failure = await future
        finally:
            del self._replies[id_]
        if isinstance(outcome, Failure):
            raise outcome
        return outcome

    def settle(self, id_: str, outcome: ResultT | Failure) -> None:
        """A reply that nobody waits for is dropped."""
        future = self._replies.get(id_)
        if future and not future.done():
            future.set_result(outcome)

    def fail_all(self, failure: Callable[[], Failure]) -> None:
        for id_ in self._replies:
            self.settle(id_, failure())
