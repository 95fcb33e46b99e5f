"""The listener that agents call: sockets → `HttpRequest`s → the face that each belongs to."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from reach_proxy.call import OWN_PATHS, Failure, HttpRequest, Result
from reach_proxy.config.fields import Listener
from reach_proxy.faces import proxy
from reach_proxy.faces.envelope import send_failure
from reach_proxy.faces.responder import JSON_TYPE, STALL_SECONDS, Responder
from reach_proxy.gateway import Pipeline
from reach_proxy.protocols.http.wire import BUFFER_BYTES, PARSER_LIMITS, ResumesOnlyIfPaused, take_over
from reach_proxy.values import encode

Face = Callable[[Pipeline, HttpRequest, Responder], Awaitable[None]]


_FACES = {
    "tools": "tools",
    "mcp": "mcp",
    "ask": "ask",
    "feedback": "ask",
    "openapi.json": "openapi",
    "jobs": "jobs",
}
"""The first segment after `OWN_PATHS` → the module whose `serve` answers it."""

_log = logging.getLogger(__name__)


@cache
def _face(module: str) -> Face:
    face: Face = import_module(f"{__package__}.{module}").serve
    return face


class _Answered(web.StreamResponse):
    """Tells aiohttp that the response has been written, and whether to keep the connection."""

    def __init__(self, keep_alive: bool) -> None:
        super().__init__()
        self._keep_alive, self._eof_sent = keep_alive, True


class _Connection(ResumesOnlyIfPaused, web.RequestHandler):
    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        """aiohttp's own 400 would quote the offending header, which may be a credential."""
        if status != 400:
            _log.error("a request failed before it became a call", exc_info=exc)
            failure = Failure("internal", "The gateway failed. Tell an operator.")
        elif "Got more than" in (message or "") or "Too many headers" in (message or ""):
            limits = f"{PARSER_LIMITS['max_headers']} headers of {PARSER_LIMITS['max_field_size']} bytes each"
            failure = Failure("too_large", f"The request's line or headers are over the limit of {limits}.")
        else:
            failure = Failure("bad_request", "The request is not valid HTTP/1.1.")
        headers = {"Content-Type": JSON_TYPE, "X-Should-Retry": "false"}
        response = web.Response(status=failure.status, body=encode(Result.of(failure).envelope()), headers=headers)
        response.force_close()
        return response


class AgentListener(web.Server):
    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(self._serve, handler_cancellation=True)
        self._pipeline = pipeline
        self._answered = {True: _Answered(True), False: _Answered(False)}
        self._socket: asyncio.Server | None = None
        self.requests_in_flight = 0

    def __call__(self) -> web.RequestHandler:
        options: dict[str, Any] = {"access_log": None, "auto_decompress": False, "read_bufsize": BUFFER_BYTES}
        return _Connection(self, loop=self._loop, **options, **PARSER_LIMITS)

    async def start(self, listen: Listener) -> Listener:
        self._socket = await self._loop.create_server(self, listen.host, listen.port, backlog=2048)
        return Listener(listen.host, self._socket.sockets[0].getsockname()[1])

    async def stop(self, grace: float) -> None:
        """Takes no new connections, and gives the requests that are running `grace` seconds."""
        if self._socket:
            self._socket.close()
        self._socket, deadline = None, self._loop.time() + grace
        while self.requests_in_flight and self._loop.time() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        self.pre_shutdown()
        await self.shutdown(0.05)

    async def _serve(self, raw: web.BaseRequest) -> web.StreamResponse:
        responder = Responder(raw)
        responder.keep_alive &= self._socket is not None
        self.requests_in_flight += 1
        try:
            request = _request_of(raw)
            if request.stream and "Expect" not in request.headers and 0 < (raw.content_length or 0) <= BUFFER_BYTES:
                await request.read(BUFFER_BYTES)
            await _face_for(request.target)(self._pipeline, request, responder)
        except (Failure, ConnectionError) as error:
            if isinstance(error, Failure) and not responder.started:
                await send_failure(responder, error)
            else:
                _break_off(raw)
                responder.keep_alive = False
        finally:
            self.requests_in_flight -= 1
        return self._answered[responder.keep_alive]


def _face_for(target: str) -> Face:
    if not target.startswith(OWN_PATHS):
        return proxy.serve
    name = target[len(OWN_PATHS) :].partition("?")[0].partition("/")[0]
    if name not in _FACES:
        raise Failure("no_route", f"The gateway's own paths are {', '.join(OWN_PATHS + name for name in _FACES)}.")
    return _face(_FACES[name])


def _request_of(raw: web.BaseRequest) -> HttpRequest:
    message, content = raw._message, raw.content
    target = message.path
    if target[:1] != "/":
        if not message.url.absolute or message.method == "CONNECT":
            raise Failure("bad_request", "The request needs a path. This gateway opens no tunnels.")
        target = message.url.raw_path_qs
    request = HttpRequest(message.method, target, message.headers.copy(), peer=raw.remote)
    if content.is_eof():
        request.body = content.read_nowait()
    else:
        request.stream = _body_of(raw)
    if message.upgrade and request.headers.get("Upgrade", "").lower() == "websocket":
        request.after_upgrade = partial(_after_upgrade, raw)
    return request


async def _body_of(raw: web.BaseRequest) -> AsyncIterator[bytes]:
    if raw.headers.get("Expect", "").lower() == "100-continue" and raw.transport:
        raw.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    try:
        while True:
            async with asyncio.timeout(STALL_SECONDS):
                chunk = await raw.content.readany()
            if not chunk:
                return
            yield chunk
    except (OSError, HttpProcessingError, web.RequestPayloadError) as error:
        raise Failure("bad_request", "The request's body broke off or stalled.") from error


def _after_upgrade(raw: web.BaseRequest) -> AsyncIterator[bytes]:
    return take_over(raw.protocol, is_client=False).iter_any()


def _break_off(raw: web.BaseRequest) -> None:
    """Closing without the last chunk tells the agent that the stream is not whole, after all that did arrive."""
    if raw.transport:
        raw.transport.close()
