"""Sends one frame and waits for one."""

from __future__ import annotations

import asyncio
from typing import Any, cast

from yarl import URL

from reach_proxy.call import Attempt, Call, Failure
from reach_proxy.config.problems import Mistake
from reach_proxy.config.routes import RouteSettings
from reach_proxy.config.tls import tls_context
from reach_proxy.discovery import Endpoint
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.text import codec_named
from reach_proxy.protocols.base import SHOWN_CHARACTERS, Context, Exchange, Protocol, Ticket
from reach_proxy.protocols.connections import Connection, Pool, hung_up
from reach_proxy.protocols.tcp.framing import Framing, framing_of
from reach_proxy.protocols.tcp.layout import Reader, Writer
from reach_proxy.protocols.tcp.settings import TcpRequest, TcpSettings
from reach_proxy.values import JsonObject, shorten


class Tcp(Protocol[TcpSettings, TcpRequest]):
    Settings = TcpSettings
    Request = TcpRequest
    default_scheme = "tcp"
    schemes = ("tcp", "tls")
    auth_kinds = frozenset({"login"})

    def __init__(self, name: str, settings: TcpSettings, context: Context) -> None:
        super().__init__(name, settings, context)
        self.charset = codec_named(settings.charset or "utf-8")
        if settings.framing:
            framing_of(settings.framing, settings.byte_order, self.charset)
        self._tls = tls_context(settings.tls, context.files)
        self._pool = Pool[_Socket]()

    def parse_address(self, address: str) -> URL:
        url = super().parse_address(address)
        if not url.port:
            raise Mistake("the address needs a port", "address")
        return url

    def compile(self, request: TcpRequest, route: RouteSettings) -> Exchange[Any, Any]:
        return TcpCall(self, request)

    async def ask(self, frame: bytes, framing: Framing, attempt: Attempt) -> bytes:
        key, limit = attempt.endpoint.key, self.context.limits.reply_bytes
        socket = kept = self._pool.take(key)
        if socket is None:
            with attempt.connecting():
                socket = await self._connect(attempt.endpoint)
        is_reusable = False
        try:
            reply = await socket.ask(frame, framing, limit)
            is_reusable = self.settings.keep_alive and socket.is_open
            return reply
        except EOFError:
            if kept:
                attempt.stale_connection = True
                self._pool.drop_idle(key)
            raise hung_up(self.name) from None
        except OverflowError:
            raise Failure.too_large(f"The reply of {self.name}", limit) from None
        except ValueError as error:
            raise Failure("upstream_failed", f"The reply of {self.name} cannot be read: {error}.") from error
        finally:
            if is_reusable:
                self._pool.give_back(key, socket)
            else:
                socket.abort()

    async def _connect(self, endpoint: Endpoint) -> _Socket:
        tls = self.settings.tls
        is_secure = tls is not None or endpoint.url.scheme == "tls"
        name = (tls and tls.server_name) or endpoint.url.raw_host
        options: dict[str, Any] = {"ssl": self._tls, "server_hostname": name} if is_secure else {}
        async with asyncio.timeout(self.settings.connect_timeout_ms / 1000):
            made = await asyncio.get_running_loop().create_connection(_Socket, endpoint.host, endpoint.port, **options)
        return made[1]

    async def close(self) -> None:
        await self._pool.close()


class _Socket(asyncio.Protocol, Connection):
    """Bytes that nobody asked for spoil it, because they would pass for the next call's reply."""

    def __init__(self) -> None:
        self._received = bytearray()
        self._changed = asyncio.Event()
        self._is_lost = False
        self._is_idle = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.Transport", transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        self._changed.set()
        if self._is_idle:
            self.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_lost = True
        self._changed.set()

    @property
    def is_open(self) -> bool:
        return not (self._received or self._transport.is_closing())

    async def ask(self, frame: bytes, framing: Framing, limit: int) -> bytes:
        """Raises `EOFError`, `OverflowError` past `limit`, or the framing's `ValueError`."""
        received, seen, self._is_idle = self._received, 0, False
        if self._transport.is_closing():
            raise EOFError
        self._transport.write(frame)
        while True:
            size, seen = framing.frame_size(received, seen), len(received)
            if (size or seen) > limit:
                raise OverflowError
            if size is not None and seen >= size:
                break
            if self._is_lost:
                raise EOFError
            self._changed.clear()
            await self._changed.wait()
        reply, self._received, self._is_idle = bytes(memoryview(received)[:size]), received[size:], True
        return framing.unwrap(reply)

    def abort(self) -> None:
        self._transport.abort()

    async def close(self) -> None:
        self.abort()


class TcpCall(Exchange[bytes, bytes]):
    def __init__(self, protocol: Tcp, request: TcpRequest) -> None:
        settings, charset = protocol.settings, protocol.charset
        framing = request.framing or settings.framing
        self._protocol = protocol
        self._framing = framing_of(framing, settings.byte_order, charset)
        self._writer = Writer(request, settings.byte_order, charset, is_delimited=bool(framing and framing.delimiter))
        self._reader = Reader(request, settings.byte_order, charset)
        self.names = self.path_names = frozenset(self._writer.schemas)

    def input_schema(self) -> JsonObject | None:
        login = self._protocol.settings.auth and self._protocol.settings.auth.login
        schemas = {name: each for name, each in self._writer.schemas.items() if not (login and login.param == name)}
        if any("." in name for name in schemas):
            return None
        return {"type": "object", "properties": schemas, "required": list(schemas)}

    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> bytes:
        return self._framing.wrap(self._writer.write(params))

    async def send(self, message: bytes, attempt: Attempt) -> bytes:
        return await self._protocol.ask(message, self._framing, attempt)

    def read(self, raw: bytes) -> Answer:
        return Answer(self._reader.read(raw), opaque=not self._reader.has_fields)

    def size(self, raw: bytes) -> int:
        return len(raw)

    def show(self, message: bytes, endpoint: Endpoint) -> str:
        return f"{len(message)} bytes to {endpoint.label}\n{self.show_reply(message)}"

    def show_reply(self, raw: bytes) -> str:
        """Text stays text, never hexadecimal, so that secrets can be found in it."""
        text = raw[: 4 * SHOWN_CHARACTERS].decode(self._protocol.charset, "backslashreplace")
        return shorten("".join(each if each.isprintable() else ascii(each)[1:-1] for each in text), SHOWN_CHARACTERS)
