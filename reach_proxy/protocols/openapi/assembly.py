"""Makes one self-contained JSON Schema of a converted one.

A definition is written in place if it is used once or is small, and otherwise goes to `$defs`, so that the result
grows with the document and not with the number of ways through it.
"""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Iterator

import jsonschema_rs

from reach_proxy.protocols.openapi.schemas import Definition, opened, types_of
from reach_proxy.values import Json, JsonObject

_SMALL = 6
_DEEPEST_IN_PLACE = 24
_HOLD_ONE = ("items", "additionalProperties", "not", "if", "then", "else", "propertyNames", "contains")
_HOLD_LIST = ("anyOf", "oneOf", "allOf", "prefixItems")
_HOLD_NAMED = ("properties", "patternProperties")


def assembled(root: JsonObject, room: int) -> JsonObject:
    """`room` counts subschemas. The types nearest the root get it, and the others keep only their `type`."""
    return _Assembly(opened(root), room).result()


def _within(schema: Json) -> Iterator[JsonObject]:
    """The schema and its subschemas, without looking into definitions."""
    if isinstance(schema, dict):
        yield schema
        for key, value in schema.items():
            inner = value.values() if key in _HOLD_NAMED else value if key in _HOLD_LIST else ()
            for each in [value] if key in _HOLD_ONE else inner:
                yield from _within(each)


class _Assembly:
    def __init__(self, root: JsonObject, room: int) -> None:
        self._root = root
        self._uses: Counter[Definition] = Counter()
        self._is_small: dict[Definition, bool] = {}
        self._names: dict[Definition, str] = {}
        self._taken: set[str] = set()
        self._unwritten: deque[Definition] = deque()
        pending = deque[Definition]()
        room -= len(self._count(root, pending))
        while pending and room > 0:
            definition = pending.popleft()
            inside = self._count(definition.schema, pending)
            room -= len(inside)
            weight = sum(1 + len(each.get("enum", ())) // 8 for each in inside)
            self._is_small[definition] = weight <= _SMALL and not any("$ref" in each for each in inside)

    def _count(self, schema: JsonObject, pending: deque[Definition]) -> list[JsonObject]:
        inside = list(_within(schema))
        for definition in (each["$ref"] for each in inside if "$ref" in each):
            if definition not in self._uses:
                pending.append(definition)
            self._uses[definition] += 1
        return inside

    def result(self) -> JsonObject:
        root, definitions = self._written(self._root, 0), {}
        while self._unwritten:
            definition = self._unwritten.popleft()
            definitions[self._names[definition]] = self._written(definition.schema, 0)
        return root | {"$defs": definitions} if definitions else root

    def _written(self, schema: JsonObject, depth: int) -> JsonObject:
        if "$ref" in schema:
            schema = self._placed(schema, depth)
        written = dict(schema)
        for key, value in schema.items():
            if key in _HOLD_NAMED:
                written[key] = {name: each and self._written(each, depth + 1) for name, each in value.items()}
            elif key in _HOLD_LIST:
                written[key] = [self._written(each, depth + 1) for each in value]
            elif key in _HOLD_ONE and isinstance(value, dict):
                written[key] = self._written(value, depth + 1)
        written.pop("xml", None)
        if "default" in written and not _fits(written["default"], written):
            del written["default"]
        return written

    def _placed(self, schema: JsonObject, depth: int) -> JsonObject:
        definition = schema["$ref"]
        if definition not in self._is_small:
            outline = {key: value for key, value in opened(schema).items() if key in ("type", "description")}
            return (
                {**outline, "items": {}} if types_of(schema) == {"array"} else {**outline, "additionalProperties": True}
            )
        if self._is_small[definition] or (self._uses[definition] == 1 and depth < _DEEPEST_IN_PLACE):
            return opened(schema)
        if definition not in self._names:
            name = stem = re.sub(r"[^A-Za-z0-9_]+", "_", definition.name)
            while name in self._taken:
                name = f"{stem}_{len(self._taken)}"
                stem = name
            self._names[definition] = name
            self._taken.add(name)
            self._unwritten.append(definition)
        return schema | {"$ref": f"#/$defs/{self._names[definition]}"}


def _fits(default: Json, schema: JsonObject) -> bool:
    """A default that breaks its own schema would mislead a model."""
    try:
        return jsonschema_rs.Draft202012Validator(schema, validate_formats=True).is_valid(default)
    except ValueError:
        return False
