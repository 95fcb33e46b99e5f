"""JSON values → the Python types that asyncpg wants for a statement's params, without loss."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from reach_proxy.call import Failure
from reach_proxy.protocols.sql.statement import Slot
from reach_proxy.values import Json, as_text, encode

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
        **dict.fromkeys(("numeric", "float4"), lambda value: Decimal(as_text(value))),
        **dict.fromkeys(("json", "jsonb"), lambda value: encode(value).decode()),
        **dict.fromkeys(("time", "timetz"), time.fromisoformat),
        "float8": lambda value: float(as_text(value)),
        "bool": _truth,
        "bytea": lambda value: b64decode(value, validate=True),
        "uuid": lambda value: UUID(as_text(value)),
        "date": date.fromisoformat,
        "timestamp": lambda value: aware(value).astimezone(zone).replace(tzinfo=None),
        "timestamptz": aware,
    }
