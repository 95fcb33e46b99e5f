"""The tools face: `GET /_reach/tools` lists the routes, and `POST /_reach/tools/{id}` calls one."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from urllib.parse import parse_qsl, unquote

from msgspec import Raw
from multidict import CIMultiDict

from reach_proxy.call import OWN_PATHS, Call, Failure, HttpRequest, Reply
from reach_proxy.faces.envelope import call_from, require_method, send_envelope
from reach_proxy.faces.responder import JSON_TYPE, Responder
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.inbound import parse_object, read_body
from reach_proxy.mapping.params import with_plain_root
from reach_proxy.values import Json, JsonObject, encode, sized

TOOLS_PATH = f"{OWN_PATHS}tools/"


async def serve(pipeline: Pipeline, request: HttpRequest, responder: Responder) -> None:
    call = call_from(request, "tools")
    call.tool = unquote(request.path[len(TOOLS_PATH) :])
    if not call.tool:
        return await _list(pipeline, call, request, responder)
    try:
        require_method(request, "POST")
        call.params = await read_object(pipeline, request)
    except Failure as failure:
        call.refusal = failure
    await pipeline.handle(call, partial(send_envelope, responder))
    return None


async def read_object(pipeline: Pipeline, request: HttpRequest) -> JsonObject:
    body = await read_body(request, pipeline.table.settings.limits.request_bytes)
    return await sized(len(body), parse_object, body, request.headers.get("Content-Type", ""))


async def _list(pipeline: Pipeline, call: Call, request: HttpRequest, responder: Responder) -> None:
    await pipeline.identify(call)
    require_method(request, "GET", "HEAD")
    query = dict(parse_qsl(request.query))
    limit = query.get("limit")
    if limit is not None and not (limit.isascii() and limit.isdigit() and 0 < len(limit.lstrip("0")) < 10):
        raise Failure("bad_request", "'limit' must be a whole number above 0.")
    form = tool_format(query.get("format", "mcp"))
    routes = await pipeline.routes_for(call, query.get("q"), int(limit) if limit else None)
    await send_listing(responder, lambda: {"tools": [encoded(form(route.tool)) for route in routes]})


def tool_format(name: str) -> Callable[[JsonObject], JsonObject]:
    if name.lower() not in _FORMATS:
        raise Failure("bad_request", f"'format' must be one of {', '.join(_FORMATS)}.")
    return _FORMATS[name.lower()]


async def send_listing(responder: Responder, make: Callable[[], JsonObject]) -> None:
    """In a thread, because imported schemas are compiled when they are first listed."""
    body = await asyncio.to_thread(lambda: encode(make()))
    await responder.send(Reply(200, "", CIMultiDict({"Content-Type": JSON_TYPE}), body))


def encoded(value: Json) -> Raw:
    """Encoding holds the interpreter's lock, so a large listing is encoded piece by piece."""
    return Raw(encode(value))


def _for_openai(tool: JsonObject) -> JsonObject:
    schema = with_plain_root(tool["inputSchema"])
    function = {"name": tool["name"], "description": tool["description"], "parameters": schema}
    return {"type": "function", "function": function}


def _for_anthropic(tool: JsonObject) -> JsonObject:
    schema = with_plain_root(tool["inputSchema"])
    return {"name": tool["name"], "description": tool["description"], "input_schema": schema}


_FORMATS: dict[str, Callable[[JsonObject], JsonObject]] = {
    "mcp": dict,
    "openai": _for_openai,
    "anthropic": _for_anthropic,
}
