"""Streamable HTTP. No session is stored, so any replica can answer any request."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncIterator
from weakref import WeakKeyDictionary

from multidict import CIMultiDict

from reach_proxy.call import Call, Failure, HttpRequest, Reply
from reach_proxy.faces.mcp.headers import (
    SESSION_HEADER,
    VERSION_HEADER,
    MirroredParams,
    check_repeated,
    mirrored_params,
    repeated,
)
from reach_proxy.faces.mcp.messages import (
    CANCELLED,
    INVALID_REQUEST,
    VERSION_KEY,
    Message,
    ProtocolError,
    check_version,
    is_id,
    read_message,
)
from reach_proxy.faces.mcp.server import Peer, answer, call_for
from reach_proxy.faces.responder import Responder
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.inbound import read_body
from reach_proxy.routing.route import Route
from reach_proxy.values import JsonObject, encode

_mirrored: WeakKeyDictionary[Route, MirroredParams] = WeakKeyDictionary()
_cancellable: dict[tuple[str, object], tuple[Call, _HttpPeer, asyncio.Timeout]] = {}
"""By session and request id. A session's id serves only to tell one client's request ids from another's."""


class _HttpPeer(Peer):
    """Replies with JSON, or with an event stream once there is something to say before the reply."""

    def __init__(self, responder: Responder) -> None:
        self.headers: CIMultiDict[str] = CIMultiDict()
        self.has_replied = False
        self._responder = responder
        self._stream: tuple[asyncio.Queue[JsonObject], asyncio.Task[None]] | None = None

    async def notify(self, notification: JsonObject) -> None:
        if self._stream is None:
            queue: asyncio.Queue[JsonObject] = asyncio.Queue()
            self.headers.update({"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
            reply = Reply(200, "", self.headers, stream=_events(queue))
            self._stream = queue, asyncio.create_task(self._responder.send(reply))
        self._stream[0].put_nowait(notification)

    async def reply(self, response: JsonObject, status: int = 200) -> None:
        self.has_replied = True
        if self._stream:
            queue, sending = self._stream
            queue.put_nowait(response)
            await sending
            return
        if status == 401:
            self.headers["WWW-Authenticate"] = "Bearer"
        elif status == 405:
            self.headers["Allow"] = "POST"
        await self._responder.send_json(status, response, self.headers)

    def close(self) -> None:
        if self._stream and not (sending := self._stream[1]).cancel() and not sending.cancelled():
            sending.exception()


async def _events(queue: asyncio.Queue[JsonObject]) -> AsyncIterator[bytes]:
    message: JsonObject = {}
    while "id" not in message:
        message = await queue.get()
        yield b"event: message\ndata: %s\n\n" % encode(message)


async def serve(pipeline: Pipeline, request: HttpRequest, responder: Responder) -> None:
    peer = _HttpPeer(responder)
    if request.method != "POST":
        # Clients open with a GET to ask for a stream, so this is no refusal to put on the record.
        error = ProtocolError(INVALID_REQUEST, "MCP messages are POSTed here. There is no stream or session to open.")
        await peer.reply(Message.faulty(error).error(error), 405)
        return
    message = await _read(pipeline, request)
    call = call_for(message, request, request.headers)
    session = request.headers.get(SESSION_HEADER)
    if message.method == "initialize" and not message.fault and not message.is_stateless:
        peer.headers[SESSION_HEADER] = secrets.token_hex(16)
    try:
        if session and message.id is not None:
            await _answer_unless_cancelled(pipeline, call, message, peer, session)
        else:
            await answer(pipeline, call, message, peer)
    finally:
        peer.close()
    if not peer.has_replied:
        if session and message.method == "notifications/cancelled":
            _cancel(session, message.params.get("requestId"), call)
        await responder.send(Reply(202, "", CIMultiDict()))


async def _read(pipeline: Pipeline, request: HttpRequest) -> Message:
    headers = request.headers
    try:
        body = await read_body(request, pipeline.table.settings.limits.request_bytes)
    except Failure as failure:
        return Message.unreadable(failure)
    message = await read_message(body, headers.get("Content-Type", ""))
    if message.fault:
        return message
    try:
        if VERSION_KEY in message.meta and message.id is not None:
            values = repeated(message, _mirrored_by(pipeline, message)) if message.is_stateless else None
            check_repeated(headers, values or {VERSION_HEADER: message.meta[VERSION_KEY]})
        check_version(message, headers.get(VERSION_HEADER, "").strip() or None)
    except ProtocolError as fault:
        message.fault = fault
    return message


def _mirrored_by(pipeline: Pipeline, message: Message) -> MirroredParams:
    name = message.params.get("name")
    route = pipeline.table.router.by_id.get(name) if isinstance(name, str) else None
    if route is None:
        return {}
    if (mirrored := _mirrored.get(route)) is None:
        _mirrored[route] = mirrored = mirrored_params(route.input_schema)
    return mirrored


async def _answer_unless_cancelled(
    pipeline: Pipeline, call: Call, message: Message, peer: _HttpPeer, session: str
) -> None:
    """A client that gave up keeps its connection open, and a write's answer must not then count as delivered."""
    key = session, message.id
    try:
        async with asyncio.timeout(None) as scope:
            _cancellable[key] = call, peer, scope
            await answer(pipeline, call, message, peer)
    except TimeoutError:
        if not peer.has_replied:
            await peer.reply(message.error(ProtocolError(CANCELLED, "The request was cancelled.")))
    finally:
        _cancellable.pop(key, None)


def _cancel(session: str, request_id: object, by: Call) -> None:
    if is_id(request_id) and (running := _cancellable.pop((session, request_id), None)):
        call, peer, scope = running
        if call.agent and by.agent and call.agent.name == by.agent.name and not peer.has_replied:
            scope.reschedule(0)
