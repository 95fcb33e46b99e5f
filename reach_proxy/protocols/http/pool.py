"""Connections to one target's endpoints."""

from __future__ import annotations

import asyncio
import ssl
from collections import deque
from collections.abc import Callable, Sequence

from aiohttp import ClientError
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict
from yarl import URL

from reach_proxy.discovery import Endpoint
from reach_proxy.protocols.fixed_auth import basic_pair
from reach_proxy.protocols.http.wire import ResumesOnlyIfPaused, head, write_message

IDLE_SECONDS = 15
MAX_IDLE_PER_ENDPOINT = 1024


class Connection(ResumesOnlyIfPaused, ResponseHandler):
    idle_since = 0.0
    """Zero until the connection has served a request."""
    expects_body: bool | None = None
    """How the parser is set up; None before the first request."""
    has_unsent = False

    def send_soon(self, start: bytes, body: bytes) -> None:
        """At the loop's next turn. Calls that are ready together then write together, which costs less."""
        self.has_unsent = True
        self._loop.call_soon(self._send, start, body)

    def _send(self, start: bytes, body: bytes) -> None:
        if self.transport and not self.transport.is_closing():
            self.has_unsent = False
            write_message(self.transport, start, body)


class Pool:
    def __init__(
        self, tls: Callable[[], ssl.SSLContext], server_name: str | None, proxy: URL | None, connect_timeout: float
    ) -> None:
        self._tls = tls
        self._server_name = server_name
        self._connect_timeout = connect_timeout
        self._idle: dict[str, deque[Connection]] = {}
        self._sweeper: asyncio.TimerHandle | None = None
        self.proxy = proxy
        self.proxy_headers: CIMultiDict[str] = CIMultiDict()
        if proxy and proxy.user:
            self.proxy_headers["Proxy-Authorization"] = f"Basic {basic_pair(proxy.user, proxy.password or '')}"

    def take(self, endpoint: Endpoint) -> Connection | None:
        idle = self._idle.get(endpoint.key)
        while idle:
            connection = idle.pop()
            if connection.is_connected() and not connection.should_close:
                return connection
            connection.close()
        return None

    def give_back(self, endpoint: Endpoint, connection: Connection) -> None:
        idle = self._idle.get(endpoint.key)
        if idle is None or connection.should_close or len(idle) >= MAX_IDLE_PER_ENDPOINT:
            connection.abort()
            return
        connection.idle_since = connection._loop.time()
        idle.append(connection)
        if self._sweeper is None:
            self._sweeper = connection._loop.call_later(IDLE_SECONDS / 3, self._sweep)

    async def connect(self, endpoint: Endpoint) -> Connection:
        """Raises `OSError`."""
        self._idle.setdefault(endpoint.key, deque())
        loop = asyncio.get_running_loop()
        tls = self._tls() if endpoint.url.scheme == "https" else None
        name = (self._server_name or (endpoint.url.raw_host or "").rstrip(".")) if tls else None
        async with asyncio.timeout(self._connect_timeout):
            if self.proxy is None:
                made = await loop.create_connection(
                    lambda: Connection(loop), endpoint.host, endpoint.port, ssl=tls, server_hostname=name
                )
                endpoint.certificate = made[0].get_extra_info("peercert") if tls else None
                return made[1]
            _, connection = await loop.create_connection(
                lambda: Connection(loop), self.proxy.raw_host or "", self.proxy.port or 80
            )
            try:
                return await self._tunnel(connection, endpoint, tls, name) if tls else connection
            except BaseException:
                connection.abort()
                raise

    async def _tunnel(self, outer: Connection, endpoint: Endpoint, tls: ssl.SSLContext, name: str | None) -> Connection:
        loop, transport = asyncio.get_running_loop(), outer.transport
        if transport is None:
            raise ConnectionError("the outbound proxy closed the connection")
        outer.set_response_params(skip_payload=True, read_until_eof=True)
        transport.write(
            head(f"CONNECT {endpoint.label} HTTP/1.1", CIMultiDict(self.proxy_headers, Host=endpoint.label))
        )
        try:
            message, _ = await outer.read()
        except (ClientError, HttpProcessingError) as error:
            raise ConnectionError("the outbound proxy did not answer") from error
        if message.code != 200:
            raise ConnectionError(f"the outbound proxy answered {message.code}")
        inner = Connection(loop)
        secured = await loop.start_tls(transport, inner, tls, server_hostname=name)
        if secured is None:
            raise ConnectionError("the connection closed during the TLS handshake")
        inner.connection_made(secured)
        return inner

    def drop_idle(self, key: str) -> None:
        idle = self._idle.get(key)
        while idle:
            idle.pop().close()

    def retain(self, endpoints: Sequence[Endpoint]) -> None:
        """Connections to other endpoints close now if they are idle, else when they are given back."""
        for key in self._idle.keys() - {endpoint.key for endpoint in endpoints}:
            self.drop_idle(key)
            del self._idle[key]

    def _sweep(self) -> None:
        loop = asyncio.get_running_loop()
        for idle in self._idle.values():
            while idle and idle[0].idle_since < loop.time() - IDLE_SECONDS:
                idle.popleft().close()
        self._sweeper = loop.call_later(IDLE_SECONDS / 3, self._sweep) if any(self._idle.values()) else None

    def close(self) -> None:
        self.retain(())
        if self._sweeper:
            self._sweeper.cancel()
            self._sweeper = None
