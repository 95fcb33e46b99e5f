"""Carries a client's messages from standard input to a running gateway, and its answers back."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from typing import Any

import aiohttp
import msgspec

from reach_proxy.call import Failure, Result
from reach_proxy.faces.mcp.content import tool_result
from reach_proxy.faces.mcp.headers import MirroredParams, header_text, mirrored_params, repeated
from reach_proxy.faces.mcp.messages import HEADER_MISMATCH, VERSION_KEY, Message, ProtocolError
from reach_proxy.faces.mcp.stdio import Stdio
from reach_proxy.faces.remote import Remote
from reach_proxy.values import JsonObject, decode, encode

MAX_MESSAGE_BYTES = 128 * 1024 * 1024


class _Frame(msgspec.Struct):
    """A message from the gateway, whose result is passed on unread."""

    jsonrpc: str
    method: str | None = None
    result: msgspec.Raw = msgspec.Raw()
    error: dict[str, Any] | None = None


_read_frame = msgspec.json.Decoder(_Frame).decode


class Bridge:
    """A cancelled request closes its connection, which tells the gateway that the answer was not delivered."""

    def __init__(self, remote: Remote, stdio: Stdio, headers: Mapping[str, str]) -> None:
        self._remote = remote
        self._stdio = stdio
        self._headers = {"Accept": "application/json, text/event-stream", **headers}
        self._mirrored: dict[str, MirroredParams] = {}

    async def serve(self) -> None:
        try:
            await self._stdio.serve(self._forward, MAX_MESSAGE_BYTES)
        finally:
            await self._remote.close()

    async def _forward(self, message: Message) -> None:
        try:
            response = message.error(message.fault) if message.fault else await self._response_to(message)
        except Failure as failure:
            is_call = message.method == "tools/call"
            result, error = tool_result(Result.of(failure)), ProtocolError.of(failure)
            response = message.result(result) if is_call else message.error(error)
        await self._stdio.reply(response)

    async def _response_to(self, message: Message) -> JsonObject:
        frame = await self._post(message)
        if frame.error and frame.error.get("code") == HEADER_MISMATCH:
            # The call was refused unsent, for want of headers that only the tool's schema tells of.
            await self._learn_mirrored_params(message)
            frame = await self._post(message)
        outcome = {"error": frame.error} if frame.error else {"result": frame.result}
        return {"jsonrpc": "2.0", "id": message.id, **outcome}

    async def _learn_mirrored_params(self, message: Message) -> None:
        frame = await self._post(Message(message.id, "tools/list", {"_meta": message.meta}, message.meta))
        if frame.result:
            tools = decode(bytes(frame.result))["tools"]
            self._mirrored = {tool["name"]: mirrored_params(tool["inputSchema"]) for tool in tools}

    async def _post(self, message: Message) -> _Frame:
        headers = dict(self._headers)
        if VERSION_KEY in message.meta:
            values = repeated(message, self._mirrored.get(str(message.params.get("name")), {}))
            headers |= {name: header_text(value) for name, value in values.items() if value is not None}
        body = encode({"jsonrpc": "2.0", "id": message.id, "method": message.method, "params": message.params})
        async with self._remote.request("POST", "mcp", body, headers) as reply:
            async for data in _messages_in(reply):
                try:
                    frame = _read_frame(data)
                except msgspec.MsgspecError:
                    break
                if frame.result or frame.error:
                    return frame
                await self._stdio.write(data)
            raise self._remote.stranger(reply.status)


async def _messages_in(reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    if reply.content_type != "text/event-stream":
        yield await reply.read()
        return
    line: list[bytes] = []
    async for chunk in reply.content.iter_any():
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            whole, line = b"".join([*line, end]), []
            if whole.startswith(b"data:"):
                yield whole[5:].strip()
        line.append(rest)
