"""The nodes that are connected to this replica. Each connection is an endpoint, with its own breaker."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakSet

from yarl import URL

from reach_proxy.background import Background
from reach_proxy.call import Failure
from reach_proxy.discovery import Endpoint, Source
from reach_proxy.protocols.node.wire import Cancel, Hello, Outcome, Request
from reach_proxy.values import encode

if TYPE_CHECKING:
    from aiohttp import web

_numbers = itertools.count(1)


class Link:
    def __init__(self, hello: Hello, socket: web.WebSocketResponse) -> None:
        self.name = hello.name
        self.offers = {offer.id: offer for offer in hello.routes}
        self.max_bytes = hello.max_bytes
        self.endpoint = Endpoint(URL(), hello.name, next(_numbers))
        self._socket = socket
        self._waiting: dict[int, asyncio.Future[Outcome | None]] = {}
        self._cancelling = Background()

    @property
    def is_open(self) -> bool:
        return not self._socket.closed

    async def ask(self, request: Request) -> Outcome | None:
        """None if the connection ends first."""
        request.id = next(_numbers)
        outcome: asyncio.Future[Outcome | None] = asyncio.get_running_loop().create_future()
        self._waiting[request.id] = outcome
        try:
            await self._socket.send_bytes(encode(request))
            return await outcome
        except ConnectionError:
            return None
        except asyncio.CancelledError:
            self._cancelling.start(self._cancel(request.id))
            raise
        finally:
            del self._waiting[request.id]

    async def _cancel(self, request_id: int) -> None:
        with suppress(ConnectionError):
            await self._socket.send_bytes(encode(Cancel(request_id)))

    def answer(self, outcome: Outcome) -> None:
        if (waiting := self._waiting.get(outcome.id)) and not waiting.done():
            waiting.set_result(outcome)

    def ended(self) -> None:
        for waiting in self._waiting.values():
            if not waiting.done():
                waiting.set_result(None)


class Links:
    """Those that take new calls."""

    def __init__(self) -> None:
        self.by_endpoint: dict[Endpoint, Link] = {}
        self._sources: WeakSet[_Connected] = WeakSet()

    def add(self, link: Link) -> None:
        self.by_endpoint[link.endpoint] = link
        self._publish()

    def discard(self, link: Link) -> None:
        self.by_endpoint.pop(link.endpoint, None)
        self._publish()

    def source(self, target: str, suits: Callable[[Link], bool]) -> Source:
        self._sources.add(source := _Connected(target, suits))
        source.choose_from(self)
        return source

    def _publish(self) -> None:
        for source in self._sources:
            source.choose_from(self)


class _Connected(Source):
    def __init__(self, target: str, suits: Callable[[Link], bool]) -> None:
        self._target = target
        self._suits = suits

    def choose_from(self, links: Links) -> None:
        self.known = tuple(endpoint for endpoint, link in links.by_endpoint.items() if self._suits(link))

    async def look_up(self) -> tuple[Endpoint, ...]:
        raise not_connected(self._target)


def not_connected(target: str) -> Failure:
    return Failure("unavailable", f"No node that serves {target} is connected, so nothing was sent. Try again later.")
