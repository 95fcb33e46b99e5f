"""Days and times in a sentence, in English or Chinese. A form that reads two ways, such as 3/4/2025, is not read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, time, timedelta

from reach_proxy.routing.language.numbers import CHINESE_NUMERAL, chinese_number, numbers_in
from reach_proxy.routing.language.phrases import Span, blanked

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NAMED_DAYS = {"day after tomorrow": 2, "day before yesterday": -2, "today": 0, "tonight": 0, "tomorrow": 1}
_NAMED_DAYS |= {"yesterday": -1, "大后天": 3, "大前天": -3, "后天": 2, "前天": -2, "今天": 0, "今日": 0, "今晚": 0}
_NAMED_DAYS |= {"明天": 1, "明日": 1, "昨天": -1, "昨日": -1}
_STEPS = {"last": -1, "this": 0, "next": 1, "上上": -2, "上": -1, "本": 0, "这": 0, "下": 1, "下下": 2}
_STEPS |= {"前": -2, "去": -1, "今": 0, "明": 1, "后": 2}

_N = f"(?:[0-9]{{1,4}}|{CHINESE_NUMERAL})"
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"(?:,? (?P<year>[0-9]{4})\b|,? (?P<step>last|this|next) year)?"
_COUNT = r"(?P<count>[0-9]{1,4}|[a-z]+) (?P<unit>day|week)s?"


def _number(text: str) -> int:
    return int(text) if text.isascii() else chinese_number(text)


def _written_out(found: re.Match[str], today: date) -> date:
    parts = found.groupdict()
    year = _number(parts["year"]) if parts["year"] else today.year + _STEPS.get((parts.get("step") or "").lower(), 0)
    name = parts["month"][:3].lower()
    month = _MONTHS.index(name) + 1 if name in _MONTHS else _number(name)
    return date(year + 2000 * (year < 100), month, _number(parts["day"]))


def _in_month(found: re.Match[str], today: date) -> date:
    year, month = divmod(today.year * 12 + today.month - 1 + _STEPS[found["step"]], 12)
    return date(year, month + 1, _number(found["day"]))


def _named(found: re.Match[str], today: date) -> date:
    return today + timedelta(_NAMED_DAYS[found[0].lower()])


def _counted(found: re.Match[str], today: date) -> date:
    [count] = numbers_in(re.sub("^a$", "1", found["count"]))
    days = int(count.value) * (1 if found["unit"].lower() in ("day", "天") else 7)
    return today + timedelta(-days if found[0].lower().endswith(("ago", "前")) else days)


def _weekday(found: re.Match[str], today: date) -> date:
    """Weeks start on Monday. A weekday by itself is the next such day, today included."""
    name = found["name"].lower()
    ahead = (_WEEKDAYS.index(name) if name in _WEEKDAYS else min("一二三四五六日天".index(name), 6)) - today.weekday()
    step = (found["step"] or "").lower()
    if step == "last":
        return today - timedelta(-ahead % 7 or 7)
    return today + timedelta(ahead + 7 * _STEPS[step] if step else ahead % 7)


_FORMS: list[tuple[re.Pattern[str], Callable[[re.Match[str], date], date]]] = [
    (re.compile(pattern, re.IGNORECASE | re.ASCII), read)
    for pattern, read in (
        (r"\b(?P<year>[0-9]{4})[-/.](?P<month>[0-9]{1,2})[-/.](?P<day>[0-9]{1,2})(?![0-9])", _written_out),
        (rf"(?:(?P<year>{_N})年|(?P<step>[前去今明后])年)?(?P<month>{_N})月(?P<day>{_N})[日号]?", _written_out),
        (rf"(?P<step>上上|下下|[上本这下])个?月(?P<day>{_N})[日号]", _in_month),
        (rf"\b{_MONTH} (?:the )?{_DAY}{_YEAR}", _written_out),
        (rf"\b{_DAY} (?:of )?{_MONTH}{_YEAR}", _written_out),
        ("|".join(rf"\b{name}\b" if name.isascii() else name for name in _NAMED_DAYS), _named),
        (rf"\b{_COUNT} (?:ago|from now)\b", _counted),
        (rf"\bin {_COUNT}\b", _counted),
        (rf"(?P<count>{_N})(?P<unit>天|周|个?星期)[以之]?[前后]", _counted),
        (rf"\b(?:(?P<step>last|this|next) )?(?P<name>{'|'.join(_WEEKDAYS)})\b", _weekday),
        (r"(?P<step>上上|下下|(?<![一查看])[上本这下])?个?(?:周|星期|礼拜)(?P<name>[一二三四五六日天])", _weekday),
    )
]
_TIME = re.compile(
    rf"""(?P<part>凌晨|早上|上午|中午|下午|傍晚|晚上|(?<=今)晚)? (?<![0-9:]) (?P<hour>{_N})
        (?: :(?P<minute>[0-9]{{2}})(?::(?P<second>[0-9]{{2}}))? | (?=\ ?[ap]m\b)
          | 点(?:(?P<fraction>半|一刻|三刻)|(?P<spoken>{_N})分?)? ) (?:\ ?(?P<half>[ap]m)\b)?""",
    re.IGNORECASE | re.VERBOSE,
)
_DECIMAL = re.compile(f"{CHINESE_NUMERAL}点[零一二三四五六七八九]+")


def dates_in(text: str, today: date) -> list[tuple[date, Span]]:
    """In the order in which they stand. A date with no year is in this one."""
    days = []
    for pattern, read in _FORMS:
        for found in pattern.finditer(text):
            with suppress(ValueError, OverflowError):
                days.append((read(found, today), found.span()))
                text = blanked(text, [found.span()])
    return sorted(days, key=lambda day: day[1])


def undated(text: str, today: date) -> str:
    """The text with spaces in place of its days and times of day. 三点五 stays, being a number as well."""
    text = blanked(text, [span for _, span in dates_in(text, today)])
    return blanked(text, [span for _, span in times_in(text) if not _DECIMAL.fullmatch(text, *span)])


def times_in(text: str) -> Iterator[tuple[time, Span]]:
    for found in _TIME.finditer(text):
        hour, part = _number(found["hour"]), (found["part"] or found["half"] or "").lower()
        minute = {"半": 30, "一刻": 15, "三刻": 45}.get(found["fraction"])
        minute = minute or _number(found["minute"] or found["spoken"] or "0")
        if part in ("am", "凌晨") and hour == 12:
            hour = 0
        elif (part in ("pm", "下午") and hour < 12) or (part == "中午" and hour < 6) or ("晚" in part and hour <= 12):
            hour += 12
        if hour < 24 and minute < 60 and int(found["second"] or 0) < 60 and found[0] != "一点":
            yield time(hour, minute, int(found["second"] or 0)), found.span()
