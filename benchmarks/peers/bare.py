"""PORT TARGET: the least that a proxy on aiohttp and uvloop can do. No routing, log, limit or record."""

import sys

import aiohttp
import uvloop
from aiohttp import web

port, target = sys.argv[1:]
HOP_BY_HOP = {"host", "connection", "content-length", "transfer-encoding"}
SESSION = web.AppKey("session", aiohttp.ClientSession)


async def proxy(request):
    headers = {name: value for name, value in request.headers.items() if name.lower() not in HOP_BY_HOP}
    session, body = request.app[SESSION], await request.read() or None
    async with session.request(request.method, target + request.path_qs, headers=headers, data=body) as reply:
        headers = {name: value for name, value in reply.headers.items() if name.lower() not in HOP_BY_HOP}
        return web.Response(status=reply.status, headers=headers, body=await reply.read())


async def client(application):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), auto_decompress=False) as session:
        application[SESSION] = session
        yield


application = web.Application(client_max_size=2**27)
application.cleanup_ctx.append(client)
application.router.add_route("*", "/{path:.*}", proxy)
web.run_app(
    application,
    host="127.0.0.1",
    port=int(port),
    access_log=None,
    print=None,
    backlog=2048,
    loop=uvloop.new_event_loop(),
)
