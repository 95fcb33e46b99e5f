"""What the admin API's handlers share: the pipeline, a token's check, reading a request and answering in JSON."""

from __future__ import annotations

import hmac

from aiohttp import web
from aiohttp.typedefs import Handler

from reach_proxy.call import Failure
from reach_proxy.config.problems import ModelT
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.inbound import parse_object, read_as
from reach_proxy.state import StoreError
from reach_proxy.values import Json, encode

PIPELINE = web.AppKey("pipeline", Pipeline)


def json_response(value: Json, status: int = 200) -> web.Response:
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return web.Response(body=encode(value), status=status, content_type="application/json", headers=headers)


def bears(request: web.Request, token: str) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())


@web.middleware
async def failures_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPRequestEntityTooLarge:
        failure = Failure.too_large("The request's body", request.client_max_size)
    except StoreError as error:
        failure = Failure("unavailable", f"The state cannot be used: {error}. Try again later.")
    except Failure as refusal:
        failure = refusal
    return json_response({"error": failure.as_json()}, failure.status)


async def body_as(model: type[ModelT], request: web.Request) -> ModelT:
    """No body counts as an empty object."""
    return read_as(model, parse_object(await request.read()))
