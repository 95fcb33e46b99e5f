"""PORT [NATS_ADDRESS]: echoes WebSocket messages, and NATS requests on the subject `orders`."""

import sys

import nats
import uvloop
from websockets.asyncio.server import serve


async def echo(socket):
    async for message in socket:
        await socket.send(message)


async def respond(message):
    await message.respond(message.data)


async def main(port, nats_address=None):
    if nats_address:
        client = await nats.connect(nats_address)
        await client.subscribe("orders", cb=respond)
        await client.flush()
    async with serve(echo, "127.0.0.1", int(port)) as server:
        await server.serve_forever()


uvloop.run(main(*sys.argv[1:]))
