"""The admin API. It needs `admin.token`, because an agent shares its sidecar's loopback."""

from __future__ import annotations

import hmac

from aiohttp import web
from aiohttp.typedefs import Handler

from reach_proxy.call import Failure
from reach_proxy.faces.admin import calls, decisions, targets, trials
from reach_proxy.faces.admin.exchange import PIPELINE, json_response
from reach_proxy.gateway import Pipeline
from reach_proxy.state import StoreError


def application(pipeline: Pipeline) -> web.Application:
    api = web.Application(middlewares=[_guard])
    api[PIPELINE] = pipeline
    for part in (calls, decisions, targets, trials):
        api.add_routes(part.routes)
    return api


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        token = request.app[PIPELINE].table.settings.admin.token
        if token is None:
            raise Failure("forbidden", "The admin API is off, because 'admin.token' is not set.")
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(
            given.strip().encode(errors="replace"), token.encode()
        ):
            raise Failure("unauthenticated", "Send 'admin.token' as the bearer token.")
        return await handler(request)
    except web.HTTPRequestEntityTooLarge:
        failure = Failure.too_large("The request's body", request.client_max_size)
    except StoreError as error:
        failure = Failure("unavailable", f"The state cannot be used: {error}.")
    except Failure as refusal:
        failure = refusal
    return json_response({"error": failure.as_json()}, failure.status)
