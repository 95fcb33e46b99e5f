"""A route as an MCP tool."""

from __future__ import annotations

from reach_proxy.faces.mcp.content import WRAPPER
from reach_proxy.mapping.pointers import pointed_at
from reach_proxy.routing.route import Route
from reach_proxy.values import Json, JsonObject, as_text, shorten

MAX_OUTLINE_DEPTH = 4
MAX_OUTLINE_FIELDS = 200


def listed(route: Route) -> JsonObject:
    tool = {**route.tool, "inputSchema": _with_object_properties(route.tool["inputSchema"])}
    tool.pop("outputSchema", None)
    if (schema := route.output_schema()) and (outline := _Outliner(schema).of_result()):
        tool["outputSchema"] = {**outline, "type": "object"}
    return tool


def _with_object_properties(schema: JsonObject) -> JsonObject:
    """The TypeScript client refuses the whole list over one param whose schema is `true` or `false`."""
    properties = {
        name: declared if isinstance(declared, dict) else {} if declared else {"not": {}}
        for name, declared in schema["properties"].items()
    }
    return {**schema, "type": "object", "properties": properties}


class _Outliner:
    """Clients fail a reply that strays from `outputSchema`, and targets do stray from what they publish.

    An outline names the fields and says their types in words, so it describes the reply and allows any.
    """

    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._fields_left = MAX_OUTLINE_FIELDS

    def of_result(self) -> JsonObject:
        outline = self._outline(self._root, 0)
        if "items" in outline:
            return {"properties": {WRAPPER: outline}}
        return outline if "properties" in outline else {}

    def _outline(self, schema: Json, depth: int) -> JsonObject:
        schema = self._flattened(schema, MAX_OUTLINE_DEPTH)
        outline: JsonObject = {}
        if words := _in_words(schema):
            outline["description"] = words
        if depth >= MAX_OUTLINE_DEPTH:
            return outline
        if fields := list(schema["properties"].items())[: self._fields_left]:
            self._fields_left -= len(fields)
            outline["properties"] = {name: self._outline(declared, depth + 1) for name, declared in fields}
        if "items" in schema:
            outline["items"] = self._outline(schema["items"], depth + 1)
        return outline

    def _flattened(self, schema: Json, steps: int) -> JsonObject:
        """One schema with the keywords and fields of its reference and its alternatives."""
        if not isinstance(schema, dict) or not steps:
            return {"properties": {}}
        inner = [self._referenced(schema.get("$ref"))]
        inner += [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())]
        parts = [schema, *(self._flattened(part, steps - 1) for part in inner)]
        keywords = {key: value for part in reversed(parts) for key, value in part.items()}
        return keywords | {"properties": {k: v for part in parts for k, v in part.get("properties", {}).items()}}

    def _referenced(self, reference: Json) -> Json:
        is_local = isinstance(reference, str) and reference.startswith("#")
        return pointed_at(self._root, reference) if is_local else None


def _in_words(schema: JsonObject) -> str:
    kind = schema.get("format") or schema.get("type") or ""
    if "enum" in schema:
        kind = f"one of {as_text(schema['enum'])}"
    words = (" or ".join(map(str, kind)) if isinstance(kind, list) else kind, schema.get("description"))
    return shorten(": ".join(str(word) for word in words if word), 300)
