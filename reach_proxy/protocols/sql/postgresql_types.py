"""Gets JSON values through asyncpg, which wants each param in the Python type of its place, without loss."""

from __future__ import annotations

import struct
from base64 import b64decode
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from reach_proxy.call import Failure
from reach_proxy.protocols.floats import from_single
from reach_proxy.protocols.sql.cells import JsonText
from reach_proxy.protocols.sql.statement import Slot
from reach_proxy.values import Json, as_text, encode

_SINGLE = struct.Struct("!f")
_JSONB_VERSION = b"\x01"

CODECS: dict[str, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "json": ("binary", bytes, lambda content: JsonText(content.decode())),
    "jsonb": ("binary", lambda content: _JSONB_VERSION + content, lambda content: JsonText(content[1:].decode())),
    "float4": ("binary", _SINGLE.pack, lambda content: from_single(*_SINGLE.unpack(content))),
    "interval": ("text", str, str),
}
"""With asyncpg's own, JSON looks like any text, a `real` gains digits, and an interval's months turn into days."""

_EXAMPLES = {
    "int2": "a whole number of up to 16 bits",
    "int4": "a whole number of up to 32 bits",
    "int8": "a whole number of up to 64 bits",
    "numeric": "a number",
    "bool": "true or false",
    "bytea": "in base64",
    "date": "a date such as 2026-01-31",
    "timestamp": "a time such as 2026-01-31T09:30:00",
    "timestamptz": "a time such as 2026-01-31T09:30:00Z",
}
_OWN_TYPES = {bool: "bool", int: "numeric", Decimal: "numeric", list: "jsonb", dict: "jsonb"}


def type_of(value: Json) -> str:
    return _OWN_TYPES.get(type(value), "text")


class Arguments:
    def __init__(self, zone: ZoneInfo) -> None:
        self._converters = _converters(zone)

    def convert(self, slot: Slot, value: Json, kind: str) -> Any:
        """`kind` is the name of the type that the server found for the slot."""
        try:
            return self._converted(value, kind)
        except (ValueError, TypeError, ArithmeticError):
            raise Failure.invalid_field(slot.name, f"must be {_EXAMPLES.get(kind, f'of the type {kind}')}") from None

    def _converted(self, value: Json, kind: str) -> Any:
        if value is None:
            return None
        if not kind.endswith("[]"):
            return self._converters.get(kind, _plain)(value)
        items = value if isinstance(value, list) else [value]
        is_json = kind.startswith("json")
        return [self._converted(item, kind if isinstance(item, list) and not is_json else kind[:-2]) for item in items]


def _plain(value: Json) -> Any:
    """Text for the many types that are written as text, and an object for a composite."""
    return value if isinstance(value, dict) else as_text(value)


def _whole(bits: int) -> Callable[[Json], int]:
    def convert(value: Json) -> int:
        number = Decimal(as_text(value))
        if not -(2 ** (bits - 1)) <= number < 2 ** (bits - 1) or number != int(number):
            raise ValueError
        return int(number)

    return convert


def _truth(value: Json) -> bool:
    return bool(["false", "true", "0", "1"].index(as_text(value).lower()) % 2)


def _converters(zone: ZoneInfo) -> dict[str, Callable[[Json], Any]]:
    """A time without an offset is in the target's zone."""

    def aware(value: Json) -> datetime:
        moment = datetime.fromisoformat(value)
        return moment if moment.tzinfo else moment.replace(tzinfo=zone)

    return {
        **{f"int{size}": _whole(8 * size) for size in (2, 4, 8)},
        **dict.fromkeys(("text", "varchar", "bpchar"), as_text),
        **dict.fromkeys(("float4", "float8"), lambda value: float(as_text(value))),
        **dict.fromkeys(("json", "jsonb"), encode),
        **dict.fromkeys(("time", "timetz"), time.fromisoformat),
        "numeric": lambda value: Decimal(as_text(value)),
        "bool": _truth,
        "bytea": lambda value: b64decode(value, validate=True),
        "uuid": lambda value: UUID(as_text(value)),
        "date": date.fromisoformat,
        "timestamp": lambda value: aware(value).astimezone(zone).replace(tzinfo=None),
        "timestamptz": aware,
    }
