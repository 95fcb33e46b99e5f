"""PORT FILE CONTENT_TYPE: answers every request with the file. `/hang`, `/events` and `/download/MEGABYTES` differ."""

import asyncio
import re
import sys
from contextlib import suppress
from pathlib import Path

import uvloop

port, file, content_type = sys.argv[1:]
body = Path(file).read_bytes()
head = b"HTTP/1.1 200 OK\r\nServer: backend\r\nDate: Sat, 02 Jan 2027 12:00:00 GMT\r\nContent-Type: %s\r\n%s\r\n\r\n"
answer = head % (content_type.encode(), b"Content-Length: %d" % len(body)) + body
length_header = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


async def serve(reader, writer):
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            request = await reader.readuntil(b"\r\n\r\n")
            if length := length_header.search(request):
                await reader.readexactly(int(length[1]))
            path = request.split(b" ", 2)[1]
            if path.startswith((b"/hang", b"/events")):
                if path.startswith(b"/events"):
                    writer.write(head % (b"text/event-stream", b"Transfer-Encoding: chunked") + b"9\r\ndata: 1\n\n\r\n")
                await reader.read()
                break
            if path.startswith(b"/download/"):
                megabytes = int(path.removeprefix(b"/download/"))
                writer.write(head % (b"application/octet-stream", b"Content-Length: %d" % (megabytes * 10**6)))
                for _ in range(megabytes):
                    writer.write(bytes(10**6))
                    await writer.drain()
            else:
                writer.write(answer)
    writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", int(port), backlog=4096, limit=2**22)
    await server.serve_forever()


uvloop.run(main())
