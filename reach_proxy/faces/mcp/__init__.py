"""The MCP face: a tools-only server, over Streamable HTTP and over standard input and output."""

from reach_proxy.faces.mcp.http import serve

__all__ = ["serve"]
