"""Turns what a model sent into what a JSON Schema asks for, where that loses nothing.

Nothing fails here. A value that cannot be coerced stays as it is, and validation then names it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from decimal import Decimal
from functools import cached_property
from itertools import chain

from reach_proxy.config.tree import number_in
from reach_proxy.mapping.pointers import pointed_at
from reach_proxy.values import MAX_DIGITS, Json, JsonObject, as_text, decode, fold

_KIND_OF = {
    str: "string",
    int: "integer",
    Decimal: "number",
    bool: "boolean",
    dict: "object",
    list: "array",
    type(None): "null",
}
_BOOLEANS = {"true": True, "false": False}


class Findings:
    """What cleaning came across, by dotted path."""

    __slots__ = ("clashes", "unknown")

    def __init__(self) -> None:
        self.unknown: dict[str, Shape] = {}
        self.clashes: list[str] = []


class Shapes:
    """The shapes of one schema document, each made when a value first reaches it."""

    def __init__(self, root: JsonObject, fill_defaults: bool) -> None:
        self.root = root
        self.fill_defaults = fill_defaults
        self._made: dict[tuple[int, ...], Shape] = {}

    def of(self, *schemas: Json) -> Shape:
        key = tuple(map(id, schemas))
        if key not in self._made:
            self._made[key] = Shape(self, schemas)
        return self._made[key]

    def parts(self, schema: Json, keywords: tuple[str, ...], seen: set[int]) -> Iterator[JsonObject]:
        """The schema and all that it takes in through `$ref` and `keywords`."""
        if not isinstance(schema, dict) or id(schema) in seen:
            return
        seen.add(id(schema))
        yield schema
        if "$ref" in schema:
            yield from self.parts(pointed_at(self.root, schema["$ref"]), keywords, seen)
        for keyword in keywords:
            branches = schema.get(keyword, ())
            for branch in [branches] if isinstance(branches, dict) else branches:
                yield from self.parts(branch, keywords, seen)

    def has_untyped_alternative(self, schema: Json) -> bool:
        """Whether it leaves the type to its alternatives, and one of these takes a value of any type."""
        certain = list(self.parts(schema, ("allOf",), set()))
        choices = [part[keyword] for part in certain for keyword in ("anyOf", "oneOf") if keyword in part]
        if not choices or any(map(_says_kind, certain)):
            return False
        return all(any(map(self._is_untyped, branches)) for branches in choices)

    def _is_untyped(self, schema: Json) -> bool:
        return schema is not False and not any(map(_says_kind, self.parts(schema, ("allOf", "anyOf", "oneOf"), set())))


class Shape:
    """All the alternatives of a schema taken together: a key or type that any of them allows is allowed."""

    def __init__(self, shapes: Shapes, schemas: tuple[Json, ...]) -> None:
        self._shapes = shapes
        self._schemas = schemas
        self.aliases: Mapping[str, str] = {}
        seen: set[int] = set()
        keywords = ("allOf", "anyOf", "oneOf", "then", "else")
        self._parts = [part for schema in schemas for part in shapes.parts(schema, keywords, seen)]
        self.choices = [choice for part in self._parts for choice in _choices(part)]
        self.kinds = {kind for part in self._parts for kind in _declared_kinds(part)}
        self.kinds = self.kinds or {_KIND_OF.get(type(choice), "number") for choice in self.choices}
        if self.kinds and any(map(shapes.has_untyped_alternative, schemas)):
            self.kinds = set()
        if "number" in self.kinds:
            self.kinds.add("integer")
        self._text_choices = {choice for choice in self.choices if isinstance(choice, str)}
        self._plain = {cls for cls, kind in _KIND_OF.items() if kind in self.kinds or not self.kinds}
        self._plain -= {dict, list, str} if self._text_choices else {dict, list}

    def clean(self, value: Json, path: str, findings: Findings) -> Json:
        if type(value) in self._plain:
            return value
        if self.kinds and _KIND_OF.get(type(value)) not in self.kinds:
            value = self._coerce(value)
        if isinstance(value, str):
            return self._choice(value)
        if isinstance(value, dict):
            return self._clean_object(value, path, findings) if self.properties is not None else value
        if isinstance(value, list) and (item := self._item) and not item._are_clean(value):
            return [item.clean(each, f"{path}[{number}]", findings) for number, each in enumerate(value)]
        return value

    def _are_clean(self, values: list[Json]) -> bool:
        """Spots plain values and flat rows that need no change, with no step in Python for each of them."""
        classes = set(map(type, values))
        if classes != {dict}:
            return classes <= self._plain
        if not self.properties or self._defaults or (self.kinds and "object" not in self.kinds):
            return False
        cells = chain.from_iterable(map(dict.values, values))
        columns = set(zip(chain.from_iterable(values), map(type, cells), strict=True))
        return all(
            key in self.properties and (shape := self.child(key)) and cls in shape._plain for key, cls in columns
        )

    def _choice(self, text: str) -> str:
        if text in self._text_choices:
            return text
        matches = [choice for choice in self._text_choices if choice.casefold() == text.casefold()]
        return matches[0] if len(matches) == 1 else text

    def _coerce(self, value: Json) -> Json:
        if value is None:
            return None
        if isinstance(value, str) and (read := self._read(value.strip())) is not None:
            return read
        if isinstance(value, Decimal) and "integer" in self.kinds and _is_whole(value):
            return int(value)
        if "string" in self.kinds and isinstance(value, (int, Decimal)):
            return as_text(value)
        # In a list of lists one value could go at any depth, and a recursive list has no bottom.
        holds_lists = self._item is not None and "array" in self._item.kinds
        return [value] if "array" in self.kinds and not holds_lists else value

    def _read(self, text: str) -> Json:
        if "integer" in self.kinds and (number := number_in(text)) is not None:
            if isinstance(number, int) or "number" in self.kinds:
                return number
            return int(number) if _is_whole(number) else None
        if "boolean" in self.kinds and text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
        if {"{": "object", "[": "array"}.get(text[:1]) in self.kinds:
            try:
                return decode(text.encode())
            except ValueError:
                return None
        return None

    def _clean_object(self, given: JsonObject, path: str, findings: Findings) -> JsonObject:
        cleaned: JsonObject = {}
        properties, children = self.properties or {}, self._children
        prefix = f"{path}." if path else ""
        for key, value in given.items():
            if key in children and type(value) in children[key]._plain and key not in cleaned:
                cleaned[key] = value
                continue
            name = key if key in properties else self.aliases.get(key) or self._by_folded_name.get(fold(key), key)
            shape = self.child(name)
            if shape is None:
                findings.unknown[prefix + key] = self
            elif value is not None or not shape.kinds or "null" in shape.kinds or name in self._required:
                value = shape.clean(value, prefix + name, findings)
                if cleaned.setdefault(name, value) != value:
                    findings.clashes.append(prefix + name)
        for name, default in self._defaults:
            if name not in cleaned:
                cleaned[name] = deepcopy(default) if isinstance(default, (dict, list)) else default
        return cleaned

    def child(self, name: str) -> Shape | None:
        """The shape of a key's value, or None if the key is outside the schema."""
        if shape := self._children.get(name):
            return shape
        if schemas := (self.properties or {}).get(name):
            shape = self._children[name] = self._shapes.of(*schemas)
            return shape
        schemas = [schema for pattern, schema in self._other_keys if pattern is None or re.search(pattern, name)]
        return self._shapes.of(*schemas) if schemas else None

    @cached_property
    def _children(self) -> dict[str, Shape]:
        return {}

    @cached_property
    def properties(self) -> dict[str, list[Json]] | None:
        """None for an object that says nothing about its keys, which is left alone."""
        declares = any("properties" in part for part in self._parts)
        if not declares and not any(isinstance(part.get("additionalProperties"), dict) for part in self._parts):
            return None
        found: dict[str, list[Json]] = {}
        for part in self._parts:
            for name, schema in part.get("properties", {}).items():
                found.setdefault(name, []).append(schema)
        named = (name for part in self._parts for name in part.get("required", ()))
        return found | {name: [True] for name in named if name not in found}

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        names: dict[str, list[str]] = {}
        for name in self.properties or ():
            names.setdefault(fold(name), []).append(name)
        return {folded: same[0] for folded, same in names.items() if len(same) == 1}

    @cached_property
    def _other_keys(self) -> list[tuple[str | None, Json]]:
        others: list[tuple[str | None, Json]] = []
        for part in self._parts:
            others += part.get("patternProperties", {}).items()
            if part.get("additionalProperties", False) is not False:
                others.append((None, part["additionalProperties"]))
        return others

    @cached_property
    def _required(self) -> set[str]:
        """A key that only some alternative requires is optional."""
        certain = (part for schema in self._schemas for part in self._shapes.parts(schema, ("allOf",), set()))
        return {name for part in certain for name in part.get("required", ())}

    def forget_default(self, name: str) -> None:
        self._defaults[:] = [each for each in self._defaults if each[0] != name]

    @cached_property
    def _defaults(self) -> list[tuple[str, Json]]:
        if not self._shapes.fill_defaults or len(self._schemas) > 1:
            return []
        certain = self._shapes.parts(self._schemas[0], ("allOf",), set())
        declared = (item for part in certain for item in part.get("properties", {}).items())
        return [(name, each["default"]) for name, each in declared if isinstance(each, dict) and "default" in each]

    @cached_property
    def _item(self) -> Shape | None:
        if any("prefixItems" in part for part in self._parts):
            return None
        schemas = [part["items"] for part in self._parts if isinstance(part.get("items"), dict)]
        return self._shapes.of(*schemas) if schemas else None


def _choices(schema: JsonObject) -> list[Json]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def _declared_kinds(schema: JsonObject) -> list[str]:
    declared = schema.get("type", ["object"] if "properties" in schema else [])
    return [declared] if isinstance(declared, str) else list(declared)


def _says_kind(schema: JsonObject) -> bool:
    return bool(_declared_kinds(schema) or _choices(schema))


def _is_whole(number: Decimal) -> bool:
    return number.adjusted() < MAX_DIGITS and number == number.to_integral_value()
