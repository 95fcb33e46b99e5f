"""Undoes `Content-Encoding`, a bounded piece at a time, so that a small bomb cannot fill memory."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator

from aiohttp import compression_utils as codecs

from reach_proxy.call import Failure
from reach_proxy.values import LARGE

READABLE = ("gzip", "deflate", "br", "zstd")


class Decompressor:
    """Raises `ValueError` for an unknown encoding or damaged data."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding.strip().lower().removeprefix("x-")
        if self._encoding not in READABLE:
            raise ValueError(f"its Content-Encoding {encoding!r} is not one of {', '.join(READABLE)}")
        self._codec: codecs.DecompressionBaseHandler | None = None

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        if not chunk:
            return
        codec = self._codec = self._codec or self._start(chunk)
        try:
            yield codec.decompress_sync(chunk, LARGE)
            while codec.data_available:
                yield codec.decompress_sync(b"", LARGE)
        except Exception as error:  # Each of the three libraries has its own class of error.
            raise ValueError(f"it is not valid {self._encoding}") from error

    def _start(self, first: bytes) -> codecs.DecompressionBaseHandler:
        if self._encoding == "br":
            return codecs.BrotliDecompressor()
        if self._encoding == "zstd":
            return codecs.ZSTDDecompressor()
        # IIS and others send "deflate" without the zlib header, whose low four bits are always 8.
        headerless = self._encoding == "deflate" and first[0] & 0xF != 8
        return codecs.ZLibDecompressor(self._encoding, suppress_deflate_header=headerless)

    def finish(self) -> None:
        if not getattr(self._codec, "eof", True):
            raise ValueError(f"its {self._encoding} data is cut short")


def is_compressed(encoding: str | None) -> bool:
    return encoding is not None and encoding.lower() not in ("", "identity", "none", "utf-8")


async def decompress(body: bytes, encoding: str, limit: int, what: str) -> bytes:
    decompressor, pieces, size = Decompressor(encoding), [], 0
    for at in range(0, len(body), LARGE):
        for piece in decompressor.feed(body[at : at + LARGE]):
            size += len(piece)
            if size > limit:
                raise Failure.too_large(what, limit)
            pieces.append(piece)
            if size > LARGE:
                await asyncio.sleep(0)
    decompressor.finish()
    return b"".join(pieces)
