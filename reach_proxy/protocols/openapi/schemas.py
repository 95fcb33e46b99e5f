"""A document's schemas as JSON Schema 2020-12, with `allOf` merged and discriminators spelled out.

What comes out has a `Definition` as the value of each `$ref`. A definition is converted when it is first looked into,
which is what ends recursion; `assembly` makes plain JSON of it all.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from reach_proxy.protocols.openapi.catalogue import MAX_DESCRIPTION_CHARACTERS
from reach_proxy.protocols.openapi.document import Document, Link, link_in, listed, mapping, text_of
from reach_proxy.protocols.openapi.keywords import SIMPLE_KEYWORDS, is_usable, simple_keywords
from reach_proxy.values import Json, JsonObject, shorten

_SUBSCHEMAS = ("not", "if", "then", "else", "propertyNames", "contains")
_STRUCTURAL = SIMPLE_KEYWORDS | {
    *_SUBSCHEMAS,
    *("properties", "required", "additionalProperties", "unevaluatedProperties", "patternProperties"),
    *("dependentRequired", "items", "prefixItems", "oneOf", "anyOf", "discriminator"),
}


class Definition:
    def __init__(self, converter: Converter, name: str, parts: list[JsonObject]) -> None:
        self.name = name
        self._converter = converter
        self._parts = parts

    @cached_property
    def schema(self) -> JsonObject:
        return self._converter.merge(self._parts)


def opened(schema: JsonObject) -> JsonObject:
    """The schema with the definition at its top written out."""
    if "$ref" not in schema:
        return schema
    definition: Definition = schema["$ref"]
    return definition.schema | {key: value for key, value in schema.items() if key != "$ref"}


def types_of(schema: JsonObject) -> set[str]:
    return set(listed(opened(schema).get("type"))) - {"null"}


def or_null(schema: JsonObject) -> JsonObject:
    if "$ref" in schema:
        notes = {key: value for key, value in schema.items() if key != "$ref"}
        return {"anyOf": [{"$ref": schema["$ref"]}, {"type": "null"}], **notes}
    widened = dict(schema)
    for key, null in (("type", "null"), ("enum", None), ("anyOf", {"type": "null"})):
        if key in schema and null not in listed(schema[key]):
            widened[key] = [*listed(schema[key]), null]
    return widened


def without_null(schema: JsonObject) -> JsonObject:
    """Opened, and with a choice between one type and null as that type."""
    plain = opened(schema)
    choices = [each for each in plain.get("anyOf", ()) if each.get("type") != "null"]
    if len(choices) != 1:
        return plain
    return opened(choices[0]) | {key: value for key, value in plain.items() if key != "anyOf"}


class Converter:
    """`hidden_by` is `readOnly` for requests and `writeOnly` for replies."""

    def __init__(self, document: Document, hidden_by: str) -> None:
        self._document = document
        self._hidden_by = hidden_by
        self._definitions: dict[tuple[int, ...], Definition] = {}
        self._pins: dict[tuple[str, ...], JsonObject] = {}

    def convert(self, *schemas: Json) -> JsonObject:
        """The schema that asks for all of `schemas` at once."""
        found = list(_parts(schemas, None, set()))
        link = next((link for _, link in found if link), None)
        if link is None:
            return self.merge([part for part, _ in found])
        parts = [part for part, via in found if via or not _STRUCTURAL.isdisjoint(part)]
        beside = [part for part, via in found if not via]
        key = tuple(map(id, parts))
        definition = self._definitions.setdefault(key, Definition(self, link.name, parts))
        schema = {"$ref": definition, **_notes(beside)}
        return or_null(schema) if _is_nullable(beside) else schema

    def merge(self, parts: list[JsonObject]) -> JsonObject:
        schema = simple_keywords(parts) | self._object(parts) | self._array(parts)
        if "type" not in schema and (implied := "object" if "properties" in schema else "items" in schema and "array"):
            schema = {"type": implied, **schema}
        kinds = types_of(schema)
        if kinds == {"array"} and not any(isinstance(each, list) for each in schema.get("enum", [[]])):
            schema["items"] = opened(schema.get("items", {})) | {"enum": schema.pop("enum")}
        if "array" in kinds:
            schema.setdefault("items", {})
        for key in _SUBSCHEMAS:
            if holder := next((part for part in parts if isinstance(part.get(key), dict)), None):
                schema[key] = self.convert(holder[key])
        first, *others = [choice for part in parts for choice in self._choices(part, parts)] or [{}]
        schema |= first | ({"allOf": others} if others else {})
        if kinds == {"object"} and not first and "properties" not in schema:
            schema.setdefault("additionalProperties", True)
        schema |= _notes(parts)
        return or_null(schema) if _is_nullable(parts) else schema

    def _object(self, parts: list[JsonObject]) -> JsonObject:
        declared: dict[str, list[Json]] = {}
        for part in parts:
            for name, each in mapping(part.get("properties")).items():
                declared.setdefault(name, []).insert(0, each)
        hidden = {name for name, each in declared.items() if self._is_hidden(each)}
        required = [
            text_of(name) for part in parts if isinstance(part.get("required"), list) for name in part["required"]
        ]
        required += [name for name, each in declared.items() if mapping(each[0]).get("required") is True]
        schema: JsonObject = {}
        if declared:
            schema["properties"] = {name: self.convert(*each) for name, each in declared.items() if name not in hidden}
        if required := [name for name in dict.fromkeys(required) if name not in hidden]:
            schema["required"] = required
        for part in parts:
            for name, needed in mapping(part.get("dependentRequired")).items():
                schema.setdefault("dependentRequired", {})[name] = sorted(set(map(text_of, listed(needed))))
        return schema | self._other_keys(parts)

    def _is_hidden(self, schemas: list[Json]) -> bool:
        marks = (part[self._hidden_by] for part, _ in _parts(schemas, None, set()) if self._hidden_by in part)
        return schemas[0] is False or next(marks, False) is True

    def _other_keys(self, parts: list[JsonObject]) -> JsonObject:
        schema: JsonObject = {}
        others = [
            part[key] for part in parts for key in ("additionalProperties", "unevaluatedProperties") if key in part
        ]
        has_choices = any("oneOf" in part or "anyOf" in part or "discriminator" in part for part in parts)
        if described := [each for each in others if isinstance(each, dict) and each]:
            schema["additionalProperties"] = self.convert(*described)
        elif others and (others[0] is not False or not has_choices):
            schema["additionalProperties"] = others[0] is not False
        for part in parts:
            for pattern, each in mapping(part.get("patternProperties")).items():
                if not (is_usable(pattern) and _suits_python(pattern)):
                    return {"additionalProperties": True}
                schema.setdefault("patternProperties", {})[pattern] = self.convert(each)
        return schema

    def _array(self, parts: list[JsonObject]) -> JsonObject:
        schema: JsonObject = {}
        if items := [part["items"] for part in parts if isinstance(part.get("items"), dict)]:
            schema["items"] = self.convert(*items)
        for part in parts:
            prefix = part.get("prefixItems", part.get("items"))
            if isinstance(prefix, list) and len(prefix) == 1 and "prefixItems" not in part:
                schema["items"] = self.convert(prefix[0])
            elif isinstance(prefix, list) and prefix:
                schema["prefixItems"] = [self.convert(each) for each in prefix]
        return schema

    def _choices(self, part: JsonObject, parts: list[JsonObject]) -> Iterator[JsonObject]:
        """`oneOf` becomes `anyOf`: most documents' alternatives overlap, and then no value at all would pass."""
        groups = {key: listed(part[key]) for key in ("oneOf", "anyOf") if part.get(key)}
        if not groups and "discriminator" in part:
            groups = {"anyOf": self._subtypes(part)}
        present = {id(each) for each in parts if each is not part}
        for key, choices in groups.items():
            chosen = [[each for each, _ in _parts([choice], None, set())] for choice in choices]
            is_settled = any(link and id(link.target) in present for link in map(link_in, choices))
            allows_anything = any(all(map(_STRUCTURAL.isdisjoint, each)) and not _is_nullable(each) for each in chosen)
            if not choices or is_settled or allows_anything:
                continue
            is_exclusive = key == "oneOf" and all(mapping(choice).keys() == {"required"} for choice in choices)
            yield {"oneOf" if is_exclusive else "anyOf": [self._alternative(part, choice) for choice in choices]}

    def _subtypes(self, base: JsonObject) -> list[Json]:
        mapped = [link for link in _mapping_of(base).values() if link.target is not None]
        links = {id(link.target): link for link in (*self._document.heirs.get(id(base), ()), *mapped)}
        if not links.keys() - {id(base)}:
            return []
        return [{"$ref": link} for link in links.values()]

    def _alternative(self, holder: JsonObject, choice: Json) -> JsonObject:
        link = link_in(choice)
        namer = _with_discriminator(holder, link) if link else holder
        written = namer.get("discriminator")
        name = text_of(written.get("propertyName") if isinstance(written, dict) else written)
        if link is None or not name:
            is_only_null = _STRUCTURAL.isdisjoint(mapping(choice)) and _is_nullable([mapping(choice)]) and not link
            return {"type": "null"} if is_only_null and "allOf" not in choice else self.convert(choice)
        values = [value for value, each in _mapping_of(namer).items() if each.target is link.target]
        if not values and _lists_own_values(choice, name):
            return self.convert(choice)
        values = values or [text_of(mapping(link.target).get("x-discriminator-value")) or link.name]
        pin = {"properties": {name: {"enum": values}}, "required": [name]}
        pin = self._pins.setdefault((name, *values), pin)
        return self.convert(pin) if link.target is holder else self.convert(choice, pin)


def _parts(schemas: Iterable[Json], via: Link | None, seen: set[int]) -> Iterator[tuple[JsonObject, Link | None]]:
    """Each schema and all that it takes in, outermost first, with the first reference on the way to it."""
    for schema in schemas:
        if isinstance(schema, dict) and id(schema) not in seen:
            seen.add(id(schema))
            yield schema, via
            if link := link_in(schema):
                yield from _parts([link.target], via or link, seen)
            yield from _parts(listed(schema.get("allOf")), via, seen)


def _with_discriminator(holder: JsonObject, link: Link) -> JsonObject:
    """The schema whose discriminator names an alternative: the one that lists it, or else the parent it extends."""
    if "discriminator" not in holder:
        for parent in filter(None, map(link_in, listed(mapping(link.target).get("allOf")))):
            base = mapping(parent.target)
            mapped = [each.target for each in _mapping_of(base).values()]
            if "discriminator" in base and (not mapped or any(each is link.target for each in mapped)):
                return base
    return holder


def _mapping_of(holder: JsonObject) -> dict[str, Link]:
    written = mapping(mapping(holder.get("discriminator")).get("mapping"))
    return {value: link for value, link in written.items() if isinstance(link, Link)}


def _lists_own_values(schema: Json, name: str) -> bool:
    declared = [mapping(part.get("properties")).get(name) for part, _ in _parts([schema], None, set())]
    return any("enum" in part or "const" in part for part, _ in _parts(declared, None, set()))


def _is_nullable(parts: list[JsonObject]) -> bool:
    return any(part.get("nullable") is True or part.get("x-nullable") is True for part in parts)


def _suits_python(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except re.error:
        return False
    return True


def _notes(parts: list[JsonObject]) -> JsonObject:
    notes: JsonObject = {}
    for part in parts:
        if text := text_of(part.get("description")) or text_of(part.get("title")):
            notes.setdefault("description", shorten(text, MAX_DESCRIPTION_CHARACTERS))
        if 0 < len(text_of(part.get("example"))) <= 100:
            notes.setdefault("examples", [part["example"]])
        if part.get("default") is not None:
            notes.setdefault("default", part["default"])
        if part.get("deprecated") is True:
            notes["deprecated"] = True
        if isinstance(part.get("xml"), dict):
            notes.setdefault("xml", part["xml"])
    return notes
