"""One route through each listening face, beside the same call as a tool."""

from benchmarks.harness import comparison
from benchmarks.load import Request
from benchmarks.scenarios import soap
from benchmarks.scenarios.http import intent_request, order, translating
from benchmarks.scenarios.mcp import tool_call
from tests.soap.documents import element, envelope, fields, wsdl


def _over_http(stage, size, effect="read"):
    return translating(stage.backend(order(size)), effect), {}


def _over_soap(stage, size):
    rows = soap.ROW.replace("Hangzhou", "shipped") * (size // len(soap.ROW))
    backend = stage.backend(envelope(f'<rows xmlns="urn:t">{rows}</rows>'), "text/xml")
    types = soap.ROW_TYPE + element(fields(order_id="xs:string")) + element(soap.ROWS, "rows")
    params = {"required": ["order_id"], "properties": {"order_id": {"type": "string", "pattern": "^SO\\d+$"}}}
    route = {"id": "order", "target": "s", "effect": "read", "params": params, "request": {"operation": "op"}}
    config = {"targets": {"s": {"wsdl": "s.wsdl", "address": backend}}, "routes": [route]}
    return config, {"s.wsdl": wsdl(types, returned='element="t:rows"')}


def _register(label, callers, make, *arguments):
    @comparison(f"each face, {label}", callers=callers)
    def _(stage):
        config, files = make(stage, *arguments)
        [route] = config["routes"]
        route["match"] = {"keywords": ["order"]}
        requests = {
            "proxy": intent_request(),
            "tools": Request("POST", "/_reach/tools/order", {"order_id": "SO1"}, expect=b"shipped"),
            "MCP": tool_call("/_reach/mcp", "2026-07-28"),
            "ask": Request("POST", "/_reach/ask", {"text": "where is order SO1?"}, expect=b"shipped"),
        }
        if route["effect"] == "write":
            del requests["ask"]
        return [stage.gateway(config, request, files, name) for name, request in requests.items()]


_register("an HTTP read of 1 kB", 16, _over_http, 1000)
_register("an HTTP read of 10 MB", 2, _over_http, 10**7)
_register("an HTTP write of 1 kB", 1, _over_http, 1000, "write")
_register("a SOAP read of 1 kB", 16, _over_soap, 1000)
_register("a SOAP read of 10 MB", 1, _over_soap, 10**7)
