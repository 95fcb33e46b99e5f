"""What waits for a person: approvals, writes of unknown outcome and blocked callers. Each decision is recorded."""

from __future__ import annotations

import msgspec
from aiohttp import web
from pydantic import AliasChoices, Field

from reach_proxy.call import Failure
from reach_proxy.config.fields import Model
from reach_proxy.faces.admin.exchange import PIPELINE, body_as, json_response
from reach_proxy.gateway import Pipeline
from reach_proxy.telemetry.record import decision_record
from reach_proxy.values import JsonObject

routes = web.RouteTableDef()


class Decision(Model):
    by: str = Field("admin", max_length=200, validation_alias=AliasChoices("by", "who", "decided_by", "approver"))
    reason: str | None = Field(None, max_length=2000, validation_alias=AliasChoices("reason", "why", "comment"))


def _record(pipeline: Pipeline, outcome: str, about: JsonObject, decision: Decision) -> None:
    pipeline.recorder.flush()
    pipeline.trail.add_event(decision_record(outcome, about, decision.by, decision.reason))


@routes.get("/approvals")
async def _approvals(request: web.Request) -> web.Response:
    return json_response({"approvals": await request.app[PIPELINE].approvals.pending()})


@routes.post("/approvals/{id}/{verb:approve|deny}")
async def _decide(request: web.Request) -> web.Response:
    pipeline, decision = request.app[PIPELINE], await body_as(Decision, request)
    approve = request.match_info["verb"] == "approve"
    decided = await pipeline.approvals.decide(request.match_info["id"], approve, decision.by, decision.reason)
    if decided is None:
        raise Failure("no_route", "No call with that id is waiting for approval. It may be decided, or have expired.")
    _record(pipeline, decided["state"], decided, decision)
    return json_response(decided)


@routes.get("/unknown")
async def _unknown(request: web.Request) -> web.Response:
    return json_response({"calls": await request.app[PIPELINE].holds.unknown()})


@routes.post("/calls/{id}/settle")
async def _settle(request: web.Request) -> web.Response:
    pipeline, decision = request.app[PIPELINE], await body_as(Decision, request)
    settled = await pipeline.holds.settle(request.match_info["id"])
    if settled is None:
        raise Failure("no_route", "No write with that id is of unknown outcome.")
    _record(pipeline, "settled", settled, decision)
    return json_response({"settled": settled})


@routes.get("/blocks")
async def _blocks(request: web.Request) -> web.Response:
    return json_response({"blocks": await request.app[PIPELINE].alerts.blocks.standing()})


@routes.post("/blocks/{id}/lift")
async def _lift(request: web.Request) -> web.Response:
    pipeline, decision = request.app[PIPELINE], await body_as(Decision, request)
    if (block := await pipeline.alerts.blocks.lift(request.match_info["id"])) is None:
        raise Failure("no_route", "No block has that id. It may have passed.")
    _record(pipeline, "unblocked", msgspec.structs.asdict(block), decision)
    return json_response({"lifted": block})
