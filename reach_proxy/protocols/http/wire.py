"""HTTP/1.1 details that the side towards agents and the side towards targets share."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from functools import lru_cache
from typing import Any

from aiohttp import StreamReader
from aiohttp.base_protocol import BaseProtocol
from multidict import CIMultiDict

PARSER_LIMITS: dict[str, Any] = {"max_line_size": 64 * 1024, "max_field_size": 64 * 1024, "max_headers": 512}
BUFFER_BYTES = 64 * 1024

_HOP_BY_HOP = frozenset(
    [
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "expect",
    ]
)


@lru_cache(maxsize=512)
def _stays_here(name: str) -> bool:
    name = name.lower()
    return name in _HOP_BY_HOP or name.startswith("x-ar-")


def end_to_end(headers: CIMultiDict[str]) -> CIMultiDict[str]:
    """A copy without the hop-by-hop headers and the gateway's own."""
    kept = headers.copy()
    for name in filter(_stays_here, headers):
        kept.popall(name, None)
    for options in headers.getall("Connection", ()):
        for name in options.split(","):
            # The framing of the body is not the sender's to take away.
            if (name := name.strip()).lower() != "content-length":
                kept.popall(name, None)
    return kept


def head(start_line: str, headers: CIMultiDict[str]) -> bytes:
    """Keeps bytes that are not UTF-8, which aiohttp's own writer drops."""
    text = "\r\n".join([start_line, *map(": ".join, headers.items()), "\r\n"])
    if not text.count("\n") == text.count("\r") == len(headers) + 2:
        raise ValueError("a header holds a line break")
    return text.encode("utf-8", "surrogateescape")


def write_message(transport: asyncio.Transport, start: bytes, body: bytes) -> None:
    """A small message is one packet, and a large body is not copied. Python 3.12's `writelines` spins on b""."""
    if len(body) <= BUFFER_BYTES:
        transport.write(start + body)
    else:
        transport.write(start)
        transport.write(body)


class ResumesOnlyIfPaused(BaseProtocol):
    """aiohttp resumes reading, and runs its parser again, after every read from a body."""

    __slots__ = ()

    def resume_reading(self, resume_parser: bool = True) -> None:
        if self._reading_paused:
            super().resume_reading(resume_parser)


class _RawBytes:
    """Stands where aiohttp expects a WebSocket parser, and parses nothing."""

    def __init__(self, reader: StreamReader) -> None:
        self._reader = reader
        self.feed_eof = reader.feed_eof

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self._reader.feed_data(data)
        return False, b""


def take_over(protocol: Any, *, is_client: bool) -> StreamReader:
    """The bytes of an upgraded connection, under back-pressure. Relaying them keeps every frame and extension."""
    reader = StreamReader(protocol, BUFFER_BYTES, loop=asyncio.get_running_loop())
    if is_client:
        protocol.set_parser(_RawBytes(reader), reader)
    else:
        protocol.set_parser(_RawBytes(reader))
    return reader


async def chain(first: list[bytes], rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Empties `first` as it goes, so that a long stream does not keep its beginning."""
    first.reverse()
    while first:
        yield first.pop()
    async for chunk in rest:
        yield chunk
