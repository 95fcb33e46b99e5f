"""The protocols that targets speak, each imported only when a target names it."""

from __future__ import annotations

from importlib import import_module
from typing import Any, cast

from reach_proxy.config.problems import Mistake
from reach_proxy.config.tree import suggest
from reach_proxy.protocols.base import Context, Exchange, Operation, Protocol, Ticket

__all__ = ["BUILT_IN", "Context", "Exchange", "Operation", "Protocol", "Ticket", "canonical_name", "protocol_named"]

ENTRY_POINT_GROUP = "reach_proxy.protocols"

BUILT_IN = {
    "http": "http.protocol:Http",
    "soap": "soap.protocol:Soap",
    "xml": "xml.protocol:Xml",
    "xmlrpc": "xmlrpc:XmlRpc",
    "jsonrpc": "jsonrpc:JsonRpc",
    "grpc": "grpc:Grpc",
    "sql": "sql:Sql",
    "nats": "nats:Nats",
    "websocket": "websocket:WebSocket",
    "tcp": "tcp:Tcp",
    "python": "python:Python",
    "node": "node:Node",
}
_ALIASES = {"rpc": "jsonrpc", "https": "http", "rest": "http"}


def canonical_name(name: str) -> str:
    return _ALIASES.get(name.lower(), name.lower())


def protocol_named(name: str) -> type[Protocol[Any, Any]]:
    if name in BUILT_IN:
        module, _, attribute = BUILT_IN[name].partition(":")
        return cast("type[Protocol[Any, Any]]", getattr(import_module(f"{__name__}.{module}"), attribute))
    from importlib.metadata import entry_points

    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if name not in plugins.names:
        raise Mistake(f"unknown protocol {name!r}{suggest(name, [*BUILT_IN, *plugins.names])}", "protocol")
    return cast("type[Protocol[Any, Any]]", plugins[name].load())
