"""The record of calls."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from heapq import nlargest
from typing import TypeVar

from aiohttp import web
from pydantic import Field

from reach_proxy.call import Failure
from reach_proxy.faces.admin.exchange import PIPELINE, json_response
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.inbound import read_as
from reach_proxy.telemetry.audit.query import Filter, Reader, reading
from reach_proxy.telemetry.trace import running

T = TypeVar("T")

MAX_LIMIT = 10_000
MAX_RUNNING = 200

routes = web.RouteTableDef()


class Page(Filter):
    limit: int = Field(100, gt=0)


async def from_trail(pipeline: Pipeline, read: Callable[[Reader], T]) -> T:
    """`read` runs in a thread, and sees every call that has been answered."""

    def work() -> T:
        with reading(pipeline.trail.state_dir) as reader:
            return read(reader)

    pipeline.recorder.flush()
    await pipeline.trail.flush()
    return await asyncio.to_thread(work)


@routes.get("/calls")
async def _calls(request: web.Request) -> web.Response:
    pipeline, page = request.app[PIPELINE], read_as(Page, dict(request.query))
    limit = min(page.limit, MAX_LIMIT)
    calls = await from_trail(pipeline, lambda reader: reader.latest(page, limit + 1))
    before = calls[limit - 1]["seq"] if len(calls) > limit else None
    trail = {"lost": pipeline.trail.lost, "problem": pipeline.trail.problem}
    return json_response({"calls": calls[:limit], "before": before, "trail": trail})


@routes.get("/calls/{id}")
async def _call(request: web.Request) -> web.Response:
    wanted = Filter(id=request.match_info["id"])
    for call in await from_trail(request.app[PIPELINE], lambda reader: reader.latest(wanted, 1)):
        return json_response(call)
    raise Failure("no_route", "No call with that id is on record. It may still be running, or on another replica.")


@routes.get("/running")
async def _running(request: web.Request) -> web.Response:
    live = request.app[PIPELINE].recorder.live
    latest = nlargest(MAX_RUNNING, live, key=lambda call: call.started)
    return json_response({"calls": [running(call) for call in latest], "count": len(live)})


@routes.get("/usage")
async def _usage(request: web.Request) -> web.Response:
    wanted = read_as(Filter, dict(request.query))
    return json_response({"agents": await from_trail(request.app[PIPELINE], lambda reader: reader.usage(wanted))})
