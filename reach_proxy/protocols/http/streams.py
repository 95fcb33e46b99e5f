"""Changes made to a reply while it streams. Each holds back no more than it has to."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable

from reach_proxy.call import Failure
from reach_proxy.mapping.compression import Decompressor
from reach_proxy.mapping.mask import Secrets
from reach_proxy.mapping.text import JsonCleaner


async def decompressed(stream: AsyncIterator[bytes], encoding: str) -> AsyncIterator[bytes]:
    try:
        decompressor = Decompressor(encoding)
        async for chunk in stream:
            for piece in decompressor.feed(chunk):
                yield piece
        decompressor.finish()
    except ValueError as error:
        raise Failure("upstream_failed", f"The target's reply cannot be read: {error}.") from error


async def cleaned(stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    cleaner = JsonCleaner()
    async for chunk in stream:
        yield cleaner.feed(chunk)
    yield cleaner.finish()


async def by_lines(stream: AsyncIterator[bytes], change: Callable[[bytes], bytes], limit: int) -> AsyncIterator[bytes]:
    """`change` gets whole lines."""
    unfinished = bytearray()
    try:
        async for chunk in stream:
            complete, newline, rest = chunk.rpartition(b"\n")
            if newline:
                lines = bytes(unfinished) + complete + newline
                unfinished.clear()
                yield change(lines)
            unfinished += rest
            if len(unfinished) > limit:
                raise Failure.too_large("A line of the target's reply", limit)
        yield change(bytes(unfinished))
    except ValueError as error:
        raise Failure("upstream_failed", "The rest of the target's reply is withheld: it cannot be masked.") from error


async def scrubbed(stream: AsyncIterator[bytes], secrets: Secrets) -> AsyncIterator[bytes]:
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


async def watched(stream: AsyncIterator[bytes], encoding: str, secrets: Secrets) -> AsyncIterator[bytes]:
    """Passes compressed bytes on untouched, and breaks off before any that complete a secret."""
    ending, longest = b"", max(map(len, secrets.needles), default=1)
    try:
        decompressor = Decompressor(encoding)
        async for chunk in stream:
            for piece in decompressor.feed(chunk):
                ending = ending[-longest:] + piece
                if secrets.are_in(ending):
                    raise ValueError("it repeats the gateway's credential")
            yield chunk
    except ValueError as error:
        raise Failure("upstream_failed", f"The target's reply is withheld: {error}.") from error
