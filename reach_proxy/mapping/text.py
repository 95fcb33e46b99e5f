"""Bytes → text → JSON, for replies as legacy systems really send them."""

from __future__ import annotations

import codecs
import re
from functools import lru_cache

from reach_proxy.values import LARGE, Json, PastLimit, decode, is_json, readable

_BYTE_ORDER_MARKS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "ascii": "utf-8"}
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)

_CONTROLS = bytes(range(32))
STRAY = bytes(set(_CONTROLS) - set(b"\t\n\r"))
_ORDINARY = bytes(set(range(32, 256)) - set(b'"'))
_CONTROL = re.compile(rb"[\x00-\x1f]")
_STRING = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*(?:"|\Z))', re.DOTALL)


@lru_cache(maxsize=256)
def parse_content_type(header: str) -> tuple[str, str | None]:
    """The media type in lower case, and the declared charset."""
    charset = _CHARSET.search(header)
    return readable(header).partition(";")[0].strip().lower(), charset[1] if charset else None


def is_json_type(media_type: str) -> bool:
    return media_type.endswith(("/json", "+json"))


@lru_cache(maxsize=64)
def codec_named(charset: str) -> str:
    """Raises `ValueError` for an unknown name."""
    try:
        name = codecs.lookup(charset).name
        "a".encode(name)
    except LookupError:
        raise ValueError(f"its charset {charset!r} is unknown") from None
    return _SUPERSETS.get(name, name)


def codec_of(body: bytes, *charsets: str | None) -> str:
    """By the byte order mark, else the first charset given, else UTF-8."""
    return _codec_for(body[:3], charsets)


@lru_cache(maxsize=256)
def _codec_for(start: bytes, charsets: tuple[str | None, ...]) -> str:
    marked = _BYTE_ORDER_MARKS.get(start) or _BYTE_ORDER_MARKS.get(start[:2])
    return marked or codec_named(next(filter(None, charsets), "utf-8"))


def to_utf8(body: bytes, *charsets: str | None) -> bytes:
    codec = _codec_for(body[:3], charsets)
    return body if codec == "utf-8" else body.decode(codec).encode()


def read_json(utf8: bytes) -> Json:
    """Raises `ValueError` if the text is not JSON even without its stray control characters."""
    try:
        return decode(utf8)
    except PastLimit:
        raise
    except ValueError:
        utf8.decode()  # If the charset is at fault, this says so.
        return decode(clean_json(utf8))


def has_controls(text: bytes) -> bool:
    """Thirty-two searches of a piece that fits the processor's cache take a third of the time of one `translate`."""
    return any(any(map(text[at : at + 65536].__contains__, _CONTROLS)) for at in range(0, len(text), 65536))


def clean_json(utf8: bytes) -> bytes:
    if is_json(utf8):
        return utf8
    cleaner = JsonCleaner()
    return b"".join(cleaner.feed(utf8[at : at + LARGE]) for at in range(0, len(utf8), LARGE)) + cleaner.finish()


class JsonCleaner:
    """Drops a byte order mark and stray control characters from UTF-8 JSON, chunk by chunk.

    Inside a string a control character is escaped instead, so that nothing is lost.
    """

    def __init__(self) -> None:
        self._at_start = True
        self._in_string = False
        self._held = b""
        self._decoder: codecs.IncrementalDecoder | None = codecs.getincrementaldecoder("utf-8")()

    def _is_utf8(self, chunk: bytes) -> bool:
        """In an undeclared double-byte charset a character's second byte can look like a backslash."""
        try:
            if self._decoder:
                self._decoder.decode(chunk)
        except UnicodeDecodeError:
            self._decoder = None
        return self._decoder is not None

    def feed(self, chunk: bytes) -> bytes:
        is_utf8 = self._is_utf8(chunk)
        chunk, self._held = self._held + chunk, b""
        if not is_utf8:
            return chunk
        if self._at_start:
            if len(chunk) < 3 and codecs.BOM_UTF8.startswith(chunk):
                self._held = chunk
                return b""
            chunk, self._at_start = chunk.removeprefix(codecs.BOM_UTF8), False
        if (len(chunk) - len(chunk.rstrip(b"\\"))) % 2:
            chunk, self._held = chunk[:-1], b"\\"
        opening = b'"' if self._in_string else b""
        unescaped = chunk.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in chunk else chunk
        # Two quotes side by side change nothing about which control characters are inside a string.
        outline = (opening + unescaped.translate(None, _ORDINARY)).replace(b'""', b"")
        pieces = outline.split(b'"')
        self._in_string = len(pieces) % 2 == 0
        if not any(pieces[1::2]):
            return chunk.translate(None, STRAY) if outline.translate(None, b'"\t\n\r') else chunk
        parts = _STRING.split(opening + chunk)
        parts[::2] = [part.translate(None, STRAY) for part in parts[::2]]
        parts[1::2] = [_CONTROL.sub(lambda match: b"\\u%04x" % match[0][0], part) for part in parts[1::2]]
        return b"".join(parts)[len(opening) :]

    def finish(self) -> bytes:
        return self._held
