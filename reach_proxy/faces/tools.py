"""The tools face: `GET /_reach/tools` lists the routes, and `POST /_reach/tools/{id}` calls one."""

from __future__ import annotations

import asyncio
from functools import partial
from urllib.parse import parse_qsl, unquote

from reach_proxy.call import Call, Failure, HttpRequest
from reach_proxy.faces.envelope import call_from, require_method, send_envelope
from reach_proxy.faces.responder import Responder
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.inbound import parse_object, read_body
from reach_proxy.values import LARGE, JsonObject

_PATH = "/_reach/tools/"


async def serve(pipeline: Pipeline, request: HttpRequest, responder: Responder) -> None:
    call = call_from(request, "tools")
    call.tool = unquote(request.path[len(_PATH) :])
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
    content_type = request.headers.get("Content-Type", "")
    if len(body) > LARGE:
        return await asyncio.to_thread(parse_object, body, content_type)
    return parse_object(body, content_type)


async def _list(pipeline: Pipeline, call: Call, request: HttpRequest, responder: Responder) -> None:
    await pipeline.identify(call)
    require_method(request, "GET", "HEAD")
    query = dict(parse_qsl(request.query))
    limit = query.get("limit")
    if limit is not None and not (limit.isascii() and limit.isdigit() and 0 < len(limit.lstrip("0")) < 10):
        raise Failure("bad_request", "'limit' must be a whole number above 0.")
    routes = await pipeline.routes_for(call, query.get("q"), int(limit) if limit else None)
    await responder.send_json(200, {"tools": await asyncio.to_thread(lambda: [route.tool for route in routes])})
