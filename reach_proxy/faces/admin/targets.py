"""Each target's endpoints and breakers as they are now, and its latency from the record."""

from __future__ import annotations

import time
from itertools import islice

from aiohttp import web

from reach_proxy.delivery.health import Health
from reach_proxy.delivery.target import Target
from reach_proxy.faces.admin.calls import from_trail
from reach_proxy.faces.admin.exchange import PIPELINE, json_response
from reach_proxy.telemetry.audit.latency import plots
from reach_proxy.values import JsonObject

PLOTTED_SECONDS = 15 * 60
PLOTTED_CALLS = 5000

routes = web.RouteTableDef()


@routes.get("/targets")
async def _targets(request: web.Request) -> web.Response:
    pipeline, now = request.app[PIPELINE], time.time()
    latency = await from_trail(
        pipeline, lambda reader: plots(list(islice(reader.detailed(now - PLOTTED_SECONDS), PLOTTED_CALLS)), now)
    )
    targets = pipeline.table.targets.items()
    return json_response({"targets": [_state(target) | {"latency": latency.get(name)} for name, target in targets]})


def _state(target: Target) -> JsonObject:
    healths = target.balancer.healths or [Health(endpoint) for endpoint in target.source.known]
    endpoints = [
        {
            "address": health.endpoint.label,
            "breaker": health.state,
            "failures": health.failures,
            "in_flight": health.in_flight,
            "latency_ms": round(health.latency * 1000, 3),
        }
        for health in healths
    ]
    settings = target.settings
    return {
        "name": target.name,
        "protocol": settings.protocol,
        "timeout_ms": settings.timeout_ms,
        "endpoints": endpoints,
    }
