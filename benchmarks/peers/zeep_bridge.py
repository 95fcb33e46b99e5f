"""A SOAP bridge as one would first write it, from aiohttp and plain zeep: PORT WSDL ADDRESS."""

import json
import sys

import aiohttp
import requests
import uvloop
import zeep
from aiohttp import web
from lxml import etree

port, wsdl, address = sys.argv[1:]
client = zeep.Client(wsdl)
binding = next(iter(client.wsdl.bindings.values()))


async def application():
    session = aiohttp.ClientSession()

    async def call(request):
        envelope = client.create_message(client.service, "List", **await request.json())
        async with session.post(address, data=etree.tostring(envelope)) as reply:
            response = requests.Response()
            response.status_code, response._content = reply.status, await reply.read()
        rows = binding.process_reply(client, binding.get("List"), response)
        return web.Response(text=json.dumps(zeep.helpers.serialize_object(rows), default=str))

    made = web.Application()
    made.router.add_post("/{path:.*}", call)
    return made


web.run_app(application(), host="127.0.0.1", port=int(port), access_log=None, print=None, loop=uvloop.new_event_loop())
