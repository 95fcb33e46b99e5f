"""The only changes made to a passed-through reply: JSON is cleaned, fields are masked, our own secrets are hidden.

A body that needs none of them keeps its bytes, compressed or not.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator

from reach_proxy.call import Call, Failure, Reply
from reach_proxy.mapping.compression import Decompressor, is_compressed
from reach_proxy.mapping.mask import Mask, Secrets
from reach_proxy.mapping.text import (
    JsonCleaner,
    clean_json,
    codec_of,
    is_json_type,
    parse_content_type,
    read_json,
    to_utf8,
)
from reach_proxy.protocols.http.transport import Transport
from reach_proxy.protocols.http.wire import chain
from reach_proxy.values import LARGE, encode

READ_AHEAD_BYTES = 16 * 1024 * 1024
"""Cleaning changes a body's length or compression, so this much JSON is looked at before the head is passed on."""
_PAUSE_SECONDS = 0.25
_BY_LINE = ("text/event-stream", "application/x-ndjson", "application/jsonl")
_DESCRIBE_THE_OLD_BODY = ("Content-Encoding", "Content-Length", "Content-MD5", "Content-Digest", "Digest")


class ReplyFilter:
    def __init__(self, transport: Transport, charset: str | None, mask: Mask | None) -> None:
        self._transport = transport
        self._charset = charset
        self._mask = mask

    async def apply(self, reply: Reply, secrets: Secrets | None, call: Call) -> None:
        media_type, declared = parse_content_type(reply.headers.get("Content-Type", ""))
        is_json = is_json_type(media_type) and reply.status != 206
        if self._mask:
            secrets = self._mask.secrets_in(call.params) | (secrets or Secrets())
        if secrets:
            reply.headers = type(reply.headers)(
                (name, secrets.scrub_data(value)) for name, value in reply.headers.items()
            )
        elif not is_json and not self._mask:
            return
        if reply.stream is not None:
            if self._mask and media_type not in _BY_LINE and reply.status != 101:
                await self._transport.read_whole(reply)
            elif is_json:
                is_json = await self._read_ahead(reply, declared)
        if reply.stream is not None:
            self._filter_stream(reply, reply.stream, is_json, secrets)
        elif reply.body:
            await self._filter_body(reply, media_type, declared, is_json, secrets)

    async def _filter_body(
        self, reply: Reply, media_type: str, declared: str | None, is_json: bool, secrets: Secrets | None
    ) -> None:
        plain = reply.body
        if is_compressed(reply.headers.get("Content-Encoding")):
            try:
                plain = await self._transport.decompressed(reply)
            except Failure:
                if self._mask or secrets:
                    raise
                return
        if len(plain) > LARGE:
            body, in_utf8 = await asyncio.to_thread(self._changed, plain, reply, media_type, declared, is_json)
        else:
            body, in_utf8 = self._changed(plain, reply, media_type, declared, is_json)
        if secrets:
            body = secrets.scrub_bytes(body)
        if body is not plain and body != plain:
            reply.body = body
            _forget_old_body(reply)
            if in_utf8 and (declared or self._charset):
                reply.headers["Content-Type"] = f"{media_type}; charset=utf-8"

    def _changed(
        self, plain: bytes, reply: Reply, media_type: str, declared: str | None, is_json: bool
    ) -> tuple[bytes, bool]:
        """The body to pass on, and whether it was rewritten in UTF-8."""
        if not is_json and not self._mask:
            return plain, False
        try:
            utf8 = to_utf8(plain, self._charset, declared)
            if self._mask and media_type in _BY_LINE:
                return b"".join(_masked_line(line, self._mask) for line in utf8.splitlines(keepends=True)), True
            if self._mask:
                return _masked_json(utf8, self._mask), True
        except ValueError as error:
            if self._mask:
                raise _withheld(reply.status) from error
            return plain, False
        cleaned = clean_json(utf8)
        has_mark = utf8 is not plain and plain[:2] in (b"\xef\xbb", b"\xff\xfe", b"\xfe\xff")
        return (cleaned, True) if has_mark or cleaned != utf8 else (plain, False)

    async def _read_ahead(self, reply: Reply, declared: str | None) -> bool:
        """Reads JSON to its end if that comes soon. Otherwise says whether to clean it as it streams."""
        assert reply.stream is not None
        stream, encoding = reply.stream, reply.headers.get("Content-Encoding")
        length = int(reply.headers.get("Content-Length", -1))
        if 0 <= length <= READ_AHEAD_BYTES:
            await self._transport.read_whole(reply)
            return True
        if length < 0 and not is_compressed(encoding):
            return self._is_utf8(b"", declared)
        seen: list[bytes] = []
        size = 0
        while size < (READ_AHEAD_BYTES if length < 0 else LARGE):
            pending = asyncio.ensure_future(anext(stream, b""))
            reply.on_close.append(lambda pending=pending: _abandon(pending))  # type: ignore[misc]
            if not (await asyncio.wait([pending], timeout=_PAUSE_SECONDS))[0]:
                stream = _after(pending, stream)
                break
            reply.on_close.pop()
            if not (chunk := pending.result()):
                reply.body, reply.stream = b"".join(seen), None
                reply.close()
                return True
            seen.append(chunk)
            size += len(chunk)
        beginning = b"".join(seen[:4])
        reply.stream = chain(seen, stream)
        try:
            if encoding and is_compressed(encoding):
                beginning = next(Decompressor(encoding).feed(beginning), b"")
        except ValueError:
            return False
        cleaner = JsonCleaner()
        return self._is_utf8(beginning, declared) and cleaner.feed(beginning) + cleaner.finish() != beginning

    def _is_utf8(self, beginning: bytes, declared: str | None) -> bool:
        try:
            return codec_of(beginning, self._charset, declared).startswith("utf-8")
        except ValueError:
            return False

    def _filter_stream(self, reply: Reply, stream: AsyncIterator[bytes], clean: bool, secrets: Secrets | None) -> None:
        if reply.status == 101:
            if self._mask:
                raise _withheld(reply.status)
            return
        encoding = reply.headers.get("Content-Encoding", "")
        if clean or self._mask:
            stream = _decompressed(stream, encoding) if is_compressed(encoding) else stream
            stream = _masked_lines(stream, self._mask, self._transport.reply_limit) if self._mask else _cleaned(stream)
            _forget_old_body(reply)
        elif secrets and is_compressed(encoding):
            reply.stream = _watched(stream, encoding, secrets)
            return
        reply.stream = _scrubbed(stream, secrets) if secrets and secrets.needles else stream


def _forget_old_body(reply: Reply) -> None:
    for name in _DESCRIBE_THE_OLD_BODY:
        reply.headers.popall(name, None)


def _withheld(status: int | None = None) -> Failure:
    message = "The target's reply is withheld: it must be masked, and it is not JSON that can be read."
    return Failure("upstream_failed", message, upstream_status=status)


def _masked_json(utf8: bytes, mask: Mask) -> bytes:
    return encode(mask.apply_to_reply(read_json(utf8)))


def _masked_line(line: bytes, mask: Mask) -> bytes:
    """One line of server-sent events or of JSON Lines."""
    content = line.rstrip(b"\r\n")
    payload = content.removeprefix(b"data:").strip()
    if payload in (b"", b"[DONE]") or content.startswith((b"event:", b"id:", b"retry:")):
        return line
    if content.startswith(b":"):
        return b":" + line[len(content) :]
    return (b"data: " if content.startswith(b"data:") else b"") + _masked_json(payload, mask) + line[len(content) :]


def _abandon(pending: asyncio.Future[bytes]) -> None:
    if not pending.cancel() and not pending.cancelled():
        pending.exception()


async def _after(pending: asyncio.Future[bytes], stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield await pending
    async for chunk in stream:
        yield chunk


async def _decompressed(stream: AsyncIterator[bytes], encoding: str) -> AsyncIterator[bytes]:
    try:
        decompressor = Decompressor(encoding)
        async for chunk in stream:
            for piece in decompressor.feed(chunk):
                yield piece
        decompressor.finish()
    except ValueError as error:
        raise Failure("upstream_failed", f"The target's reply cannot be read: {error}.") from error


async def _cleaned(stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    cleaner = JsonCleaner()
    async for chunk in stream:
        yield cleaner.feed(chunk)
    yield cleaner.finish()


async def _masked_lines(stream: AsyncIterator[bytes], mask: Mask, limit: int) -> AsyncIterator[bytes]:
    unfinished = bytearray()
    try:
        async for chunk in stream:
            complete, newline, rest = chunk.rpartition(b"\n")
            if newline:
                lines = (bytes(unfinished) + complete + newline).splitlines(keepends=True)
                unfinished.clear()
                yield b"".join(_masked_line(line, mask) for line in lines)
            unfinished += rest
            if len(unfinished) > limit:
                raise Failure.too_large("A line of the target's reply", limit)
        yield _masked_line(bytes(unfinished), mask)
    except ValueError as error:
        raise _withheld() from error


async def _scrubbed(stream: AsyncIterator[bytes], secrets: Secrets) -> AsyncIterator[bytes]:
    """Holds back only an ending that could be the start of a secret."""
    held = b""
    async for chunk in stream:
        chunk = secrets.scrub_bytes(held + chunk)
        cut = min(_start_of_unfinished(needle, chunk) for needle in secrets.needles)
        held = chunk[cut:]
        yield chunk[:cut]
    yield held


def _start_of_unfinished(needle: bytes, chunk: bytes) -> int:
    at = chunk.find(needle[0], max(0, len(chunk) - len(needle) + 1))
    while at >= 0 and not needle.startswith(chunk[at:]):
        at = chunk.find(needle[0], at + 1)
    return at if at >= 0 else len(chunk)


async def _watched(stream: AsyncIterator[bytes], encoding: str, secrets: Secrets) -> AsyncIterator[bytes]:
    """Passes compressed bytes on untouched, and breaks off before any that complete a secret."""
    ending, longest = b"", max(map(len, secrets.needles), default=1)
    try:
        decompressor = Decompressor(encoding)
        async for chunk in stream:
            for piece in decompressor.feed(chunk):
                ending = ending[-longest:] + piece
                if any(needle in ending for needle in secrets.needles):
                    raise ValueError("it repeats the gateway's credential")
            yield chunk
    except ValueError as error:
        raise Failure("upstream_failed", f"The target's reply is withheld: {error}.") from error
