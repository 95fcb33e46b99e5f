"""The admin API. It needs `admin.token`, because an agent shares its sidecar's loopback."""

from __future__ import annotations

import hmac

from aiohttp import web
from aiohttp.typedefs import Handler

from reach_proxy.call import Failure
from reach_proxy.gateway import Pipeline
from reach_proxy.state import StoreError
from reach_proxy.values import Json, encode

PIPELINE = web.AppKey("pipeline", Pipeline)

_routes = web.RouteTableDef()


def application(pipeline: Pipeline) -> web.Application:
    api = web.Application(middlewares=[_guard])
    api[PIPELINE] = pipeline
    api.add_routes(_routes)
    return api


def json_response(value: Json, status: int = 200) -> web.Response:
    return web.Response(body=encode(value), status=status, content_type="application/json")


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        token = request.app[PIPELINE].table.settings.admin.token
        if token is None:
            raise Failure("forbidden", "The admin API is off, because 'admin.token' is not set.")
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {token}".encode()):
            raise Failure("unauthenticated", "Send 'admin.token' as the bearer token.")
        return await handler(request)
    except StoreError as error:
        failure = Failure("unavailable", f"The store cannot be used: {error}.")
    except Failure as refusal:
        failure = refusal
    return json_response({"error": failure.as_json()}, failure.status)


@_routes.get("/unknown")
async def _unknown(request: web.Request) -> web.Response:
    return json_response({"calls": await request.app[PIPELINE].ledger.unknown()})


@_routes.post("/calls/{id}/settle")
async def _settle(request: web.Request) -> web.Response:
    settled = await request.app[PIPELINE].ledger.settle(request.match_info["id"])
    if settled is None:
        raise Failure("no_route", "No write with that id is of unknown outcome.")
    return json_response({"settled": settled})
