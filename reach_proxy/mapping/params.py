"""Holds a call's params to a JSON Schema: drops what is outside it, coerces, fills defaults, validates."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NoReturn

from reach_proxy.call import Failure
from reach_proxy.config.problems import Mistake
from reach_proxy.config.tree import suggest
from reach_proxy.mapping.coercion import Findings, Shapes
from reach_proxy.values import JsonObject, encode, shorten

MAX_FAULTS = 100

_REQUIREMENTS = {
    "type": "must be of type {}",
    "enum": "must be one of {}",
    "const": "must be {}",
    "pattern": "must match the pattern {}",
    "format": "must have the format {}",
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be above {}",
    "exclusiveMaximum": "must be below {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have at least {} characters",
    "maxLength": "must have at most {} characters",
    "minItems": "must have at least {} items",
    "maxItems": "must have at most {} items",
    "minProperties": "must have at least {} of its fields",
    "maxProperties": "must have at most {} of its fields",
    "uniqueItems": "must not repeat an item",
    "anyOf": "fits none of the forms that the tool's schema allows",
    "oneOf": "must fit exactly one of the forms that the tool's schema allows",
}
_BOUNDS = ("enum", "const", "pattern", "format", "minimum", "maximum", "minLength", "maxLength", "type")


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
            self._shapes.of(schema).aliases = aliases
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
        filled = self._shapes.of(self.schema).clean({}, "", Findings())
        for error in self._validator.iter_errors(filled):
            if error.instance_path:
                self.unusable_defaults.append(self._fault(error))
                self._shapes.of(self.schema).forget_default(str(error.instance_path[0]))

    @cached_property
    def _validator(self) -> Any:
        from jsonschema_rs import Draft202012Validator

        return Draft202012Validator(self.schema, validate_formats=self._written, retriever=_no_fetching)

    @property
    def names(self) -> list[str] | None:
        """The declared params, or None if any name will do."""
        shape = self._shapes.of(self.schema)
        return None if shape.properties is None or shape.child("\0") else list(shape.properties)

    def clean(self, params: JsonObject, *, reject_unknown: bool) -> Cleaned:
        findings = Findings()
        cleaned = self._shapes.of(self.schema).clean(params, "", findings)
        clash = "is given twice, with different values"
        faults: list[JsonObject] = [{"field": name, "problem": clash} for name in findings.clashes]
        if reject_unknown:
            for path, shape in islice(findings.unknown.items(), MAX_FAULTS):
                known = list(shape.properties or ())
                problem = f"is not a param of this tool{suggest(path.rpartition('.')[2][:100], known).rstrip('?')}"
                faults.append({"field": shorten(path, 200), "problem": problem, "allowed": known[:100]})
        if not self._validator.is_valid(cleaned):
            faults += map(self._fault, islice(_narrowed(self._validator.iter_errors(cleaned)), MAX_FAULTS))
        if reject_unknown or not findings.unknown:
            return Cleaned(cleaned, [], faults)
        return Cleaned(cleaned, [shorten(path, 200) for path in islice(findings.unknown, MAX_FAULTS)], faults)

    def _fault(self, error: Any) -> JsonObject:
        keyword, steps = _keyword(error), list(error.instance_path)
        facts = error.kind.as_dict()
        if keyword in ("required", "dependentRequired"):
            steps.append(facts["property"])
            return {"field": _dotted(steps), "problem": "is required", "allowed": self._bounds_at(steps)}
        wanted = next(iter(facts.values()), None) if keyword not in ("anyOf", "oneOf") else None
        if keyword == "type":
            wanted = " or ".join(facts["types"])
        requirement = _REQUIREMENTS.get(keyword, f"breaks the schema's {keyword!r} rule")
        problem = requirement.format(shorten(wanted if isinstance(wanted, str) else encode(wanted).decode(), 600))
        if keyword in ("minProperties", "maxProperties"):
            names = [name for part in self._parts_at(steps) for name in part.get("properties", ())]
            problem += f" ({shorten(', '.join(names), 600)})" if names else ""
        elif keyword == "anyOf" and (lacking := _lacking(error)):
            problem = f"must have {shorten(' or '.join(lacking), 600)}"
        got = error.instance
        if len(text := encode(got)) > 200:
            got = shorten(got, 200) if isinstance(got, str) else f"a value of {len(text)} bytes"
        return {"field": _dotted(steps), "problem": problem, "got": got, "allowed": self._bounds_at(steps)}

    def _bounds_at(self, steps: list[str | int]) -> JsonObject:
        return {key: part[key] for part in reversed(self._parts_at(steps)) for key in _BOUNDS if key in part}

    def _parts_at(self, steps: list[str | int]) -> list[JsonObject]:
        parts = list(self._shapes.parts(self.schema, ("allOf", "anyOf", "oneOf"), set()))
        for step in steps:
            inner = [
                part.get("items") if isinstance(step, int) else part.get("properties", {}).get(step) for part in parts
            ]
            parts = [part for each in inner for part in self._shapes.parts(each, ("allOf", "anyOf", "oneOf"), set())]
        return parts


def _keyword(error: Any) -> str:
    return str(error.schema_path[-1]) if error.schema_path else "false"


def _candidates(error: Any) -> list[list[Any]]:
    """For an object that fails `anyOf`, the errors of each alternative that it may have been meant as."""
    if _keyword(error) != "anyOf" or not isinstance(error.instance, dict):
        return []
    depth = len(error.instance_path)
    # A wrong type rules an alternative out, and so does a wrong tag among its fields.
    wrong = {("type", depth), ("enum", depth + 1), ("const", depth + 1)}
    forms = error.kind.context
    return [form for form in forms if wrong.isdisjoint((_keyword(each), len(each.instance_path)) for each in form)]


def _narrowed(errors: Iterable[Any]) -> Iterator[Any]:
    """Where only one alternative can have been meant, its own errors say more."""
    for error in errors:
        forms = _candidates(error)
        yield from _narrowed(forms[0]) if len(forms) == 1 else [error]


def _lacking(error: Any) -> list[str]:
    """The keys that each alternative lacks, if nothing else is wrong."""
    forms = _candidates(error)
    if any(
        _keyword(each) != "required" or each.instance_path != error.instance_path for form in forms for each in form
    ):
        return []
    return list(dict.fromkeys(" with ".join(each.kind.property for each in form) for form in forms))


def _dotted(steps: list[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")


def _no_fetching(uri: str) -> NoReturn:
    raise ValueError(f"{uri} is outside the schema, and nothing is fetched for it")


def object_schema(schema: JsonObject, also: tuple[str, ...] = ()) -> JsonObject:
    """`schema` with its type stated, and with the text params `also` declared if it declares any."""
    schema = {"type": "object", **schema}
    if also and isinstance(schema.get("properties"), dict):
        missing = {name: {"type": "string"} for name in also if name not in schema["properties"]}
        schema["properties"] = {**schema["properties"], **missing}
    return schema
