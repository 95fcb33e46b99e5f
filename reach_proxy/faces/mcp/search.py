"""Search mode: four tools that find, describe and call the others, however many those are."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from reach_proxy.call import Call, Failure, Result
from reach_proxy.config.tree import suggest
from reach_proxy.faces.mcp.listing import listed
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.params import ParamSchema
from reach_proxy.routing.route import Route
from reach_proxy.values import JsonObject, shorten

MOST_LISTED = 40
"""Above this many tools, `mcp.mode: auto` turns to search."""

SEARCH, DESCRIBE, READ, WRITE = "search_tools", "describe_tool", "call_read_tool", "call_write_tool"

_NAME = {"type": "string"}
_ARGUMENTS = {"type": "object", "additionalProperties": True}
_QUERY = {"type": "string", "description": "The task, in a few words.", "maxLength": 2000}
_LIMIT = {"type": "integer", "minimum": 1, "maximum": 50, "default": 8}
_TOOLS: dict[str, tuple[str, JsonObject]] = {
    SEARCH: ("Find which of {count} tools suit a task. Start here.", {"query": _QUERY, "limit": _LIMIT}),
    DESCRIBE: ("Give the arguments that a found tool takes, and what it returns.", {"name": _NAME}),
    READ: ("Call a found tool whose effect is read. It changes nothing.", {"name": _NAME, "arguments": _ARGUMENTS}),
    WRITE: ("Call a found tool whose effect is write.", {"name": _NAME, "arguments": _ARGUMENTS}),
}
_SCHEMAS = {
    role: ParamSchema({"type": "object", "properties": params, "required": list(params)[:1]}, written=True)
    for role, (_, params) in _TOOLS.items()
}
_PREFIX = "reach_"


def is_searching(pipeline: Pipeline, routes: Sequence[Route]) -> bool:
    mode = pipeline.table.settings.mcp.mode
    return mode == "search" or (mode == "auto" and len(routes) > MOST_LISTED)


def _name_of(pipeline: Pipeline, role: str) -> str:
    """A route keeps its name, and the search tool gives way."""
    while role in pipeline.table.router.by_id:
        role = _PREFIX + role
    return role


def role_of(pipeline: Pipeline, name: str) -> str | None:
    """Which of the four tools `name` is. They answer in `auto` mode even while they are not listed."""
    if name in pipeline.table.router.by_id or pipeline.table.settings.mcp.mode == "all":
        return None
    return next((role for role in _TOOLS if _name_of(pipeline, role) == name), None)


def search_tools(pipeline: Pipeline, routes: Sequence[Route]) -> list[JsonObject]:
    callers = {READ if route.effect == "read" else WRITE for route in routes}
    return [
        {
            "name": _name_of(pipeline, role),
            "description": description.format(count=len(routes)),
            "inputSchema": _SCHEMAS[role].schema,
            "annotations": {"readOnlyHint": role != WRITE, "destructiveHint": role == WRITE},
        }
        for role, (description, _) in _TOOLS.items()
        if role in (SEARCH, DESCRIBE, *callers)
    ]


def unwrap(pipeline: Pipeline, call: Call, role: str) -> None:
    """Makes `call` a call of the tool that its arguments name."""
    arguments = _SCHEMAS[role].clean(call.params, reject_unknown=True).checked()
    call.tool, call.params = arguments["name"], arguments.get("arguments", {})
    route = pipeline.table.router.by_id.get(arguments["name"])
    if role == READ and route and route.effect != "read":
        raise Failure("forbidden", f"{route.id} is a write. Nothing was sent. Use {_name_of(pipeline, WRITE)}.")


async def look_up(pipeline: Pipeline, call: Call, role: str) -> Result:
    """Answers an identified caller's search or request for a description."""
    try:
        arguments = _SCHEMAS[role].clean(call.params, reject_unknown=False).checked()
        if role == DESCRIBE:
            return Result(await _describe(pipeline, call, arguments["name"]))
        found = await pipeline.routes_for(call, arguments["query"], arguments["limit"])
    except Failure as failure:
        return Result.of(failure)
    return Result({"tools": [_summary(pipeline, route) for route in found]})


def _summary(pipeline: Pipeline, route: Route) -> JsonObject:
    caller = _name_of(pipeline, READ if route.effect == "read" else WRITE)
    description = shorten(route.settings.description, 300)
    return {"name": route.id, "description": description, "effect": route.effect, "call_with": caller}


async def _describe(pipeline: Pipeline, call: Call, name: str) -> JsonObject:
    routes = {route.id: route for route in await pipeline.routes_for(call)}
    if name not in routes:
        hint = suggest(name[:100], routes) or f"; {_name_of(pipeline, SEARCH)} finds them"
        raise Failure("no_route", f"There is no tool {shorten(name, 100)!r}{hint}")
    return _summary(pipeline, routes[name]) | await asyncio.to_thread(listed, routes[name])
