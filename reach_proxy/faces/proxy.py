"""The proxy face: any request from an agent that was only repointed, answered in the shape that it expects."""

from __future__ import annotations

from functools import partial

from multidict import CIMultiDict

from reach_proxy.call import Call, HttpRequest, Result
from reach_proxy.faces.envelope import add_facts, call_from, send_envelope
from reach_proxy.faces.responder import Responder
from reach_proxy.gateway import Pipeline


async def serve(pipeline: Pipeline, request: HttpRequest, responder: Responder) -> None:
    call = call_from(request, "proxy")
    call.request = request
    await pipeline.handle(call, partial(_respond, responder))


async def _respond(responder: Responder, call: Call, result: Result) -> None:
    if result.reply:
        add_facts(result.reply.headers, call, result)
        return await responder.send(result.reply)
    if call.route is None or call.text is not None:
        return await send_envelope(responder, call, result)
    legs = call.plan.legs
    settings = legs[0].shaper.settings
    if result.error is None:
        status = result.status if result.pending else settings.status
        body = result.envelope() if settings.envelope else result.data
    else:
        shaper = next((leg.shaper for leg in legs if leg.target.name == result.target), legs[0].shaper)
        disguise = shaper.disguise(result.error, call.params) or legs[0].shaper.disguise(result.error, call.params)
        status, body = disguise or (result.error.status, None)
        body = result.envelope() if body is None else body
    return await responder.send_json(status, body, add_facts(CIMultiDict(), call, result))
