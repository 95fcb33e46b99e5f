"""PORT PROTOCOL ADDRESS: an aiohttp handler that makes one call with the protocol's own library, and nothing else."""

import asyncio
import itertools
import json
import sqlite3
import struct
import sys

import aiohttp
import uvloop
from aiohttp import web
from yarl import URL

port, protocol, address = sys.argv[1:]
CONNECTIONS = 10


async def postgresql():
    import asyncpg

    async def keep_as_it_is(connection):
        """The pool would otherwise spend a round trip on resetting each connection."""

    pool = await asyncpg.create_pool(address, max_size=CONNECTIONS, reset=keep_as_it_is)

    async def call(params):
        return [dict(row) for row in await pool.fetch("SELECT * FROM orders WHERE id = $1", params["id"])]

    return call


async def mysql():
    import aiomysql

    url = URL(address)
    account = {"user": url.user, "password": url.password.encode().decode("latin-1"), "db": url.name}
    pool = await aiomysql.create_pool(host=url.host, port=url.port, maxsize=CONNECTIONS, autocommit=True, **account)

    async def call(params):
        async with pool.acquire() as connection, connection.cursor(aiomysql.DictCursor) as cursor:
            await cursor.execute("SELECT * FROM orders WHERE id = %(id)s", params)
            return await cursor.fetchall()

    return call


async def sqlite():
    database = sqlite3.connect(address.removeprefix("sqlite:///"), check_same_thread=False)
    database.row_factory = sqlite3.Row

    def query(params):
        return [dict(row) for row in database.execute("SELECT * FROM orders WHERE id = :id", params)]

    return lambda params: asyncio.to_thread(query, params)


async def grpc():
    from google.protobuf.json_format import MessageToDict, ParseDict
    from grpc import aio

    from tests.protocols.servers import shop_modules

    messages, stubs, _ = shop_modules()
    orders = stubs.OrdersStub(aio.insecure_channel(address))

    async def call(params):
        return MessageToDict(await orders.Echo(ParseDict(params, messages.Order()), timeout=30))

    return call


async def jsonrpc():
    session = aiohttp.ClientSession()

    async def call(params):
        async with session.post(address, json={"jsonrpc": "2.0", "id": 1, "method": "get", "params": params}) as reply:
            return (await reply.json())["result"]

    return call


async def nats():
    from nats import connect

    client = await connect(address)

    async def call(params):
        return json.loads((await client.request("orders", json.dumps(params).encode(), timeout=30)).data)

    return call


async def websocket():
    socket, numbers, waiting = await aiohttp.ClientSession().ws_connect(address), itertools.count(), {}

    async def listen():
        async for message in socket:
            reply = message.json()
            waiting.pop(reply.pop("id")).set_result(reply)

    async def call(params):
        number = next(numbers)
        waiting[number] = reply = asyncio.Future()
        await socket.send_json({"id": number, **params})
        return await reply

    call.listener = asyncio.create_task(listen())
    return call


async def tcp():
    idle = []

    async def call(params):
        reader, writer = idle.pop() if idle else await asyncio.open_connection(*address.split(":"))
        key = params["key"].encode()
        writer.write(struct.pack(">HHII12x", 0x8000, len(key), 0, len(key)) + key)
        extras, length = struct.unpack(">4xB3xI12x", await reader.readexactly(24))
        value = (await reader.readexactly(length))[extras:].decode()
        idle.append((reader, writer))
        return value

    return call


async def html():
    import lxml.html
    from lxml.cssselect import CSSSelector

    session, heading, rows = aiohttp.ClientSession(), CSSSelector("h1"), CSSSelector("table tr")

    async def call(params):
        async with session.get(address) as reply:
            page = lxml.html.fromstring(await reply.text())
        names, *lines = ([cell.text_content() for cell in row] for row in rows(page))
        return {
            "status": heading(page)[0].text_content(),
            "lines": [dict(zip(names, line, strict=True)) for line in lines],
        }

    return call


async def application():
    call = await globals()[protocol]()

    async def handle(request):
        return web.json_response(await call(await request.json()))

    made = web.Application()
    made.router.add_post("/{path:.*}", handle)
    return made


web.run_app(application(), host="127.0.0.1", port=int(port), access_log=None, print=None, loop=uvloop.new_event_loop())
