"""A small HTTP client that costs far less than what it measures, and checks every answer."""

import asyncio
import itertools
import re
import time
from dataclasses import dataclass, field

from reach_proxy.values import encode

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_numbers = itertools.count()


@dataclass
class Request:
    """`expect` must be in each answer. `{n}` in the body or a header becomes a number that is new each time."""

    method: str
    target: str
    body: object = b""
    headers: dict = field(default_factory=dict)
    expect: bytes = b""
    status: int = 200

    def __post_init__(self):
        if not isinstance(self.body, bytes):
            self.body, self.headers = encode(self.body), {"Content-Type": "application/json", **self.headers}
        usual = {"Host": "127.0.0.1", "User-Agent": "benchmark/1", "Accept": "*/*"}
        lines = [f"{self.method} {self.target} HTTP/1.1", *(f"{k}: {v}" for k, v in (usual | self.headers).items())]
        self._head = "\r\n".join(lines).encode()
        self._varies = b"{n}" in self._head + self.body
        self._wire = self._framed(self._head, self.body)

    def _framed(self, head, body):
        return b"%s\r\nContent-Length: %d\r\n\r\n%s" % (head, len(body), body) if body else head + b"\r\n\r\n"

    def wire(self):
        if not self._varies:
            return self._wire
        number = b"%d" % next(_numbers)
        return self._framed(self._head.replace(b"{n}", number), self.body.replace(b"{n}", number))


class Connection:
    def __init__(self, port):
        self._port = port
        self._reader = self._writer = None

    async def open(self):
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port, limit=2**22)

    async def call(self, request):
        """The seconds that it took."""
        if self._writer is None:
            await self.open()
        began = time.perf_counter()
        self._writer.write(request.wire())
        head = await self._reader.readuntil(b"\r\n\r\n")
        length = _LENGTH.search(head)
        body = await self._reader.readexactly(int(length[1])) if length else await self._chunks()
        seconds = time.perf_counter() - began
        if int(head[9:12]) != request.status or request.expect not in body:
            raise RuntimeError(f"wrong answer to {request.target}: {head[:40]} {body[:400]}")
        if b"\r\nconnection: close" in head.lower():
            self.close()
        return seconds

    async def _chunks(self):
        parts = []
        while size := int(await self._reader.readline(), 16):
            parts.append((await self._reader.readexactly(size + 2))[:-2])
        await self._reader.readline()
        return b"".join(parts)

    def close(self):
        if self._writer:
            self._writer.close()
            self._writer = None


async def drive(port, request, seconds, callers, per_second=None):
    """Each call's latency. Callers go as fast as they are answered, or together at `per_second`."""
    latencies, ends = [], time.perf_counter() + seconds

    async def caller():
        connection = Connection(port)
        try:
            while True:
                latencies.append(await connection.call(request))
                if time.perf_counter() >= ends:
                    return
                if per_second:
                    await asyncio.sleep(max(0, callers / per_second - latencies[-1]))
        finally:
            connection.close()

    async with asyncio.timeout(seconds + 120):
        await asyncio.gather(*(caller() for _ in range(callers)))
    return latencies
