"""Simple types that a schema derives, and the text of a simple value."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from itertools import product

from reach_proxy.protocols.xml.builtins import collapse, replace_breaks
from reach_proxy.protocols.xml.document import XS, Element, name_of, resolve
from reach_proxy.protocols.xml.model import Simple
from reach_proxy.protocols.xml.patterns import portable_pattern
from reach_proxy.values import MAX_DIGITS, Json, JsonObject, as_text

_BOUNDS = {
    "minInclusive": "minimum",
    "maxInclusive": "maximum",
    "minExclusive": "exclusiveMinimum",
    "maxExclusive": "exclusiveMaximum",
}
_LENGTHS = {"length": ("min", "max"), "minLength": ("min",), "maxLength": ("max",)}
_MOST_PADDING = 20
_ENDINGS = [fraction + zone for fraction in ("", ".000") for zone in ("", "Z", "+00:00")]


def parse_in(type_: Simple, text: str, scope: Element) -> Json:
    if type_.holds_names:
        text = " ".join(resolve(word, scope) for word in text.split())
    return type_.parse(text)


def _is_numeric(type_: Simple) -> bool:
    return type(type_.parse("2")) in (int, Decimal)


def union_of(name: str | None, members: list[Simple]) -> Simple:
    def parse(text: str) -> Json:
        for member in members:
            value = member.parse(text)
            if _is_of(member, value):
                return value
        return text.strip()

    schemas = [member.schema for member in members]
    if all(each.keys() == {"type", "enum"} and each["type"] == "string" for each in schemas):
        choices = dict.fromkeys(choice for each in schemas for choice in each["enum"])
        return Simple(name, {"type": "string", "enum": list(choices)}, parse)
    holds_names = all(member.holds_names for member in members)
    return Simple(name, {"anyOf": schemas}, parse, holds_names=holds_names)


def _is_of(member: Simple, value: Json) -> bool:
    schema = member.schema
    if member.item:
        return all(_is_of(member.item, item) for item in value)
    if "enum" in schema:
        return value in schema["enum"]
    if isinstance(value, str):
        patterns = filter(None, (member.spelling, schema.get("pattern")))
        fits = schema.get("type") == "string" and _has_length(schema, value)
        return fits and all(re.fullmatch(each, value) for each in patterns)
    if value is None or (schema.get("type") == "integer" and not isinstance(value, int)):
        return False
    is_inside = schema.get("exclusiveMinimum", -math.inf) < value < schema.get("exclusiveMaximum", math.inf)
    return bool(is_inside and schema.get("minimum", value) <= value <= schema.get("maximum", value))


def _has_length(schema: JsonObject, text: str) -> bool:
    return bool(schema.get("minLength", 0) <= len(text) <= schema.get("maxLength", math.inf))


def restricted(name: str | None, base: Simple, restriction: Element) -> Simple:
    made = replace(base, name=name, schema=dict(base.schema))
    choices, patterns = [], []
    for facet in restriction.iterchildren(XS + "*"):
        kind, value = name_of(facet), facet.get("value")
        if value is None:
            continue
        if kind == "enumeration":
            choices.append(parse_in(made, value, facet))
        elif kind == "pattern":
            patterns.append(value)
        elif kind == "whiteSpace" and made.parse in (str, replace_breaks):
            made.parse = {"collapse": collapse, "replace": replace_breaks}.get(value, made.parse)
        elif kind in _BOUNDS:
            _bound(made, kind, value)
        elif value.strip().isdecimal():
            _limit(made, kind, int(value))
    if choices:
        made.schema.pop("examples", None)
        made.schema["enum"] = choices if made.item else list(dict.fromkeys(choices))
    elif patterns and not made.item and not made.holds_names and (pattern := portable_pattern(*patterns)):
        if made.schema.get("type") == "string":
            _add_pattern(made, pattern)
        else:
            made.spelling, made.example = re.compile(pattern), ""
    return made


def _add_pattern(made: Simple, pattern: str) -> None:
    """The base's pattern and spelling still hold, so an example shows a text that fits them all."""
    schema = made.schema
    if schema.get("pattern", pattern) != pattern:
        schema["allOf"] = [*schema.get("allOf", ()), {"pattern": schema["pattern"]}]
    schema["pattern"] = pattern
    schema.pop("examples", None)
    if made.spelling is None:
        return
    patterns = [made.spelling.pattern, pattern, *(each["pattern"] for each in schema.get("allOf", ()))]
    texts = [made.example, *(made.example.removesuffix("Z") + ending for ending in _ENDINGS)]
    fitting = (
        text for text in texts if _has_length(schema, text) and all(re.fullmatch(each, text) for each in patterns)
    )
    if example := next(fitting, None):
        if example != made.example:
            # JSON Schema's formats insist on a zone after a time, and forbid one after a date.
            schema.pop("format", None)
        made.example, schema["examples"] = example, [example]


def _bound(made: Simple, kind: str, text: str) -> None:
    if _is_numeric(made) and isinstance(bound := made.parse(text), (int, Decimal)):
        made.schema[_BOUNDS[kind]] = bound
        if made.schema.get("anyOf", [None])[0] == {"type": "number"}:
            del made.schema["anyOf"]
            made.schema["type"] = "number"
    else:
        _note(made.schema, f"{_BOUNDS[kind]}: {text}.")


def _limit(made: Simple, kind: str, amount: int) -> None:
    schema = made.schema
    if kind == "totalDigits":
        made.total_digits = amount
        if amount < 40:
            largest = 10**amount - 1
            schema["minimum"] = max(schema.get("minimum", -largest), -largest)
            schema["maximum"] = min(schema.get("maximum", largest), largest)
    elif kind == "fractionDigits" and schema.get("type") == "number":
        made.fraction_digits = amount
        _note(schema, f"At most {amount} decimal places.")
    for end in _LENGTHS.get(kind, ()):
        if made.item:
            schema[f"{end}Items"] = amount
        elif encoding := schema.get("contentEncoding"):
            schema[f"{end}Length"] = amount * 2 if encoding == "base16" else -(-amount // 3) * 4
        elif schema.get("type") == "string" and not made.holds_names:
            schema[f"{end}Length"] = amount


def _note(schema: JsonObject, sentence: str) -> None:
    schema["description"] = f"{schema.get('description', '')} {sentence}".lstrip()


def spell(type_: Simple, value: Json) -> str:
    """Raises `ValueError` with words that follow the field's name."""
    if type(value) is str and (type_.spelling is None or type_.spelling.fullmatch(value)):
        return value
    if isinstance(value, list):
        words = [spell(type_.item or type_, item) for item in value]
        if any(len(word.split()) != 1 for word in words):
            raise ValueError("is sent as words between blanks, so an item cannot be empty or hold a blank")
        return " ".join(words)
    if isinstance(value, dict) or value is None:
        raise ValueError("must be text, a number or a boolean")
    if isinstance(value, Decimal):
        if abs(value.adjusted()) >= MAX_DIGITS:
            raise ValueError(f"must have fewer than {MAX_DIGITS} digits")
        _check_digits(type_, value)
        if type_.schema.get("type") == "integer":
            value = int(value)
        elif "anyOf" in type_.schema and abs(value.adjusted()) > 20 and type_.spelling is None:
            return str(value)
    if type_.spelling is None:
        return as_text(value)
    for text in _spellings(value):
        if type_.spelling.fullmatch(text):
            return text
    wanted = f"look like {type_.example}" if type_.example else f"match the pattern {type_.spelling.pattern}"
    raise ValueError(f"must {wanted}")


def _check_digits(type_: Simple, number: Decimal) -> None:
    if type_.fraction_digits is None and type_.total_digits is None:
        return
    whole, _, fraction = as_text(number).lstrip("-0").partition(".")
    places = len(fraction.rstrip("0"))
    if type_.fraction_digits is not None and places > type_.fraction_digits:
        raise ValueError(f"must have at most {type_.fraction_digits} decimal places")
    if type_.total_digits is not None and len(whole) + places > type_.total_digits:
        raise ValueError(f"must have at most {type_.total_digits} digits")


def _spellings(value: Json) -> Iterator[str]:
    """A pattern on a number may ask for the zeros, the sign or the exponent that JSON leaves out."""
    yield (text := as_text(value))
    if isinstance(value, bool):
        yield str(int(value))
    elif not isinstance(value, str):
        yield from _padded(text)
        mantissa, _, exponent = format(Decimal(value), "e").partition("e")
        for power in _padded(exponent.removeprefix("+"), most=4):
            if "." not in power:
                yield from (f"{digits}E{power}" for digits in _padded(mantissa))


def _padded(number: str, most: int = _MOST_PADDING) -> Iterator[str]:
    whole, _, fraction = number.lstrip("-0").partition(".")
    fraction = fraction.rstrip("0")
    signs = ["-"] if number[0] == "-" else ["", "+"]
    for sign, width, places in product(signs, range(len(whole), most), range(len(fraction), most)):
        if width or places:
            yield f"{sign}{whole.zfill(width)}.{fraction.ljust(places, '0')}".rstrip(".")
