"""Scripted targets on loopback, which see requests exactly as they were sent and can misbehave on purpose."""

import asyncio
import inspect
import json
from dataclasses import dataclass
from decimal import Decimal

from multidict import CIMultiDict

from reach_proxy.values import encode


@dataclass
class Seen:
    """One request. A script answers it with `send`, writes raw bytes with `write`, or returns to hang up."""

    method: str
    target: str
    headers: CIMultiDict
    body: bytes
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    number_on_connection: int
    answered: bool = False

    @property
    def json(self):
        return json.loads(self.body, parse_float=Decimal)

    def send(self, body=b"{}", status=200, kind="application/json", headers=()):
        body = body if isinstance(body, bytes) else encode(body)
        lines = [f"HTTP/1.1 {status} Scripted", f"Content-Length: {len(body)}"]
        lines += [f"Content-Type: {kind}"] if kind else []
        lines += [f"{name}: {value}" for name, value in (headers.items() if isinstance(headers, dict) else headers)]
        self.write("\r\n".join([*lines, "", ""]).encode("latin-1") + (b"" if self.method == "HEAD" else body))
        self.answered = True

    def write(self, data):
        self.writer.write(data)

    def start_chunked(self, kind="text/event-stream", extra=""):
        self.write(f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nTransfer-Encoding: chunked\r\n{extra}\r\n".encode())

    def chunk(self, data):
        """An empty chunk ends the reply."""
        self.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.answered = not data

    async def hang(self):
        """Returns when the gateway closes the connection."""
        await self.reader.read()


class Target:
    def __init__(self, script=None):
        self.script = script or Seen.send
        self.seen = []
        self.open_connections = 0
        self._tasks = set()

    async def start(self, port=0, host="127.0.0.1", ssl=None):
        self._server = await asyncio.start_server(self._serve, host, port, ssl=ssl, limit=2**20, backlog=2048)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"{'https' if ssl else 'http'}://{host}:{self.port}"
        return self

    async def stop(self):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        self.open_connections += 1
        try:
            for number in range(1, 10**9):
                line, *lines = (await reader.readuntil(b"\r\n\r\n"))[:-4].decode("latin-1").split("\r\n")
                headers = CIMultiDict(each.partition(": ")[::2] for each in lines)
                seen = Seen(*line.split(" ")[:2], headers, await _body(reader, headers), reader, writer, number)
                self.seen.append(seen)
                if inspect.isawaitable(outcome := self.script(seen)):
                    await outcome
                await writer.drain()
                if not seen.answered:
                    break
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            pass
        finally:
            self.open_connections -= 1
            self._tasks.discard(asyncio.current_task())
            writer.close()


async def _body(reader, headers):
    if "Transfer-Encoding" not in headers:
        return await reader.readexactly(int(headers.get("Content-Length", 0)))
    parts = []
    while size := int(await reader.readuntil(b"\r\n"), 16):
        parts.append((await reader.readexactly(size + 2))[:-2])
    await reader.readuntil(b"\r\n")
    return b"".join(parts)
