"""An MCP call to a REST target, beside FastMCP."""

import os

from benchmarks.harness import comparison
from benchmarks.load import Request
from benchmarks.scenarios.http import order, plain_request

_META = {"io.modelcontextprotocol/clientCapabilities": {}, "io.modelcontextprotocol/protocolVersion": "2026-07-28"}


def tool_call(path, version):
    params = {"name": "order", "arguments": {"order_id": "SO1"}}
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": version}
    if version == "2026-07-28":
        params["_meta"] = _META
        headers |= {"Mcp-Method": "tools/call", "Mcp-Name": "order"}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return Request("POST", path, message, headers, expect=b"shipped")


def _register(version, label="1 kB", size=1000, callers=16):
    @comparison(f"MCP {version} to REST, {label}", goal=0.1, callers=callers)
    def _(stage):
        backend = stage.backend(order(size))
        route = {
            "id": "order",
            "target": "api",
            "params": {"required": ["order_id"], "properties": {"order_id": {"type": "string"}}},
            "request": {"method": "GET", "path": "/orders/{order_id}"},
        }
        config = {"targets": {"api": {"address": backend}}, "routes": [route]}
        offline = {**os.environ, "FASTMCP_CHECK_FOR_UPDATES": "off"}
        return [
            stage.gateway(config, tool_call("/_reach/mcp", version)),
            stage.peer("FastMCP", "fast_mcp", tool_call("/mcp", version), backend, env=offline),
            stage.peer("bare aiohttp, no MCP", "bare", plain_request(), backend),
        ]


_register("2026-07-28")
_register("2025-11-25")
_register("2026-07-28", "10 MB", 10**7, 2)
