"""The steps around a plain-language request that need no ranking: finding its text, proposing a write, replying."""

from __future__ import annotations

from contextlib import suppress

from reach_proxy.call import Call, Failure, Result
from reach_proxy.routing.cleaning import carried_by
from reach_proxy.routing.route import Route
from reach_proxy.values import shorten


async def text_in(call: Call, limit: int) -> None:
    """A request that no route matches is a plain-language one if its JSON body has `text`."""
    if call.text is not None:
        return
    body = {}
    if call.request and call.request.method == "POST":
        with suppress(Failure):
            carried = await carried_by(call, limit)
            body = {} if carried.is_form else carried.body
    if not isinstance(body.get("text"), str):
        asked = ascii(shorten(f"{call.request.method} {call.request.path}", 200)) if call.request else "this call"
        raise Failure("no_route", f"No route serves {asked}. Name one in X-AR-Intent; GET /_reach/tools lists them.")
    call.text, call.request, call.carried = body["text"], None, None
    if isinstance(body.get("session_id"), str):
        call.session = shorten(body["session_id"], 256)


def propose(call: Call, route: Route) -> Failure:
    params = {name: value for name, value in call.params.items() if name not in route.bindings}
    message = f"This asks for a change, so nothing was done. If the user confirms it, call the tool {route.id}"
    return Failure(
        "confirm_required", f"{message} with the params in 'detail'.", detail={"tool": route.id, "params": params}
    )


def add_reply(call: Call, route: Route, result: Result) -> None:
    """Leaves the sentence out when the result lacks a field that it needs."""
    params = route.mask.apply(call.params) if route.mask else call.params
    fields = result.data if isinstance(result.data, dict) else {}
    with suppress(Failure):
        result.meta = {**result.meta, "reply": route.reply and route.reply({**params, "data": result.data, **fields})}
