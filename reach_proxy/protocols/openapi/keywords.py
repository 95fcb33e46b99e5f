"""The keywords that describe a simple value, read from any version of the format and from common slips in it."""

from __future__ import annotations

from decimal import Decimal
from functools import lru_cache

import jsonschema_rs

from reach_proxy.config.tree import number_in
from reach_proxy.protocols.openapi.document import listed, text_of
from reach_proxy.values import Json, JsonObject, as_text, encode

_TYPES = {name: name for name in ("string", "integer", "number", "boolean", "array", "object", "null")} | {
    "file": "string",
    "int": "integer",
    "long": "integer",
    "float": "number",
    "double": "number",
    "bool": "boolean",
}
_COUNTS = ("Length", "Items", "Properties")
_TEXTS = ("format", "contentEncoding", "contentMediaType")

SIMPLE_KEYWORDS = frozenset(
    {"type", "enum", "const", "pattern", "multipleOf", "uniqueItems", *_TEXTS}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
    | {end + count for end in ("min", "max") for count in _COUNTS}
)


def simple_keywords(parts: list[JsonObject]) -> JsonObject:
    """What all of `parts` ask for together. A keyword that makes no sense is left out."""
    schema: JsonObject = {}
    if types := _common([_types(part) for part in parts]):
        schema["type"] = types[0] if len(types) == 1 else types
    if choices := _common([_choices(part, types) for part in parts]):
        schema["enum"] = choices
    for part in parts:
        if not SIMPLE_KEYWORDS.isdisjoint(part.keys() - {"type"}):
            _add_bounds(schema, part)
        for key in _TEXTS:
            if isinstance(part.get(key), str):
                schema.setdefault(key, part[key])
        if part.get("type") == "file":
            schema["format"] = "binary"
        if isinstance(part.get("pattern"), str) and is_usable(part["pattern"]):
            schema.setdefault("pattern", part["pattern"])
    return schema


def _common(lists: list[list[Json]]) -> list[Json]:
    """Where they have nothing in common, the first is meant to replace the others."""
    first, *others = [each for each in lists if each] or [[]]
    return [item for item in first if all(item in other for other in others)] or first


def _types(part: JsonObject) -> list[str]:
    written = ("null" if name is None else text_of(name).lower() for name in listed(part.get("type")))
    return list(dict.fromkeys(_TYPES[name] for name in written if name in _TYPES))


def _choices(part: JsonObject, types: list[str]) -> list[Json]:
    written = [part["const"]] if "const" in part else listed(part.get("enum"))
    typed = (_as_typed(choice, types) for choice in written)
    return list({encode(choice): choice for choice in typed}.values())


def _as_typed(choice: Json, types: list[str]) -> Json:
    """YAML reads the choice `1` as a number even where the type is text, and authors quote numbers."""
    kinds = set(types) - {"null"}
    if kinds == {"string"} and isinstance(choice, (int, Decimal)):
        return as_text(choice)
    if kinds and kinds <= {"integer", "number"} and isinstance(choice, str):
        return choice if (number := number_in(choice)) is None else number
    if kinds == {"boolean"} and choice in ("true", "false"):
        return choice == "true"
    return choice


def _add_bounds(schema: JsonObject, part: JsonObject) -> None:
    for end, tighter in (("min", max), ("max", min)):
        plain, exclusive = f"{end}imum", f"exclusive{end.title()}imum"
        bounds = {plain: _number(part.get(plain)), exclusive: _number(part.get(exclusive))}
        if part.get(exclusive) is True:
            bounds = {exclusive: bounds[plain]}
        for count in _COUNTS:
            if (number := _number(part.get(end + count))) is not None and 0 <= number < 2**63:
                bounds[end + count] = int(number)
        for key, number in bounds.items():
            if number is not None:
                schema[key] = tighter(number, schema.get(key, number))
    if (step := _number(part.get("multipleOf"))) and step > 0:
        schema.setdefault("multipleOf", step)
    if part.get("uniqueItems") is True:
        schema["uniqueItems"] = True


def _number(value: Json) -> int | Decimal | None:
    if isinstance(value, str):
        return number_in(value)
    return value if isinstance(value, (int, Decimal)) and not isinstance(value, bool) else None


@lru_cache(maxsize=4096)
def is_usable(pattern: str) -> bool:
    """False for another dialect's pattern, and for one between slashes, which as written would match nothing."""
    if pattern.startswith("/") and pattern.rstrip("gimsux").endswith("/") and ("/^" in pattern or "$/" in pattern):
        return False
    try:
        jsonschema_rs.Draft202012Validator({"pattern": pattern})
    except ValueError:
        return False
    return True
