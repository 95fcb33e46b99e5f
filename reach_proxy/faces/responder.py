"""Writes one HTTP response to an agent, adding no header of its own but those that frame the body."""

from __future__ import annotations

import asyncio
from http import HTTPStatus

from aiohttp import HttpVersion11, web
from multidict import CIMultiDict

from reach_proxy.call import Reply
from reach_proxy.protocols.http.wire import head, write_message
from reach_proxy.values import Json, encode

JSON_TYPE = "application/json; charset=utf-8"
STALL_SECONDS = 120
"""How long an agent may pause while it sends a body or reads an answer."""

_CHECKS = 24
"""How often within that time a paused agent is looked at."""
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class Responder:
    """Its methods raise `ConnectionError` if the agent has gone."""

    __slots__ = ("keep_alive", "raw", "started")

    def __init__(self, raw: web.BaseRequest) -> None:
        self.raw = raw
        self.keep_alive = raw.keep_alive
        self.started = False

    async def send_json(self, status: int, value: Json, headers: CIMultiDict[str] | None = None) -> None:
        headers = CIMultiDict() if headers is None else headers
        headers["Content-Type"] = JSON_TYPE
        await self.send(Reply(status, "", headers, encode(value)))

    async def send(self, reply: Reply) -> None:
        raw, headers = self.raw, reply.headers
        has_body = raw.method != "HEAD" and reply.status not in (204, 304)
        is_chunked = False
        if reply.status == 101:
            self.keep_alive = False
        else:
            if reply.stream is None and (has_body or (reply.body and reply.status != 204)):
                headers["Content-Length"] = str(len(reply.body))
            elif has_body and "Content-Length" not in headers:
                is_chunked = raw.version >= HttpVersion11
                self.keep_alive &= is_chunked
            if is_chunked:
                headers["Transfer-Encoding"] = "chunked"
            if not raw.content.is_eof() and "Expect" in raw.headers:
                self.keep_alive = False
            if not self.keep_alive or raw.version < HttpVersion11:
                headers["Connection"] = "keep-alive" if self.keep_alive else "close"
        # Answers that are ready together are then written together, which costs less.
        await asyncio.sleep(0)
        transport = raw.transport
        if transport is None or transport.is_closing():
            raise ConnectionResetError("the agent has gone")
        start = head(f"HTTP/1.1 {reply.status} {reply.reason or _PHRASES.get(reply.status, '')}", headers)
        self.started = True
        write_message(transport, start, reply.body if has_body else b"")
        if reply.stream is not None and has_body:
            if is_chunked:
                raw.writer.enable_chunking()
            async for chunk in reply.stream:
                await raw.writer.write(chunk, drain=False)  # type: ignore[call-arg]
                if raw.protocol.writing_paused:
                    await self._drain(transport, reply.idle_seconds)
            await raw.writer.write_eof()
        elif raw.protocol.writing_paused:
            await self._drain(transport, STALL_SECONDS)

    async def _drain(self, transport: asyncio.Transport, patience: float | None) -> None:
        """Waits for as long as the agent keeps reading."""
        # A task, because cancelling aiohttp's wait would spoil every later one.
        drained, quiet_checks = asyncio.create_task(self.raw.writer.drain()), 0
        try:
            while quiet_checks < _CHECKS:
                waiting = transport.get_write_buffer_size()
                if (await asyncio.wait([drained], timeout=patience and patience / _CHECKS))[0]:
                    return drained.result()
                quiet_checks = 0 if transport.get_write_buffer_size() < waiting else quiet_checks + 1
        finally:
            drained.cancel()
        transport.abort()
        raise ConnectionResetError("the agent has stopped reading")
