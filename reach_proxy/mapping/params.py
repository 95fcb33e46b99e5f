"""Holds a call's params to a JSON Schema: drops what is outside it, coerces, fills defaults, validates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NoReturn

from reach_proxy.call import Failure
from reach_proxy.config.problems import Mistake
from reach_proxy.config.tree import suggest
from reach_proxy.mapping.coercion import Findings, Shape, Shapes
from reach_proxy.mapping.faults import fault_of, narrowed
from reach_proxy.values import JsonObject, shorten

MAX_FAULTS = 100

_COMBINATORS = ("allOf", "anyOf", "oneOf", "not", "enum")


@dataclass(slots=True)
class Cleaned:
    params: JsonObject
    dropped: list[str]
    faults: list[JsonObject]

    def checked(self) -> JsonObject:
        if self.faults:
            raise Failure.invalid(self.faults)
        return self.params


class ParamSchema:
    """`written` marks a schema from a route, whose defaults are filled and whose formats are asserted."""

    def __init__(self, schema: JsonObject, *, written: bool, aliases: Mapping[str, str] | None = None) -> None:
        self.schema = schema
        self._written = written
        self._shapes = Shapes(schema, fill_defaults=written)
        if aliases:
            self._shape.aliases = aliases
        self.unusable_defaults: list[JsonObject] = []
        """The faults of defaults that their own schema refuses, which are therefore not filled."""
        if written:
            self._check()
            self._drop_unusable_defaults()

    def _check(self) -> None:
        if self.schema.get("type") != "object":
            raise Mistake("params are an object, so their 'type' can only be 'object'", "type")
        try:
            self._validator.is_valid({})
        except ValueError as error:
            keys = getattr(error, "instance_path", ())
            raise Mistake(f"this is not a valid JSON Schema: {str(error).splitlines()[0]}", *keys) from error

    def _drop_unusable_defaults(self) -> None:
        """Tool schemas often have one, such as null for a string, and mean by it that the param may be left out."""
        filled = self._shape.clean({}, "", Findings())
        for error in self._validator.iter_errors(filled):
            if error.instance_path:
                self.unusable_defaults.append(fault_of(error, self._shapes))
                self._shape.forget_default(str(error.instance_path[0]))

    @cached_property
    def _shape(self) -> Shape:
        return self._shapes.of(self.schema)

    @cached_property
    def _validator(self) -> Any:
        from jsonschema_rs import Draft202012Validator

        return Draft202012Validator(self.schema, validate_formats=self._written, retriever=_no_fetching)

    @property
    def names(self) -> list[str] | None:
        """The declared params, or None if any name will do."""
        shape = self._shape
        return None if shape.properties is None or shape.child("\0") else list(shape.properties)

    def clean(self, params: JsonObject, *, reject_unknown: bool) -> Cleaned:
        findings = Findings()
        cleaned = self._shape.clean(params, "", findings)
        is_valid = self._validator.is_valid(cleaned)
        if is_valid and not (findings.unknown or findings.clashes):
            return Cleaned(cleaned, [], [])
        clash = "is given twice, with different values"
        faults: list[JsonObject] = [{"field": name, "problem": clash} for name in findings.clashes]
        if reject_unknown:
            for path, shape in islice(findings.unknown.items(), MAX_FAULTS):
                known = list(shape.properties or ())
                problem = f"is not a param of this tool{suggest(path.rpartition('.')[2][:100], known).rstrip('?')}"
                faults.append({"field": shorten(path, 200), "problem": problem, "allowed": known[:100]})
        if not is_valid:
            errors = islice(narrowed(self._validator.iter_errors(cleaned)), MAX_FAULTS)
            faults += (fault_of(error, self._shapes) for error in errors)
        dropped = () if reject_unknown else islice(findings.unknown, MAX_FAULTS)
        return Cleaned(cleaned, [shorten(path, 200) for path in dropped], faults[:MAX_FAULTS])


def _no_fetching(uri: str) -> NoReturn:
    raise ValueError(f"{uri} is outside the schema, and nothing is fetched for it")


def object_schema(schema: JsonObject, also: tuple[str, ...] = ()) -> JsonObject:
    """`schema` with its type stated, and with the text params `also` declared if it declares any."""
    schema = {"type": "object", **schema}
    if also and isinstance(schema.get("properties"), dict):
        missing = {name: {"type": "string"} for name in also if name not in schema["properties"]}
        schema["properties"] = {**schema["properties"], **missing}
    return schema


def with_plain_root(schema: JsonObject) -> JsonObject:
    """Vendors refuse a whole request over a combinator at the top of one schema. One level down it means the same."""
    if schema.keys().isdisjoint(_COMBINATORS):
        return schema
    rules = {key: schema[key] for key in (*_COMBINATORS, "if", "then", "else") if key in schema}
    return {key: value for key, value in schema.items() if key not in rules} | {"if": {"type": "object"}, "then": rules}
