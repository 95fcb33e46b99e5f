"""A TCP relay in front of a real server, which breaks the connection at a chosen moment."""

import asyncio
from contextlib import suppress


class Relay:
    def __init__(self, upstream_port):
        self._upstream_port = upstream_port
        self._tasks = set()
        self._writers = set()
        self.connections = 0
        self.is_frozen = False
        """Nothing passes either way, and nothing is closed."""
        self.cut_when = None
        """Awaited before each piece of a reply passes. When it gives true, the connection ends instead."""

    async def start(self, port=0):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", port)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def _serve(self, from_client, to_client):
        self.connections += 1
        self._tasks.add(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._upstream_port)
        self._writers |= {to_client, to_server}
        pumps = [self._pump(from_client, to_server, False), self._pump(from_server, to_client, True)]
        with suppress(asyncio.CancelledError):
            await asyncio.gather(*pumps)

    async def _pump(self, reader, writer, is_reply):
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                if is_reply and self.cut_when and await self.cut_when():
                    break
                if not self.is_frozen and not writer.is_closing():
                    writer.write(data)
        writer.close()

    async def hang_up(self):
        """Closes every connection, as a server that restarts does, and lets the other ends notice."""
        for writer in self._writers:
            writer.close()
        await asyncio.gather(*self._tasks)
        await asyncio.sleep(0.05)

    async def stop(self):
        self._server.close()
        await self.hang_up()
