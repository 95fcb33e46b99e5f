"""Trying things: the tools, a probe of one call, and drafts of routes."""

from __future__ import annotations

import asyncio
from typing import Literal

from aiohttp import web

from reach_proxy.call import Failure
from reach_proxy.config.fields import JsonValue, Model
from reach_proxy.config.problems import ConfigError
from reach_proxy.faces.admin.drafts import as_written, drafted
from reach_proxy.faces.admin.exchange import PIPELINE, body_as, json_response
from reach_proxy.faces.probe import probe
from reach_proxy.routing.route import Route
from reach_proxy.values import JsonObject

routes = web.RouteTableDef()


class Trial(Model):
    request: JsonValue
    send: Literal["nothing", "reads", "anything"] = "reads"


class DraftTrial(Model):
    yaml: str
    request: JsonValue = None
    send: Literal["nothing", "reads"] = "nothing"


def _outline(route: Route) -> JsonObject:
    return {"id": route.id, "effect": route.effect, "plan": route.invoke.summary}


@routes.get("/routes")
async def _routes(request: web.Request) -> web.Response:
    table = request.app[PIPELINE].table
    return json_response({"routes": [_outline(route) for route in table.routes], "agents": list(table.agents.by_name)})


@routes.get("/routes/{id}")
async def _route(request: web.Request) -> web.Response:
    table = request.app[PIPELINE].table
    if (route := table.router.by_id.get(request.match_info["id"])) is None:
        raise Failure("no_route", "No route has that id.")
    details = await asyncio.to_thread(lambda: {"tool": route.tool, "yaml": as_written(table, route)})
    return json_response(_outline(route) | details)


@routes.post("/probe")
async def _probe(request: web.Request) -> web.Response:
    trial = await body_as(Trial, request)
    return json_response(await probe(request.app[PIPELINE], trial.request, trial.send))


@routes.post("/drafts")
async def _draft(request: web.Request) -> web.Response:
    trial = await body_as(DraftTrial, request)
    try:
        async with drafted(request.app[PIPELINE], trial.yaml) as draft:
            asked = trial.request
            if isinstance(asked, dict) and asked.keys().isdisjoint(("tool", "intent", "text", "path")):
                asked = {"tool": draft.routes[0].id, **asked}
            traced = None if asked is None else await probe(draft.pipeline, asked, trial.send)
            verdict = {"ok": True, "errors": [], "warnings": draft.warnings, "yaml": draft.yaml, "probe": traced}
            return json_response(verdict | {"routes": [_outline(route) for route in draft.routes]})
    except ConfigError as error:
        return json_response({"ok": False, "errors": error.problems, "warnings": []})
