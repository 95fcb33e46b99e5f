"""Finds the pieces of a sentence that could be a param's value."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import islice, pairwise
from typing import NamedTuple

from reach_proxy.routing.language.dates import dates_in, times_in, undated
from reach_proxy.routing.language.numbers import numbers_in
from reach_proxy.routing.language.phrases import Phrase, Span, blanked
from reach_proxy.routing.language.slots import Slot
from reach_proxy.routing.language.terms import content_words, spaced, synonym_groups
from reach_proxy.values import Json

_MAX_MENTIONS = 50
_CODE = re.compile(r"(?<![\w.:/-])(?=[\w-]*\d)[A-Za-z0-9](?:[\w-]*[A-Za-z0-9])?(?![\w-]|[.:/]\d)", re.ASCII)
_QUOTED = re.compile(r"\"([^\"]+)\"|“([^”]+)”|「([^」]+)」|《([^》]+)》|(?<!\w)'([^']+)'(?!\w)")
_OWN_ZONE = re.compile(r"(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d| ?(?:UTC|GMT|[A-Z]{1,2}[SD]?T)\b)")
_ISO_MOMENT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)", re.ASCII)
_THROUGH = re.compile(r" *(?:to|until|till|through|[到至~-]) *", re.IGNORECASE)
_PERCENT = re.compile(r" ?(?:%|per ?cent)", re.IGNORECASE)
_DENIED_VALUE = re.compile(r"(?:\b(?:not|except|excluding) |(?<!是)不是|除了)$", re.I)
_DENIED_WORD = re.compile(
    r"(?:\b(?:not|no|non|without|except|excluding)[ -](?:the )?|(?<![有是要])[不未没非](?:是|要|含|包括|有)?|除了)$",
    re.I,
)


class Mention(NamedTuple):
    value: Json
    span: Span
    needs_label: bool = False


def mentions_of(slot: Slot, text: str, now: datetime, is_asked: bool) -> list[Mention]:
    mentions = list(islice(_FINDERS[slot.kind](slot, text, now), _MAX_MENTIONS))
    if slot.kind == "boolean":
        return mentions
    denial = _DENIED_WORD if slot.kind == "choice" else _DENIED_VALUE
    return [
        mention._replace(needs_label=False) if is_asked and _is_all_said(text, mention.span) else mention
        for mention in mentions
        if not _follows(denial, text, mention.span)
    ]


def _follows(words: re.Pattern[str], text: str, span: Span) -> bool:
    return words.search(text, max(0, span[0] - 20), span[0]) is not None


def _is_all_said(text: str, span: Span) -> bool:
    return not content_words(blanked(text, [span]))


def _moments(_: Slot, text: str, now: datetime) -> Iterator[Mention]:
    """A day and a time of day together. One that names a zone in words is not read."""
    if written := [Mention(each[0], each.span()) for each in _ISO_MOMENT.finditer(text)]:
        yield from written
        return
    days, times = dates_in(text, now.date()), list(times_in(text))
    if len(days) == 1:
        days *= len(times)
    for (day, day_span), (clock, span) in zip(days, times, strict=True) if len(days) == len(times) else ():
        if not _OWN_ZONE.match(text, span[1]):
            whole = (min(day_span[0], span[0]), max(day_span[1], span[1])) if len(set(days)) == len(times) else span
            yield Mention(datetime.combine(day, clock, now.tzinfo).isoformat(), whole)


def _days(_: Slot, text: str, now: datetime) -> Iterator[Mention]:
    """A range that runs backwards, as "Dec 20 to Jan 5" does within one year, leaves its years in doubt."""
    days = dates_in(text, now.date())
    for (first, (_start, after_first)), (last, (before_last, _end)) in pairwise(days):
        if last < first and _THROUGH.fullmatch(text, after_first, before_last):
            return
    yield from (Mention(day.isoformat(), span) for day, span in days)


def _times(_: Slot, text: str, now: datetime) -> Iterator[Mention]:
    for clock, span in times_in(text):
        if not _OWN_ZONE.match(text, span[1]):
            yield Mention(datetime.combine(now.date(), clock, now.tzinfo).isoformat().partition("T")[2], span)


def _numbers(slot: Slot, text: str, now: datetime) -> Iterator[Mention]:
    """A percentage is not a sum or a count, and "lower it by 5" is a change of -5."""
    is_absolute = slot.name_words & {"=amount", "=price", "=quantity"} and "=percent" not in slot.labels
    is_downward = slot.is_signed_change and synonym_groups(text) & {"=increase", "=decrease"} == {"=decrease"}
    for value, (start, end), is_certain in numbers_in(undated(text, now.date())):
        if not (is_absolute and (text.endswith("百分之", 0, start) or _PERCENT.match(text, end))):
            signed = -value if is_downward and value > 0 else value
            yield Mention(signed, (start, end), needs_label=not (is_certain and slot.is_required))


def _flags(slot: Slot, text: str, _: datetime) -> Iterator[Mention]:
    name = re.sub(r"^(?:is|include|with|show) ", "", spaced(slot.name), flags=re.IGNORECASE)
    return (Mention(not _follows(_DENIED_WORD, text, span), span) for span in Phrase(name).spans(text))


def _matching(slot: Slot, text: str, _: datetime) -> Iterator[Mention]:
    """A pattern that fits ordinary words says little, so such a match needs a label."""
    assert slot.pattern is not None
    found = [each for each in slot.pattern.finditer(text) if each[0].strip()]
    if not found and len(upper := text.upper()) == len(text):
        found = [each for each in slot.pattern.finditer(upper) if re.search(r"\d", each[0])]
    for each in found:
        is_telling = re.search(r"[\d@/]", each[0]) or (each[0].isupper() and len(each[0]) > 1)
        yield Mention(each[0], each.span(), not is_telling or (each[0].isdigit() and _is_loose(slot)))


def _is_loose(slot: Slot) -> bool:
    return not slot.is_required and slot.pattern is not None and slot.pattern.match("12") is not None


def _chosen(slot: Slot, text: str, _: datetime) -> Iterator[Mention]:
    mentions = [
        Mention(value, span, needs_label=not content_words(phrase.text))
        for phrase, value in slot.choices
        for span in phrase.spans(text)
    ]
    for mention in mentions:
        start, end = mention.span
        if not any(
            other.span != mention.span and other.span[0] <= start and end <= other.span[1] for other in mentions
        ):
            yield mention


def _free_text(slot: Slot, text: str, now: datetime) -> Iterator[Mention]:
    """One of the schema's examples, a quotation, or a code such as A-12."""
    yield from _chosen(slot, text, now)
    quotations = list(_QUOTED.finditer(text))
    for each in quotations:
        yield Mention(each[each.lastindex or 0], each.span(), not slot.is_required)
    for each in _CODE.finditer(undated(blanked(text, [each.span() for each in quotations]), now.date())):
        is_long = len(each[0]) > 2
        if slot.is_identifier or (slot.is_required and is_long):
            yield Mention(each[0], each.span(), not (slot.is_identifier and slot.is_required and is_long))


_FINDERS: dict[str, Callable[[Slot, str, datetime], Iterator[Mention]]] = {
    "date-time": _moments,
    "date": _days,
    "time": _times,
    "pattern": _matching,
    "choice": _chosen,
    "text": _free_text,
    "number": _numbers,
    "boolean": _flags,
}
KINDS_IN_ORDER = tuple(_FINDERS)
"""The more telling a kind of value is, the sooner it is taken out of the sentence."""
