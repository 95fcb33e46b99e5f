"""A small target, and the ways in which the official Python client reaches it."""

import os
from base64 import b64decode
from contextlib import asynccontextmanager

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from tests.support.gateways import REACH

PIXEL = b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==")
STATELESS = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


async def serve_shop(seen, may_answer):
    path = seen.target.partition("?")[0]
    if path == "/orders/SO404":
        seen.send({"message": "No such order"}, 404)
    elif path.startswith("/orders/"):
        seen.send({"id": path.rpartition("/")[2], "status": "已发货"})
    elif path == "/label":
        seen.send(PIXEL, kind="image/png")
    elif path == "/invoice":
        seen.send(b"%PDF-1.7\xff", kind="application/pdf")
    else:
        if path == "/slow":
            await may_answer.wait()
        seen.send(seen.body)


def config_for(url):
    def route(name, method, path, **more):
        return {"id": name, "target": "shop", "request": {"method": method, "path": path}, **more}

    order_id = {"type": "string", "x-mcp-header": "Order"}
    order = {"required": ["order_id"], "properties": {"order_id": order_id, "anything": True}}
    return {
        "targets": {"shop": {"address": url}},
        "routes": [
            route("order_query", "GET", "/orders/{order_id}", params=order, description="Look up an order."),
            route("label", "GET", "/label"),
            route("invoice", "GET", "/invoice"),
            route("refund", "POST", "/refunds"),
            route("slow_refund", "POST", "/slow"),
        ],
    }


@asynccontextmanager
async def over_http(gateway, mode="auto", headers=None):
    async with httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http:
        transport = streamable_http_client(f"{gateway.url}/_reach/mcp", http_client=http)
        async with mcp.Client(transport, mode=mode) as client:
            yield client


def over_stdio(*arguments, mode="auto", cwd=None, env=None):
    command, *rest = *REACH, "mcp", *map(str, arguments)
    server = mcp.StdioServerParameters(command=command, args=rest, cwd=cwd, env={**os.environ, **(env or {})})
    return mcp.Client(server, mode=mode)


def request(method, params=None, request_id=1):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params or {}}


def tool_call(name, arguments=None, meta=None, request_id=1):
    return request("tools/call", {"name": name, "arguments": arguments, "_meta": meta}, request_id)


def cancellation(request_id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id}}


async def post(gateway, message, headers=None):
    return await gateway.send("POST", "/_reach/mcp", message, headers)
