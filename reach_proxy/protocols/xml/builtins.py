"""XML Schema's own simple types, and the facets that narrow them."""

from __future__ import annotations

import re
from decimal import Decimal

from reach_proxy.protocols.xml.document import XS
from reach_proxy.protocols.xml.model import Simple
from reach_proxy.values import MAX_DIGITS, Json, JsonObject

_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_BITS = {"byte": 8, "short": 16, "int": 32, "long": 64}
_FORMATS = {"date": "date", "dateTime": "date-time", "time": "time", "duration": "duration", "anyURI": "uri-reference"}
_BOUNDS = {
    "minInclusive": "minimum",
    "maxInclusive": "maximum",
    "minExclusive": "exclusiveMinimum",
    "maxExclusive": "exclusiveMaximum",
}


def _integer(text: str) -> Json:
    try:
        return int(text)
    except ValueError:
        return _number(text)


def _number(text: str) -> Json:
    stripped = text.strip()
    return Decimal(stripped) if len(stripped) < MAX_DIGITS and _NUMBER.fullmatch(stripped) else stripped or None


def _boolean(text: str) -> Json:
    return _BOOLEANS.get(text.strip().lower(), text.strip() or None)


def _built_in() -> dict[str, Simple]:
    bounds: dict[str, JsonObject] = {
        "integer": {},
        "positiveInteger": {"minimum": 1},
        "nonNegativeInteger": {"minimum": 0},
        "negativeInteger": {"maximum": -1},
        "nonPositiveInteger": {"maximum": 0},
    }
    for name, bits in _BITS.items():
        bounds[name] = {"minimum": -(2 ** (bits - 1)), "maximum": 2 ** (bits - 1) - 1}
        bounds[f"unsigned{name.title()}"] = {"minimum": 0, "maximum": 2**bits - 1}
    types = [Simple(XS + name, {"type": "integer", **each}, _integer) for name, each in bounds.items()]
    types += [Simple(XS + name, {"type": "number"}, _number) for name in ("decimal", "float", "double")]
    types += [Simple(XS + name, {"type": "string", "format": each}, str.strip) for name, each in _FORMATS.items()]
    types.append(Simple(XS + "boolean", {"type": "boolean"}, _boolean))
    types.append(
        Simple(XS + "base64Binary", {"type": "string", "contentEncoding": "base64"}, lambda text: "".join(text.split()))
    )
    return {str(each.name): each for each in types}


_BUILT_IN = _built_in()


def built_in(name: str) -> Simple:
    return _BUILT_IN.get(name) or Simple(name, {"type": "string"}, str)


def restricted(name: str | None, base: Simple, facets: list[tuple[str, str]]) -> Simple:
    schema = dict(base.schema)
    if choices := [base.parse(value) for facet, value in facets if facet == "enumeration"]:
        schema["enum"] = list(dict.fromkeys(choices))
    for facet, value in facets:
        if facet in _BOUNDS and schema.get("type") in ("integer", "number"):
            schema[_BOUNDS[facet]] = base.parse(value)
        elif facet in ("length", "minLength", "maxLength") and base.parse is str:
            schema.update(dict.fromkeys(("minLength", "maxLength") if facet == "length" else (facet,), int(value)))
    return Simple(name, schema, base.parse)
