"""PORT TARGET: FastMCP in its fastest mode, with one tool made from an OpenAPI document."""

import sys

import httpx2
from fastmcp import FastMCP

port, target = sys.argv[1:]
operation = {
    "operationId": "order",
    "parameters": [{"name": "order_id", "in": "path", "required": True, "schema": {"type": "string"}}],
    "responses": {"200": {"description": "The order."}},
}
document = {
    "openapi": "3.1.0",
    "info": {"title": "Shop", "version": "1"},
    "paths": {"/orders/{order_id}": {"get": operation}},
}
server = FastMCP.from_openapi(document, httpx2.AsyncClient(base_url=target, trust_env=False))
server.run(
    "http",
    show_banner=False,
    host="127.0.0.1",
    port=int(port),
    log_level="error",
    stateless_http=True,
    json_response=True,
)
