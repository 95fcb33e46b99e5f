"""`protocol: websocket`: JSON requests and their replies, matched by id, on a kept connection."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import aiohttp
import msgspec
from pydantic import Field

from reach_proxy.call import Attempt, Call, Failure
from reach_proxy.config.fields import JsonValue, Many, Model
from reach_proxy.config.problems import Mistake
from reach_proxy.config.routes import RouteSettings
from reach_proxy.config.targets import TargetSettings
from reach_proxy.config.tls import tls_context
from reach_proxy.discovery import Endpoint
from reach_proxy.mapping.mask import is_credential
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.text import read_json, to_utf8
from reach_proxy.protocols.base import SHOWN_CHARACTERS, USER_AGENT, Context, Exchange, Protocol, Ticket
from reach_proxy.protocols.connections import Awaited, Connection, Shared, hung_up
from reach_proxy.protocols.http.base import check_headers
from reach_proxy.protocols.payloads import Payload
from reach_proxy.values import JsonObject, PastLimit, as_text, decode, encode, shorten, sized

HEARTBEAT_SECONDS = 20

_unparsed_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class WebSocketSettings(TargetSettings):
    """A server that answers each JSON message with one that has the same id."""

    headers: dict[str, str] = Field(default_factory=dict)
    """Sent with the handshake."""
    subprotocols: Many[str] = ()
    """Offered in the handshake."""
    id_field: str = "id"
    """The field in which the gateway numbers each message."""
    reply_id_field: str | None = None
    """The field in which a reply repeats that number. Default: `id_field`."""
    id_type: Literal["integer", "string"] = "integer"
    """How the number is written."""


class WebSocketRequest(Model):
    """One message."""

    body: JsonValue = None
    """A template of an object, or one JMESPath string over the params. Default: the params."""


@dataclass(frozen=True, slots=True)
class _Message:
    id: str
    content: bytes
    credentials: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class _Reply:
    value: JsonObject
    size: int


class WebSocket(Protocol[WebSocketSettings, WebSocketRequest]):
    Settings = WebSocketSettings
    Request = WebSocketRequest
    default_scheme = "ws"
    schemes = ("ws", "wss", "http", "https")
    auth_kinds = frozenset({"bearer", "basic", "header", "oauth2"})

    def __init__(self, name: str, settings: WebSocketSettings, context: Context) -> None:
        super().__init__(name, settings, context)
        check_headers(settings.headers, "headers")
        self._tls = tls_context(settings.tls, context.files)
        self.sockets = Shared[_Socket]()
        self.numbers = itertools.count(1)

    def secrets(self) -> Sequence[str]:
        named = [*self.settings.headers.items(), *(pair for url in self.addresses() for pair in url.query.items())]
        return [value for name, value in named if is_credential(name)]

    def compile(self, request: WebSocketRequest, route: RouteSettings) -> Exchange[Any, Any]:
        if isinstance(request.body, dict) and self.settings.id_field in request.body:
            raise Mistake(f"the gateway sets {self.settings.id_field!r} itself", "body", self.settings.id_field)
        return WebSocketCall(self, request)

    async def connect(self, endpoint: Endpoint, credentials: Mapping[str, str]) -> _Socket:
        settings, url = self.settings, endpoint.url
        headers = {"Host": endpoint.authority, "User-Agent": USER_AGENT}
        name = (settings.tls and settings.tls.server_name) or url.raw_host
        session = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), middlewares=[_only_upgrades])
        try:
            async with asyncio.timeout(settings.connect_timeout_ms / 1000):
                socket = await session.ws_connect(
                    url.with_host(endpoint.host).with_port(endpoint.port),
                    headers={**headers, **settings.headers, **credentials},
                    protocols=settings.subprotocols,
                    ssl=self._tls,
                    server_hostname=name if url.scheme in ("wss", "https") else None,
                    heartbeat=HEARTBEAT_SECONDS,
                    max_msg_size=self.context.limits.reply_bytes + 1,
                )
        except BaseException as error:
            await session.close()
            if isinstance(error, aiohttp.ClientError) and not isinstance(error, OSError):
                raise ConnectionError("the WebSocket handshake failed") from error
            raise
        return _Socket(self, session, socket)

    async def close(self) -> None:
        await self.sockets.close()


async def _only_upgrades(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp would follow a redirect, and take the target's credentials along."""
    response = await send(request)
    if response.status != 101:
        response.close()
        raise ConnectionError(f"it answered the handshake with the status {response.status}")
    return response


class _Socket(Connection):
    def __init__(
        self, protocol: WebSocket, session: aiohttp.ClientSession, socket: aiohttp.ClientWebSocketResponse
    ) -> None:
        self._protocol = protocol
        self._session = session
        self._socket = socket
        self._id_field = protocol.settings.reply_id_field or protocol.settings.id_field
        self._awaited = Awaited[_Reply]()
        self._listener = asyncio.create_task(self._listen())

    @property
    def is_open(self) -> bool:
        return not (self._listener.done() or self._socket.closed)

    async def ask(self, message: _Message) -> _Reply:
        try:
            send = partial(self._socket.send_frame, message.content, aiohttp.WSMsgType.TEXT)
            return await self._awaited.reply(message.id, send)
        except (OSError, aiohttp.ClientError) as error:
            raise hung_up(self._protocol.name) from error

    async def _listen(self) -> None:
        protocol = self._protocol
        failure = partial(hung_up, protocol.name)
        try:
            async for frame in self._socket:
                if frame.type is not aiohttp.WSMsgType.ERROR:
                    await self._take(frame.data)
                elif getattr(frame.data, "code", None) == aiohttp.WSCloseCode.MESSAGE_TOO_BIG:
                    limit = protocol.context.limits.reply_bytes
                    failure = partial(Failure.too_large, f"A reply of {protocol.name}", limit)
        finally:
            self._awaited.fail_all(failure)

    async def _take(self, data: str | bytes) -> None:
        """Greetings, events and whatever else answers no request are dropped."""
        with suppress(ValueError, msgspec.DecodeError):
            utf8 = data.encode() if isinstance(data, str) else to_utf8(data, self._protocol.settings.charset)
            try:
                value = await sized(len(utf8), read_json, utf8)
            except ValueError as error:
                await self._refuse(utf8, error)
                return
            if isinstance(value, dict):
                self._awaited.settle(as_text(value.pop(self._id_field, None)), _Reply(value, len(utf8)))

    async def _refuse(self, utf8: bytes, error: ValueError) -> None:
        """Fails the call that JSON past a limit answers, or every call if it is too deep to find its id in."""
        code = "too_large" if isinstance(error, PastLimit) else "upstream_failed"
        failure = partial(Failure, code, f"A reply of {self._protocol.name} cannot be read: {error}.")
        try:
            fields = await sized(len(utf8), _unparsed_fields, utf8)
        except RecursionError:
            self._awaited.fail_all(failure)
        else:
            self._awaited.settle(as_text(decode(bytes(fields.get(self._id_field, b"null")))), failure())

    async def close(self) -> None:
        try:
            await self._socket.close()
        finally:
            self._listener.cancel()
            await self._session.close()


class WebSocketCall(Exchange[_Message, _Reply]):
    def __init__(self, protocol: WebSocket, request: WebSocketRequest) -> None:
        self._protocol = protocol
        self._body = Payload(request.body, "body")
        self.names = self._body.names

    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> _Message:
        settings, body = self._protocol.settings, self._body(params)
        if not isinstance(body, dict):
            raise Failure.invalid_field("", "must make an object")
        if settings.id_field in body:
            raise Failure.invalid_field(settings.id_field, "cannot be sent, because the gateway numbers messages in it")
        number = next(self._protocol.numbers)
        content = encode({settings.id_field: number if settings.id_type == "integer" else str(number), **body})
        return _Message(str(number), content, ticket.headers)

    async def send(self, message: _Message, attempt: Attempt) -> _Reply:
        protocol, key = self._protocol, (attempt.endpoint.key, *message.credentials.values())
        connect = partial(protocol.connect, attempt.endpoint, message.credentials)
        async with protocol.sockets.use(key, attempt, connect) as socket:
            return await socket.ask(message)

    def read(self, raw: _Reply) -> Answer:
        return Answer(raw.value)

    def size(self, raw: _Reply) -> int:
        return raw.size

    def show(self, message: _Message, endpoint: Endpoint) -> str:
        return f"{endpoint.url}\n{shorten(message.content.decode(), SHOWN_CHARACTERS)}"

    def show_reply(self, raw: _Reply) -> str:
        return shorten(as_text(raw.value), SHOWN_CHARACTERS)
