"""Undoes `Content-Encoding`, a bounded piece at a time, so that a small bomb cannot fill memory."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import Iterator

from aiohttp.compression_utils import BrotliDecompressor, ZSTDDecompressor

from reach_proxy.call import Failure
from reach_proxy.values import LARGE

READABLE = ("gzip", "deflate", "br", "zstd")

_MOST_GZIP_MEMBERS = 4096
_OTHER_CODECS: dict[str, type[BrotliDecompressor | ZSTDDecompressor]] = {
    "br": BrotliDecompressor,
    "zstd": ZSTDDecompressor,
}


class Decompressor:
    """Raises `ValueError` for an unknown encoding or damaged data."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding.strip().lower().removeprefix("x-")
        if self._encoding not in READABLE:
            raise ValueError(f"its Content-Encoding {encoding!r} is not one of {', '.join(READABLE)}")
        self._members = 0
        self._zlib: zlib._Decompress | None = None
        self._other = _OTHER_CODECS[self._encoding]() if self._encoding in _OTHER_CODECS else None

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        try:
            if self._other is None:
                yield from self._inflate(chunk)
                return
            yield self._other.decompress_sync(chunk, LARGE)
            while self._other.data_available:
                yield self._other.decompress_sync(b"", LARGE)
        except Exception as error:  # Each of the three libraries has its own class of error.
            raise ValueError(f"it is not valid {self._encoding}") from error

    def _inflate(self, chunk: bytes) -> Iterator[bytes]:
        may_have_more = False
        while chunk or may_have_more:
            if self._zlib is None or self._zlib.eof:
                self._members += 1
                if self._members > _MOST_GZIP_MEMBERS:
                    raise ValueError("too many members")
                # IIS and others send "deflate" without the zlib header, whose low four bits are always 8.
                self._zlib = zlib.decompressobj(31 if self._encoding == "gzip" else 15 if chunk[0] & 0xF == 8 else -15)
            piece = self._zlib.decompress(chunk, LARGE)
            chunk = self._zlib.unused_data if self._zlib.eof else self._zlib.unconsumed_tail
            may_have_more = len(piece) == LARGE and not self._zlib.eof
            yield piece

    def finish(self) -> None:
        if self._zlib and not self._zlib.eof:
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
