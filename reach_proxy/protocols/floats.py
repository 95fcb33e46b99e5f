"""Binary floating-point numbers as JSON values."""

from __future__ import annotations

from ctypes import c_float
from decimal import Decimal


def from_double(double: float) -> Decimal | str:
    """JSON has no NaN or Infinity, so they are text."""
    number = Decimal(repr(double))
    return number if number.is_finite() else str(number)


def from_single(single: float) -> Decimal | str:
    """With the fewest digits that give this 32-bit float: 0.1, not 0.10000000149011612."""
    shorter = (float(f"{single:.{digits}g}") for digits in range(6, 10))
    return from_double(next((each for each in shorter if c_float(each).value == single), single))
