"""MCP over standard input and output: one message on each line."""

from __future__ import annotations

import asyncio
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress

from reach_proxy.call import Failure
from reach_proxy.faces.mcp.messages import ID_MARGIN, Message, ProtocolError, check_version, is_id, read_message
from reach_proxy.faces.mcp.server import Peer, answer, call_for
from reach_proxy.gateway import Pipeline
from reach_proxy.values import JsonObject, encode

MAX_RUNNING = 1000
"""Beyond this many requests at once, the input is not read until one ends."""

Handler = Callable[[Message], Awaitable[None]]


class Stdio(Peer):
    """Takes both streams for the protocol alone: whatever else the process prints goes to standard error.

    Threads do the reading and writing, because the streams may be pipes, sockets, files or a terminal.
    """

    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(sys.stderr.fileno(), 1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        self._writer = ThreadPoolExecutor(1, "reach-stdout")
        self._lines: asyncio.Queue[tuple[bytes, bool]] = asyncio.Queue(1)
        self._running: dict[asyncio.Task[None], Message] = {}

    async def reply(self, response: JsonObject, status: int = 200) -> None:
        await self.write(encode(response))

    async def notify(self, notification: JsonObject) -> None:
        await self.write(encode(notification))

    async def write(self, line: bytes) -> None:
        await asyncio.get_running_loop().run_in_executor(self._writer, self._write, line)

    def _write(self, line: bytes) -> None:
        self._output.writelines((line, b"\n"))
        self._output.flush()

    async def serve(self, handle: Handler, limit: int) -> None:
        """Returns when the input has ended and every request has been answered."""
        threading.Thread(target=self._read, args=(asyncio.get_running_loop(), limit), daemon=True).start()
        try:
            while message := await self._next(limit):
                if message.method == "notifications/cancelled":
                    self._cancel(message.params.get("requestId"))
                elif message.id is not None or message.fault:
                    task = asyncio.create_task(_unless_gone(handle(message)))
                    self._running[task] = message
                    task.add_done_callback(self._running.pop)
                if len(self._running) >= MAX_RUNNING:
                    await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.gather(*self._running, return_exceptions=True)
        finally:
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)

    async def _next(self, limit: int) -> Message | None:
        line, is_whole = await self._lines.get()
        if not is_whole:
            return Message.unreadable(Failure.too_large("The message", limit), line)
        return await read_message(line) if line else None

    def _cancel(self, request_id: object) -> None:
        for task, message in self._running.items():
            if is_id(request_id) and message.id == request_id:
                task.cancel()

    def _read(self, loop: asyncio.AbstractEventLoop, limit: int) -> None:
        line = b"\n"
        with suppress(RuntimeError, CancelledError):
            while line:
                try:
                    line, is_whole = self._read_line(limit)
                except OSError:
                    line, is_whole = b"", True
                if not line.isspace():
                    asyncio.run_coroutine_threadsafe(self._lines.put((line, is_whole)), loop).result()

    def _read_line(self, limit: int) -> tuple[bytes, bool]:
        """Of a line that is too long, only the two ends are kept."""
        line = self._input.readline(limit + 1)
        if len(line) <= limit or line.endswith(b"\n"):
            return line, True
        tail = line[-ID_MARGIN:]
        while not tail.endswith(b"\n") and (more := self._input.readline(65536)):
            tail = (tail + more)[-ID_MARGIN:]
        return line[:ID_MARGIN] + tail, False


async def _unless_gone(answering: Awaitable[None]) -> None:
    with suppress(ConnectionError):
        await answering


async def serve_pipeline(pipeline: Pipeline, stdio: Stdio, agent: str | None, headers: Mapping[str, str]) -> None:
    async def handle(message: Message) -> None:
        try:
            check_version(message, None)
        except ProtocolError as fault:
            message.fault = fault
        call = call_for(message, None, headers)
        call.agent_name = agent
        await answer(pipeline, call, message, stdio)

    await stdio.serve(handle, pipeline.table.settings.limits.request_bytes)
