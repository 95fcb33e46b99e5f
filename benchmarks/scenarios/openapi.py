"""What an OpenAPI document costs: for each call, and when it is large."""

import json
import time
from urllib.request import urlopen

from benchmarks.harness import comparison, measurement
from benchmarks.load import Request


def _document(operations):
    fields = {f"field{number}": {"type": "string", "description": "A field of the order."} for number in range(10)}
    paths = {}
    for number in range(operations):
        content = {"application/json": {"schema": {"$ref": f"#/components/schemas/Order{number}"}}}
        parameters = [{"name": "id", "in": "path"}, {"name": "detail", "in": "query"}]
        search = {"operationId": f"search{number}", "parameters": parameters, "requestBody": {"content": content}}
        paths[f"/orders{number}/{{id}}"] = {"post": search}
    schemas = {f"Order{number}": {"properties": fields} for number in range(operations)}
    return {"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}


def _exposing(address):
    return {"targets": {"t": {"address": address, "openapi": "api.json", "expose": ["*"], "reads": ["*"]}}}


@comparison("an OpenAPI operation beside the same route written by hand")
def _(stage):
    address, params = stage.backend(b'{"status": "shipped"}'), {"id": "SO1", "detail": "full", "field1": "a"}
    call = Request("POST", "/_reach/tools/t_search0", params, expect=b"shipped")
    route = {
        "id": "t_search0",
        "target": "t",
        "effect": "read",
        "params": {"properties": {name: {"type": "string"} for name in params}},
        "request": {"method": "POST", "path": "/orders0/{id}", "query": {"detail": "{detail}"}},
    }
    return [
        stage.gateway(_exposing(address), call, {"api.json": _document(1)}),
        stage.gateway({"targets": {"t": {"address": address}}, "routes": [route]}, call, name="by hand"),
    ]


@measurement("an OpenAPI document of 1000 operations")
async def _(stage):
    gateway = stage.gateway(_exposing(stage.backend(b"{}")), files={"api.json": _document(1000)})
    began = time.perf_counter()
    with urlopen(f"http://127.0.0.1:{gateway.port}/_reach/tools") as reply:
        count = len(json.load(reply)["tools"])
    listed = time.perf_counter() - began
    print(f"  ready in {gateway.ready_seconds:.1f} s; {count} tools first listed in {listed:.1f} s")
