"""What waits for a person: approvals, and writes of unknown outcome."""

from __future__ import annotations

from aiohttp import web
from pydantic import AliasChoices, Field

from reach_proxy.call import Failure
from reach_proxy.config.fields import Model
from reach_proxy.faces.admin.exchange import PIPELINE, body_as, json_response

routes = web.RouteTableDef()


class Decision(Model):
    by: str = Field("admin", max_length=200, validation_alias=AliasChoices("by", "who", "decided_by", "approver"))
    reason: str | None = Field(None, max_length=2000, validation_alias=AliasChoices("reason", "why", "comment"))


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
    return json_response(decided)


@routes.get("/unknown")
async def _unknown(request: web.Request) -> web.Response:
    return json_response({"calls": await request.app[PIPELINE].ledger.unknown()})


@routes.post("/calls/{id}/settle")
async def _settle(request: web.Request) -> web.Response:
    settled = await request.app[PIPELINE].ledger.settle(request.match_info["id"])
    if settled is None:
        raise Failure("no_route", "No write with that id is of unknown outcome.")
    return json_response({"settled": settled})
