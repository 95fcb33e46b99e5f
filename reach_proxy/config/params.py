"""Reads a route's `params`, a JSON Schema, so that each keyword gets the type that it calls for."""

from __future__ import annotations

from difflib import get_close_matches
from typing import Any

from reach_proxy.config.problems import Mistake, under
from reach_proxy.config.tree import Scalar, as_json, suggest
from reach_proxy.values import Json

_SCHEMA = {"items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"}
_SCHEMA |= {"unevaluatedItems", "unevaluatedProperties", "contentSchema"}
_SCHEMA_LIST = {"allOf", "anyOf", "oneOf", "prefixItems"}
_SCHEMA_MAP = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_INSTANCES = {"enum", "const", "default", "examples", "example"}
_TEXT = {"type", "required", "dependentRequired", "title", "description", "pattern", "format", "question"}
_TEXT |= {"contentEncoding", "contentMediaType", "$ref", "$schema", "$id", "$anchor", "$comment"}
_NUMBERS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
_NUMBERS |= {"minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains"}
_FLAGS = {"uniqueItems", "deprecated", "readOnly", "writeOnly", "nullable"}
_UNQUOTED = ("integer", "number", "boolean")
_KEYWORDS = _SCHEMA | _SCHEMA_LIST | _SCHEMA_MAP | _INSTANCES | _TEXT | _NUMBERS | _FLAGS


def read_schema(node: Any) -> Json:
    if not isinstance(node, dict):
        return {} if node is None else as_json(node)
    schema = {}
    for keyword, value in node.items():
        with under(keyword):
            schema[keyword] = _read_keyword(keyword, value, node)
    _check_required(schema.get("required"), schema.get("properties"))
    if schema.pop("nullable", False) and isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    return schema


def _check_required(required: Any, declared: Any) -> None:
    """A required name need not be declared, but one that nearly is must be a slip."""
    if isinstance(required, list) and isinstance(declared, dict):
        for name in {str(each) for each in required} - declared.keys():
            if near := get_close_matches(name, declared.keys() - set(map(str, required)), 1, 0.85):
                raise Mistake(f"{name!r} is required but not declared; did you mean {near[0]!r}?", "required")


def _read_keyword(keyword: str, value: Any, schema: dict[str, Any]) -> Json:
    if keyword not in _KEYWORDS and not keyword.startswith("x-"):
        raise Mistake(f"unknown key {keyword!r} in a JSON Schema{suggest(keyword, _KEYWORDS)}")
    if keyword in _SCHEMA:
        return read_schema(value)
    if keyword in _SCHEMA_LIST and isinstance(value, list):
        return list(_read_each(enumerate(value)).values())
    if keyword in _SCHEMA_MAP and isinstance(value, dict):
        return _read_each(value.items())
    if keyword == "type" and isinstance(value, list):
        return ["null" if name is None else str(name) for name in value]
    if keyword in _TEXT or (keyword in _INSTANCES and _holds_text(schema)):
        return _as_text(value)
    if isinstance(value, str) and (keyword in _NUMBERS or (keyword == "default" and schema.get("type") in _UNQUOTED)):
        return as_json(Scalar.bare_of(value))
    return as_json(value)


def _read_each(schemas: Any) -> dict[Any, Json]:
    read = {}
    for key, schema in schemas:
        with under(key):
            read[key] = read_schema(schema)
    return read


def _holds_text(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    kind = schema.get("type")
    return (
        _holds_text(schema.get("items"))
        if kind == "array"
        else kind in ("string", ["string", "null"], ["string", None])
    )


def _as_text(node: Any) -> Json:
    if isinstance(node, dict):
        return {key: _as_text(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_as_text(item) for item in node]
    return str(node) if isinstance(node, str) else node
