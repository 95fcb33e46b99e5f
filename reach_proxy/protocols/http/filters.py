"""The only changes made to a passed-through reply: JSON is cleaned, fields are masked, our own secrets are hidden.

A body that needs none of them keeps its bytes, compressed or not.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial

from reach_proxy.call import Call, Failure, Reply, forget_old_body
from reach_proxy.mapping.compression import Decompressor, is_compressed
from reach_proxy.mapping.mask import HIDDEN, Mask, Secrets
from reach_proxy.mapping.text import (
    JsonCleaner,
    clean_json,
    codec_of,
    has_controls,
    is_json_type,
    parse_content_type,
    read_json,
    to_utf8,
)
from reach_proxy.protocols.http import streams
from reach_proxy.protocols.http.transport import Transport
from reach_proxy.protocols.http.wire import chain
from reach_proxy.values import LARGE, PastLimit, encode, sized

Hide = Callable[[bytes], bytes]
"""Masks one JSON text. It raises `ValueError` for anything else."""

READ_AHEAD_BYTES = 16 * 1024 * 1024
"""Cleaning changes a body's length or compression, so this much JSON is looked at before the head is passed on."""
_PAUSE_SECONDS = 0.25
BY_LINE = ("text/event-stream", "application/x-ndjson", "application/jsonl")


class ReplyFilter:
    def __init__(self, transport: Transport, charset: str | None, mask: Mask | None) -> None:
        self._transport = transport
        self._charset = charset
        self._mask = mask

    async def apply(self, reply: Reply, secrets: Secrets | None, call: Call) -> None:
        media_type, declared = parse_content_type(reply.headers.get("Content-Type", ""))
        is_json = is_json_type(media_type) and reply.status != 206
        hide = None
        if self._mask:
            if reply.status == 206:
                raise _withheld(reply.status)
            secrets = self._mask.secrets_in(call.params) | (secrets or Secrets())
            for name in filter(self._mask.covers_header, list(reply.headers)):
                reply.headers[name] = HIDDEN
            hide = partial(_masked_json, self._mask, secrets)
        if secrets:
            reply.headers = type(reply.headers)(
                (name, secrets.scrub_data(value)) for name, value in reply.headers.items()
            )
        elif not is_json and not self._mask:
            return
        if reply.stream is not None:
            if self._mask and media_type not in BY_LINE and reply.status != 101:
                await self._transport.read_whole(reply)
            elif is_json:
                is_json = await self._read_ahead(reply, declared)
        if reply.stream is not None:
            self._filter_stream(reply, reply.stream, is_json, hide, None if hide else secrets)
        elif reply.body:
            await self._filter_body(reply, is_json, hide, None if hide else secrets)

    async def _filter_body(self, reply: Reply, is_json: bool, hide: Hide | None, secrets: Secrets | None) -> None:
        plain = reply.body
        if is_compressed(reply.headers.get("Content-Encoding")):
            try:
                plain = await self._transport.decompressed(reply)
            except Failure:
                if hide or secrets:
                    raise
                return
        rewritten = await sized(len(plain), self._rewritten, plain, reply, hide) if is_json or hide else None
        body = plain if rewritten is None else rewritten
        if secrets:
            body = secrets.scrub_bytes(body)
        if body is not plain and body != plain:
            reply.body = body
            forget_old_body(reply.headers)
            media_type, declared = parse_content_type(reply.headers.get("Content-Type", ""))
            if rewritten is not None and (declared or self._charset):
                reply.headers["Content-Type"] = f"{media_type}; charset=utf-8"

    def _rewritten(self, plain: bytes, reply: Reply, hide: Hide | None) -> bytes | None:
        """The body in UTF-8, masked or cleaned; None if it needs neither."""
        media_type, declared = parse_content_type(reply.headers.get("Content-Type", ""))
        try:
            utf8 = to_utf8(plain, self._charset, declared)
            if hide:
                return _masked_lines(utf8, hide) if media_type in BY_LINE else hide(utf8)
        except PastLimit as error:
            raise Failure("too_large", f"The target's reply must be masked and cannot be read: {error}.") from error
        except ValueError as error:
            if hide:
                raise _withheld(reply.status) from error
            return None
        cleaned = clean_json(utf8)
        has_mark = utf8 is not plain and plain[:2] in (b"\xef\xbb", b"\xff\xfe", b"\xfe\xff")
        return cleaned if has_mark or cleaned != utf8 else None

    async def _read_ahead(self, reply: Reply, declared: str | None) -> bool:
        """Reads JSON to its end if that comes soon. Otherwise says whether to clean it as it streams."""
        assert reply.stream is not None
        stream, encoding = reply.stream, reply.headers.get("Content-Encoding")
        length = int(reply.headers.get("Content-Length", -1))
        if 0 <= length <= READ_AHEAD_BYTES:
            chunks = [chunk async for chunk in stream]
            reply.close()
            is_plain = length > LARGE and not is_compressed(encoding) and chunks[0][:1] in (b"{", b"[")
            if is_plain and not any(map(has_controls, [*chunks[:-1], chunks[-1].rstrip(b"\r\n")])):
                # Joining them would cost more than all the rest of relaying them.
                reply.stream = chain(chunks, stream)
                return False
            reply.body, reply.stream = b"".join(chunks), None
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

    def _filter_stream(
        self, reply: Reply, stream: AsyncIterator[bytes], clean: bool, hide: Hide | None, secrets: Secrets | None
    ) -> None:
        if reply.status == 101:
            if hide:
                raise _withheld(reply.status)
            return
        encoding = reply.headers.get("Content-Encoding", "")
        if clean or hide:
            stream = streams.decompressed(stream, encoding) if is_compressed(encoding) else stream
            if hide:
                stream = streams.by_lines(stream, partial(_masked_lines, hide=hide), self._transport.reply_limit)
            else:
                stream = streams.cleaned(stream)
            forget_old_body(reply.headers)
        elif secrets and is_compressed(encoding):
            reply.stream = streams.watched(stream, encoding, secrets)
            return
        reply.stream = streams.scrubbed(stream, secrets) if secrets and secrets.needles else stream


def _withheld(status: int | None = None) -> Failure:
    message = "The target's reply is withheld: it must be masked, and it is not JSON that can be read."
    return Failure("upstream_failed", message, upstream_status=status)


def _masked_json(mask: Mask, secrets: Secrets, utf8: bytes) -> bytes:
    return encode(secrets.scrub_data(mask.apply_to_reply(read_json(utf8))))


def _masked_lines(utf8: bytes, hide: Hide) -> bytes:
    return b"".join(_masked_line(line, hide) for line in utf8.splitlines(keepends=True))


def _masked_line(line: bytes, hide: Hide) -> bytes:
    """One line of server-sent events or of JSON Lines."""
    content = line.rstrip(b"\r\n")
    payload = content.removeprefix(b"data:").strip()
    if payload in (b"", b"[DONE]") or content.startswith((b"event:", b"id:", b"retry:")):
        return line
    if content.startswith(b":"):
        return b":" + line[len(content) :]
    return (b"data: " if content.startswith(b"data:") else b"") + hide(payload) + line[len(content) :]


def _abandon(pending: asyncio.Future[bytes]) -> None:
    if not pending.cancel() and not pending.cancelled():
        pending.exception()


async def _after(pending: asyncio.Future[bytes], stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield await pending
    async for chunk in stream:
        yield chunk
