"""The admin API. It needs `admin.token`, because an agent shares its sidecar's loopback."""

from __future__ import annotations

from aiohttp import web
from aiohttp.typedefs import Handler

from reach_proxy.call import Failure
from reach_proxy.faces.admin import calls, decisions, targets, trials
from reach_proxy.faces.admin.exchange import PIPELINE, bears
from reach_proxy.gateway import Pipeline


def application(pipeline: Pipeline) -> web.Application:
    api = web.Application(middlewares=[_guard])
    api[PIPELINE] = pipeline
    for part in (calls, decisions, targets, trials):
        api.add_routes(part.routes)
    return api


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    token = request.app[PIPELINE].table.settings.admin.token
    if token is None:
        raise Failure("forbidden", "The admin API is off, because 'admin.token' is not set.")
    if not bears(request, token):
        raise Failure("unauthenticated", "Send 'admin.token' as the bearer token.")
    return await handler(request)
