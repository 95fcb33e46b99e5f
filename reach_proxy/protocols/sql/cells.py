"""What the drivers give for a column, as JSON values."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from functools import singledispatch
from typing import Any

from reach_proxy.protocols.floats import from_double
from reach_proxy.values import Json, as_text, decode

_AS_THEY_ARE = frozenset({str, int, bool, type(None)})


class JsonText(str):
    """A JSON column, which is parsed with the rest of the reply, and so off the event loop if that is large."""


def as_json(cell: Any) -> Json:
    return cell if type(cell) in _AS_THEY_ARE else _convert(cell)


@singledispatch
def _convert(cell: Any) -> Json:
    """PostgreSQL's composites, ranges and bit strings, known by their looks so that its driver need not be imported."""
    if hasattr(cell, "items"):
        return {name: as_json(item) for name, item in cell.items()}
    if hasattr(cell, "lower_inc"):
        bounds = {"lower_inclusive": cell.lower_inc, "upper_inclusive": cell.upper_inc}
        return None if cell.isempty else {"lower": as_json(cell.lower), "upper": as_json(cell.upper), **bounds}
    return cell.as_string().replace(" ", "") if hasattr(cell, "as_string") else str(cell)


def _number(number: Decimal) -> Json:
    """JSON has no NaN or Infinity, and asyncpg gives 10000 as 1E+4."""
    return Decimal(as_text(number)) if number.is_finite() else str(number)


_CONVERTERS: dict[Any, Callable[[Any], Json]] = {
    JsonText: lambda text: decode(text.encode()),
    Decimal: _number,
    float: from_double,
    bytes: lambda content: b64encode(content).decode(),
    date | time: lambda moment: moment.isoformat().replace("+00:00", "Z"),
    list | tuple: lambda items: [as_json(item) for item in items],
}
for _kind, _converter in _CONVERTERS.items():
    _convert.register(_kind, _converter)
