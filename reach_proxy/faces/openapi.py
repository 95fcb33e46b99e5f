"""`GET /_reach/openapi.json`: the caller's tools as an OpenAPI 3.1 document."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from urllib.parse import quote, unquote

from reach_proxy import __version__
from reach_proxy.call import STATUS_OF, HttpRequest
from reach_proxy.faces.envelope import call_from, require_method
from reach_proxy.faces.responder import Responder
from reach_proxy.faces.tools import TOOLS_PATH, encoded, send_listing
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.pointers import key_of
from reach_proxy.routing.route import Route
from reach_proxy.values import Json, JsonObject

_SCHEMAS = "#/components/schemas/"
_LOCAL_DEFINITION = re.compile(r"#/(?:\$|%24)defs/([^/]+)(.*)")
_META = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "description": "The call's id in the audit trail."},
        "route": {"type": ["string", "null"]},
        "target": {"type": ["string", "null"]},
        "source": {"type": ["string", "null"], "description": "live, fallback, cache, stale or replay."},
        "dropped": {"type": "array", "items": {"type": "string"}, "description": "Params outside the schema."},
    },
}
_ERROR = {
    "type": "object",
    "required": ["code", "message", "retryable"],
    "properties": {
        "code": {"type": "string", "enum": list(STATUS_OF)},
        "message": {"type": "string", "description": "What was wrong and what to do next."},
        "retryable": {"type": "boolean"},
    },
}
_SECURITY = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "key": {"type": "apiKey", "in": "header", "name": "X-AR-Key"},
}


async def serve(pipeline: Pipeline, request: HttpRequest, responder: Responder) -> None:
    call = call_from(request, "tools")
    await pipeline.identify(call)
    require_method(request, "GET", "HEAD")
    settings, host = pipeline.table.settings, request.headers.get("Host")
    server = f"http://{host}" if host else "/"
    if request.headers.get("X-Forwarded-Proto") == "https" and host:
        server = f"https://{host}"
    await send_listing(responder, partial(_document, await pipeline.routes_for(call), server, bool(settings.agents)))


def _document(routes: Sequence[Route], server: str, needs_key: bool) -> JsonObject:
    schemas: JsonObject = {"Meta": _META, "Error": _ERROR}
    paths = {TOOLS_PATH + route.id: encoded({"post": _operation(route, schemas)}) for route in routes}
    failure = _response("The call failed.", {"type": "null"}, {"$ref": f"{_SCHEMAS}Error"})
    components = {"schemas": {name: encoded(each) for name, each in schemas.items()}, "responses": {"Failure": failure}}
    document: JsonObject = {
        "openapi": "3.1.0",
        "info": {"title": "Reach Proxy", "version": __version__},
        "servers": [{"url": server}],
        "paths": paths,
        "components": components,
    }
    if needs_key:
        components["securitySchemes"] = _SECURITY
        document["security"] = [{name: []} for name in _SECURITY]
    return document


def _operation(route: Route, schemas: JsonObject) -> JsonObject:
    params = _embedded(route.tool["inputSchema"], f"{route.id}.params", schemas)
    data = _embedded(route.output_schema() or {}, f"{route.id}.data", schemas)
    return {
        "operationId": route.id,
        "description": route.tool["description"],
        "x-effect": route.effect,
        "requestBody": {"required": True, "content": {"application/json": {"schema": params}}},
        "responses": {
            "200": _response("The call succeeded.", data, {"type": "null"}),
            "default": {"$ref": "#/components/responses/Failure"},
        },
    }


def _response(description: str, data: JsonObject, error: JsonObject) -> JsonObject:
    properties = {"success": {"type": "boolean"}, "data": data, "error": error, "meta": {"$ref": f"{_SCHEMAS}Meta"}}
    envelope = {"type": "object", "required": list(properties), "properties": properties}
    return {"description": description, "content": {"application/json": {"schema": envelope}}}


def _embedded(schema: JsonObject, name: str, schemas: JsonObject) -> Json:
    """Inside a document `#` is the document, so a schema's own definitions move to `schemas`."""
    moved: dict[str, str] = {}
    for number, key in enumerate(schema.get("$defs", ())):
        moved[key] = f"{name}.{key if re.fullmatch(r'[A-Za-z_][A-Za-z0-9_.-]*', key) else number}"
    refers_to_root = False

    def rewritten(node: Json) -> Json:
        nonlocal refers_to_root
        if isinstance(node, list):
            return [rewritten(item) for item in node]
        if not isinstance(node, dict):
            return node
        copy = {key: rewritten(value) for key, value in node.items()}
        if isinstance(reference := node.get("$ref"), str) and reference.startswith("#"):
            match = _LOCAL_DEFINITION.fullmatch(reference)
            if match and (key := key_of(match[1])) in moved:
                copy["$ref"] = _SCHEMAS + moved[key] + quote(unquote(match[2]))
            else:
                copy["$ref"], refers_to_root = _SCHEMAS + name + reference[1:], True
        return copy

    root = rewritten({key: value for key, value in schema.items() if key not in ("$id", "$schema")})
    schemas |= {moved[key]: each for key, each in root.pop("$defs", {}).items()}
    if refers_to_root:
        schemas[name] = root
    return root
