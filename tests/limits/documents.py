"""JSON of an exact size or depth, compressed in each encoding that the gateway reads."""

import gzip
import zlib
from functools import cache, partial

import brotli

try:
    from compression import zstd
except ImportError:
    from backports import zstd

KIB, MIB, GIB = 2**10, 2**20, 2**30
JSON = {"Content-Type": "application/json"}
PACKERS = {
    "identity": bytes,
    "gzip": partial(gzip.compress, compresslevel=1),
    "deflate": partial(zlib.compress, level=1),
    "br": partial(brotli.compress, quality=1),
    "zstd": zstd.compress,
}


def padded(size, start=b'{"a":"', end=b'"}'):
    return start + b"x" * (size - len(start) - len(end)) + end


def nested(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth


@cache
def bomb(encoding):
    """Under a megabyte, which unpacks to 512 MiB."""
    piece = b" " * MIB
    if encoding == "br":
        packer = brotli.Compressor(quality=1)
        return b"".join(packer.process(piece) for _ in range(512)) + packer.finish()
    if encoding == "deflate":
        packer = zlib.compressobj(wbits=-15)
        return (packer.compress(piece) + packer.flush(zlib.Z_FULL_FLUSH)) * 512 + packer.flush()
    return {"gzip": gzip.compress, "zstd": zstd.compress}[encoding](piece) * 512


async def in_chunks(body, times=1):
    """A request's body of unknown length."""
    for _ in range(times):
        for at in range(0, len(body), MIB):
            yield body[at : at + MIB]
