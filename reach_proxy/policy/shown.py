"""What people are shown of a call's params: on its record, and when they are asked to approve or settle it."""

from __future__ import annotations

from reach_proxy.call import Call
from reach_proxy.mapping.forms import read_form
from reach_proxy.mapping.mask import is_credential, without_credentials
from reach_proxy.routing.route import Route
from reach_proxy.values import Json, JsonObject, decode, encode, readable

MAX_PARAMS_BYTES = 16 * 1024


def params_for_people(call: Call, route: Route, limit: int = MAX_PARAMS_BYTES) -> Json:
    """What the call asks for, without masked fields or credentials."""
    params = call.params
    if call.request and call.plan.forwards:
        params = _request_for_people(call, route, limit)
    # Encoding them only to find them too large would cost as much as sending them.
    is_surely_large = params is call.params and not call.dropped and call.size > 8 * limit
    if (size := call.size if is_surely_large else len(encode(params))) > limit:
        small = {name: value for name, value in list(params.items())[:50] if _fits(name, value, limit // 50)}
        params = {**small, "_omitted": f"the rest of {size} bytes"}
    return without_credentials(route.mask.apply(params) if route.mask else params)


def _fits(name: str, value: Json, room: int) -> bool:
    is_long = isinstance(value, (str, list, dict)) and len(value) > room
    return not is_long and len(encode([name, value])) <= room


def _request_for_people(call: Call, route: Route, limit: int) -> JsonObject:
    request = call.request
    assert request is not None
    is_sensitive = call.path_params and (route.mask or any(map(is_credential, call.path_params)))
    path = route.pattern.text if route.pattern and is_sensitive else request.path
    shown: JsonObject = {"_request": f"{request.method} {readable(path)}", **call.params}
    if call.carried:
        return shown
    if request.query:
        shown["query"] = read_form(readable(request.query), errors="replace")
    if request.body:
        # Parsing a body that cannot be shown would cost several times as much as relaying it.
        body = json_or_bytes(request.body) if len(request.body) <= 2 * limit else request.body
        shown["body"] = f"{len(body)} bytes" if isinstance(body, bytes) else body
    return shown


def json_or_bytes(body: bytes) -> Json:
    try:
        return decode(body)
    except ValueError:
        return body
