"""Converts a target's local times to UTC."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from email.utils import parsedate_to_datetime
from zoneinfo import ZoneInfo

from reach_proxy.values import Json

_YEAR_FIRST = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?[ T]*(\d\d?)(:.*)")
_COMPACT = re.compile(r"((?:19[7-9]|20\d)\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01]))(\d{2}|\d{4}|\d{6})")
_DOT_NET = re.compile(r"/Date\((-?\d+)(?:[+-]\d{4})?\)/")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECONDS_FROM = 10**11
"""As seconds this would be the year 5138, and as milliseconds it is 1973."""


def to_utc(value: Json, zone: ZoneInfo) -> Json:
    """Anything that is not unambiguously a point in time, such as a date alone or 01/02/2024, stays as it is."""
    if isinstance(value, list):
        return [to_utc(item, zone) for item in value]
    try:
        moment = _read(value)
        if moment is None:
            return value
        moment = (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, ArithmeticError):
        return value
    precision = "auto" if moment.microsecond % 1000 or not moment.microsecond else "milliseconds"
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


def _read(value: Json) -> datetime | None:
    if type(value) not in (str, int, Decimal):
        return None
    text = str(value).strip()
    if match := _COMPACT.fullmatch(text):
        # Ten digits could also be seconds since 1970.
        return datetime.fromisoformat(f"{match[1]}T{match[2]}") if len(text) > 10 else None
    if re.match(r"[A-Z][a-z]{2}, ", text):
        return parsedate_to_datetime(text)
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day, hour, rest = match.groups()
        return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest}")
    if match := _DOT_NET.fullmatch(text):
        return _EPOCH + timedelta(milliseconds=int(match[1]))
    if re.fullmatch(r"\d{9,13}(\.\d+)?", text):
        number = Decimal(text)
        return _EPOCH + timedelta(microseconds=int(number * (1000 if number >= _MILLISECONDS_FROM else 10**6)))
    return datetime.fromisoformat(text) if "T" in text else None
