"""A JSON Schema validator's errors, as faults that a model can act on: the field, what came and what is allowed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from reach_proxy.mapping.coercion import Shapes
from reach_proxy.values import JsonObject, encode, shorten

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


def fault_of(error: Any, shapes: Shapes) -> JsonObject:
    keyword, steps = _keyword(error), list(error.instance_path)
    facts = error.kind.as_dict()
    if keyword in ("required", "dependentRequired"):
        steps.append(facts["property"])
        return {"field": _dotted(steps), "problem": "is required", "allowed": _bounds_at(shapes, steps)}
    if error.kind.name == "propertyNames":
        steps.append(error.kind.error.instance)
        return {"field": _dotted(steps), "problem": f"has no place here{_hint(shapes, steps)}"}
    if "dependentSchemas" in error.schema_path and (keyword == "maxItems" or error.kind.name == "falseSchema"):
        rival = error.schema_path[error.schema_path.index("dependentSchemas") + 1]
        return {"field": _dotted(steps), "problem": f"cannot go with {rival}"}
    wanted = next(iter(facts.values()), None) if keyword not in ("anyOf", "oneOf") else None
    if keyword == "type":
        wanted = " or ".join(facts["types"])
    requirement = _REQUIREMENTS.get(keyword, f"breaks the schema's {keyword!r} rule")
    problem = requirement.format(shorten(wanted if isinstance(wanted, str) else encode(wanted).decode(), 600))
    if keyword in ("minProperties", "maxProperties"):
        names = [name for part in _parts_at(shapes, steps) for name in part.get("properties", ())]
        problem += f" ({shorten(', '.join(names), 600)})" if names else ""
    elif keyword == "anyOf" and (lacking := _lacking(error)):
        problem = f"must have {shorten(' or '.join(lacking), 600)}"
    elif keyword in ("anyOf", "oneOf"):
        problem += _hint(shapes, steps)
    got = error.instance
    if len(text := encode(got)) > 200:
        got = shorten(got, 200) if isinstance(got, str) else f"a value of {len(text)} bytes"
    return {"field": _dotted(steps), "problem": problem, "got": got, "allowed": _bounds_at(shapes, steps)}


def _hint(shapes: Shapes, steps: list[str | int]) -> str:
    words = next((part["description"] for part in _parts_at(shapes, steps) if "description" in part), None)
    return f" ({shorten(str(words), 200).rstrip('.')})" if words else ""


def _bounds_at(shapes: Shapes, steps: list[str | int]) -> JsonObject:
    return {key: part[key] for part in reversed(_parts_at(shapes, steps)) for key in _BOUNDS if key in part}


def _parts_at(shapes: Shapes, steps: list[str | int]) -> list[JsonObject]:
    parts = list(shapes.parts(shapes.root, ("allOf", "anyOf", "oneOf"), set()))
    for step in steps:
        inner = [part.get("items") if isinstance(step, int) else part.get("properties", {}).get(step) for part in parts]
        parts = [part for each in inner for part in shapes.parts(each, ("allOf", "anyOf", "oneOf"), set())]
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


def narrowed(errors: Iterable[Any]) -> Iterator[Any]:
    """Where only one alternative can have been meant, its own errors say more."""
    for error in errors:
        forms = _candidates(error)
        yield from narrowed(forms[0]) if len(forms) == 1 else [error]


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
