"""XML Schema's own simple types. Dates, times and durations stay text."""

from __future__ import annotations

import re
from collections.abc import Callable
from decimal import Decimal

from reach_proxy.protocols.xml.document import XS
from reach_proxy.protocols.xml.model import Simple
from reach_proxy.values import MAX_DIGITS, Json, JsonObject

_NUMBER = re.compile(r"\s*[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?\s*")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_BITS = {"byte": 8, "short": 16, "int": 32, "long": 64}
_BLANKS = re.compile(r"[ \t\r\n]+")
_LINE_BREAKS = str.maketrans("\t\r\n", "   ")

_YEAR, _MONTH, _DAY = "-?[0-9]{4,}", "(?:0[1-9]|1[0-2])", "(?:0[1-9]|[12][0-9]|3[01])"
_DATE = f"{_YEAR}-(?!02-3|0[469]-31|11-31){_MONTH}-{_DAY}"
_TIME = r"(?:[01][0-9]|2[0-4]):[0-5][0-9]:[0-6][0-9](?:\.[0-9]+)?"
_ZONE = "(?:Z|[-+][01][0-9]:[0-5][0-9])?"
_DURATION = r"-?P(?=.)(?:\d+Y)?(?:\d+M)?(?:\d+D)?(?:T(?=.)(?:\d+H)?(?:\d+M)?(?:[\d.]+S)?)?"
_NAME = r"[^\W\d][\w.\u00b7-]*"


def _integer(text: str) -> Json:
    try:
        return int(text) if "_" not in text else text
    except ValueError:
        return _number(text)


def _number(text: str) -> Json:
    if len(text) < MAX_DIGITS and text.replace(".", "", 1).isdecimal():
        return Decimal(text)
    return Decimal(text) if len(text) < MAX_DIGITS and _NUMBER.fullmatch(text) else text.strip() or None


def _boolean(text: str) -> Json:
    return _BOOLEANS[text] if text in _BOOLEANS else _BOOLEANS.get(text.strip().lower(), text.strip() or None)


def _moment(text: str) -> Json:
    """Servers that pass on MySQL's values put a blank before the time, and write "no date" as zeros."""
    text = text.strip()
    if not text or text.startswith("0000-00-00"):
        return None
    return text.replace(" ", "T", 1) if text[10:11] == " " else text


def _time(text: str) -> Json:
    text = text.strip()
    return "00" + text[2:] if text.startswith("24:00:00") else text or None


def _unbroken(text: str) -> str:
    return "".join(text.split())


def collapse(text: str) -> str:
    return _BLANKS.sub(" ", text).strip(" ")


def replace_breaks(text: str) -> str:
    return text.translate(_LINE_BREAKS)


def list_of(name: str | None, item: Simple) -> Simple:
    def parse(text: str) -> Json:
        return [item.parse(word) for word in _BLANKS.split(text) if word]

    schema = {"type": "array", "items": item.schema}
    return Simple(name, schema, parse, item=item, holds_names=item.holds_names, needs_dtd=item.needs_dtd)


def _numbers() -> list[Simple]:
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
    floating = {"anyOf": [{"type": "number"}, {"enum": ["INF", "-INF", "NaN"]}]}
    return [
        *(Simple(XS + name, {"type": "integer", **each}, _integer) for name, each in bounds.items()),
        *(Simple(XS + name, floating, _number) for name in ("float", "double")),
        Simple(XS + "decimal", {"type": "number"}, _number),
    ]


def _text(name: str, spelling: str, example: str, parse: Callable[[str], Json] = collapse, **schema: str) -> Simple:
    shown: JsonObject = {**schema} or {"examples": [example], "pattern": f"^{spelling}$"}
    return Simple(XS + name, {"type": "string", **shown}, parse, re.compile(spelling), example)


def _texts() -> list[Simple]:
    name = _text("QName", rf"(?:\{{[^\s{{}}]*\}})?{_NAME}", "{urn:example}name")
    name.holds_names = True
    del name.schema["pattern"]  # Only Python's `\w` takes every letter.
    base64 = r"[A-Za-z0-9+/\s]*+=?\s*=?\s*"
    return [
        name,
        _text("dateTime", f"{_DATE}T{_TIME}{_ZONE}", "2026-01-31T09:30:00Z", _moment, format="date-time"),
        _text("date", _DATE + _ZONE, "2026-01-31", _moment, format="date"),
        _text("time", _TIME + _ZONE, "09:30:00", _time, format="time"),
        _text("duration", _DURATION, "P1DT12H", format="duration"),
        _text("gYear", _YEAR + _ZONE, "2026"),
        _text("gYearMonth", f"{_YEAR}-{_MONTH}{_ZONE}", "2026-01"),
        _text("gMonth", f"--{_MONTH}(?:--)?{_ZONE}", "--01"),
        _text("gMonthDay", f"--{_MONTH}-{_DAY}{_ZONE}", "--01-31"),
        _text("gDay", f"---{_DAY}{_ZONE}", "---31"),
        _text("language", "(?:[A-Za-z]{1,8}(?:-[A-Za-z0-9]{1,8})*)?", "en-GB"),
        _text("hexBinary", "(?:[0-9A-Fa-f]{2})*+", "0FB7", contentEncoding="base16"),
        _text("base64Binary", base64, "aGVsbG8=", _unbroken, contentEncoding="base64"),
        Simple(XS + "string", {"type": "string"}, str),
        Simple(XS + "anySimpleType", {"type": "string"}, str),
        Simple(XS + "normalizedString", {"type": "string"}, replace_breaks),
        Simple(XS + "anyURI", {"type": "string", "format": "uri-reference"}, collapse),
        Simple(XS + "ENTITY", {"type": "string"}, collapse, needs_dtd=True),
        *(
            Simple(XS + each, {"type": "string"}, collapse)
            for each in ("token", "Name", "NCName", "NMTOKEN", "ID", "IDREF")
        ),
    ]


def _all() -> dict[str, Simple]:
    simple = [*_numbers(), *_texts(), Simple(XS + "boolean", {"type": "boolean"}, _boolean)]
    types = {str(each.name).removeprefix(XS): each for each in simple}
    for plural, singular in {"NMTOKENS": "NMTOKEN", "IDREFS": "IDREF", "ENTITIES": "ENTITY"}.items():
        types[plural] = list_of(XS + plural, types[singular])
    return types | {"base64": types["base64Binary"], "timeInstant": types["dateTime"], "NOTATION": types["QName"]}


BUILT_IN = _all()
"""By local name."""
STRING = BUILT_IN["string"]


def natural_type(value: Json) -> Simple:
    """The type that a JSON value is sent as where the schema names none."""
    if isinstance(value, bool):
        return BUILT_IN["boolean"]
    if isinstance(value, int):
        return BUILT_IN["int" if abs(value) < 2**31 else "long" if abs(value) < 2**63 else "integer"]
    if isinstance(value, Decimal):
        return BUILT_IN["double" if len(value.as_tuple().digits) <= 15 else "decimal"]
    return STRING
