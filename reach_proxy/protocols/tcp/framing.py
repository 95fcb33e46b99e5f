"""Marks where a message ends, and finds that place in a stream of bytes."""

from __future__ import annotations

from abc import ABC, abstractmethod

from reach_proxy.call import Failure
from reach_proxy.config.problems import Mistake
from reach_proxy.protocols.tcp.settings import ByteOrder, FramingSettings


class Framing(ABC):
    @abstractmethod
    def wrap(self, content: bytes) -> bytes: ...

    @abstractmethod
    def frame_size(self, received: bytearray, seen_before: int) -> int | None:
        """The size of the first frame, as soon as it is known. Raises `ValueError` if there can be none."""

    @abstractmethod
    def unwrap(self, frame: bytes) -> bytes: ...


def framing_of(settings: FramingSettings | None, byte_order: ByteOrder, codec: str) -> Framing:
    kinds = (settings.length_bytes, settings.delimiter, settings.fixed_bytes) if settings else ()
    if settings is None or sum(kind is not None for kind in kinds) != 1:
        raise Mistake("'framing' needs exactly one of 'length_bytes', 'delimiter' and 'fixed_bytes'", "framing")
    if settings.length_bytes:
        return _Counted(settings, settings.length_bytes, byte_order)
    return _Delimited(mark_in(settings.delimiter, codec)) if settings.delimiter else _Fixed(settings.fixed_bytes or 0)


def mark_in(text: str, codec: str) -> bytes:
    try:
        return text.encode(codec)
    except UnicodeEncodeError:
        raise Mistake(f"the target's charset, {codec}, has no {text!r}") from None


class _Counted(Framing):
    def __init__(self, settings: FramingSettings, size: int, byte_order: ByteOrder) -> None:
        self._size = size
        self._byte_order = byte_order
        self._in_digits = settings.length_as == "digits"
        self._start, self._end = settings.length_at, settings.length_at + size
        self._uncounted = self._end if settings.counts_from is None else settings.counts_from
        self._longest = (10 if self._in_digits else 256) ** size - 1

    def wrap(self, content: bytes) -> bytes:
        length = len(content) + self._size - self._uncounted
        if length < 0 or len(content) < self._start:
            raise Failure.invalid_field("", "make a frame that is shorter than its header")
        if length > self._longest:
            raise Failure.too_large("The request's frame", self._longest)
        written = b"%0*d" % (self._size, length) if self._in_digits else length.to_bytes(self._size, self._byte_order)
        return content[: self._start] + written + content[self._start :]

    def frame_size(self, received: bytearray, seen_before: int) -> int | None:
        if len(received) < self._end:
            return None
        written = received[self._start : self._end]
        if self._in_digits and not written.strip().isdigit():
            raise ValueError("its length is not a number")
        size = self._uncounted + (int(written) if self._in_digits else int.from_bytes(written, self._byte_order))
        if size < self._end:
            raise ValueError("its length is less than its header's")
        return size

    def unwrap(self, frame: bytes) -> bytes:
        return frame[: self._start] + frame[self._end :]


class _Delimited(Framing):
    def __init__(self, delimiter: bytes) -> None:
        self._delimiter = delimiter

    def wrap(self, content: bytes) -> bytes:
        frame = content + self._delimiter
        if frame.index(self._delimiter) != len(content):
            raise Failure.invalid_field("", "cannot hold the bytes that end a frame")
        return frame

    def frame_size(self, received: bytearray, seen_before: int) -> int | None:
        at = received.find(self._delimiter, max(seen_before - len(self._delimiter), 0))
        return None if at < 0 else at + len(self._delimiter)

    def unwrap(self, frame: bytes) -> bytes:
        return frame[: -len(self._delimiter)]


class _Fixed(Framing):
    def __init__(self, size: int) -> None:
        self._size = size

    def wrap(self, content: bytes) -> bytes:
        return content

    def frame_size(self, received: bytearray, seen_before: int) -> int | None:
        return self._size

    def unwrap(self, frame: bytes) -> bytes:
        return frame
