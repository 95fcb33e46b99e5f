"""Gathers a call's params, binds those that the caller may not choose, and cleans them for a route."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from reach_proxy.call import Call, Failure, HttpRequest
from reach_proxy.mapping.inbound import Carried, read_body
from reach_proxy.mapping.params import Cleaned
from reach_proxy.routing.route import Route
from reach_proxy.values import JsonObject, as_text, fold, sized


def identity_of(call: Call) -> JsonObject:
    """What `allow` and `bind` know about the caller."""
    agent = call.agent
    return {"agent": agent and agent.name, "user": call.user, "values": agent.settings.values if agent else {}}


async def carried_by(call: Call, limit: int) -> Carried:
    if call.carried is None:
        assert call.request is not None
        body = await read_body(call.request, limit)
        call.carried = await sized(len(body), Carried.of, call.request, body)
    return call.carried


async def cleaned_for(
    route: Route, call: Call, path_params: dict[str, str], limit: int, reject: bool = False
) -> Cleaned:
    """Leaves the call as it is, so that several routes can be asked."""
    params = (await carried_by(call, limit)).merged(path_params) if call.request else call.params
    if route.bindings:
        params = _bound(route, call, params, path_params)
    if route.schema is None:
        return Cleaned(params, [], [])
    return await sized(call.size, route.schema.clean, params, reject_unknown=reject)


def _bound(route: Route, call: Call, params: JsonObject, path_params: dict[str, str]) -> JsonObject:
    taken = {fold(name) for name in route.bindings}
    params = {name: value for name, value in params.items() if fold(name) not in taken}
    for name, source in route.bindings.items():
        params[name] = value = source(identity_of(call))
        if value is None:
            raise Failure(
                "forbidden", f"{route.id} takes {name} from the caller's {source.text}, and this call has none."
            )
        if path_params.get(name, as_text(value)) != as_text(value):
            raise Failure("forbidden", f"The {name} in the path is not the caller's own.")
    return params


async def clean_params(call: Call, route: Route, limit: int) -> None:
    request = call.request
    if request and call.plan.translates and call.plan.legs[0].exchange.forwards and not route.inspects_params:
        await _skip_translation_if_unreadable(call, request, limit)
    plan = call.plan
    if request and not (route.inspects_params or plan.translates):
        call.params = dict(call.path_params)
        if call.effect != "once" or route.approval:
            await request.read(limit)
        if route.mask and request.stream is None:
            # Nothing is filtered, but the masked values have to be known in case the target repeats them.
            with suppress(Failure):
                call.params = (await carried_by(call, limit)).merged(call.path_params)
        return
    rule = route.settings.unknown_params
    cleaned = await cleaned_for(
        route, call, call.path_params, limit, rule == "reject" if rule else call.effect == "write"
    )
    call.params, call.dropped = cleaned.params, cleaned.dropped
    if cleaned.faults:
        missing = [fault["field"] for fault in cleaned.faults if fault["problem"] == "is required"]
        raise Failure.invalid(cleaned.faults, question=route.question_for(missing[0]) if missing else None)
    if call.carried and plan.forwards and route.inspects_params:
        call.request = call.carried.filtered(call.params, call.path_params)
    call.note("clean", f"dropped {len(call.dropped)} outside the schema" if call.dropped else "nothing dropped")


async def _skip_translation_if_unreadable(call: Call, request: HttpRequest, limit: int) -> None:
    """A fallback that needs params must not cost the call a first target that needs none."""
    await request.read(limit)
    try:
        await carried_by(call, limit)
    except Failure:
        call.plan = replace(call.plan, legs=tuple(leg for leg in call.plan.legs if leg.exchange.forwards))
