"""Finds the pieces of a sentence that could be a param's value."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from reach_proxy.routing.language.dates import dates_in, times_in
from reach_proxy.routing.language.numbers import numbers_in
from reach_proxy.routing.language.phrases import Phrase, Span, blanked
from reach_proxy.routing.language.slots import Slot
from reach_proxy.routing.language.terms import content_words, spaced
from reach_proxy.values import Json

_MAX_MENTIONS = 50
_CODE = re.compile(r"(?<![\w.:/-])(?=[\w-]*\d)[A-Za-z0-9](?:[\w-]*[A-Za-z0-9])?(?![\w-]|[.:/]\d)", re.ASCII)
_QUOTED = re.compile(r"\"([^\"]+)\"|“([^”]+)”|「([^」]+)」|《([^》]+)》|(?<!\w)'([^']+)'(?!\w)")
_OWN_ZONE = re.compile(r"(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d| ?(?:UTC|GMT|[A-Z]{1,2}[SD]?T)\b)")
_DENIAL = re.compile(
    r"(?:\b(?:not|no|non|without|except|excluding)[ -](?:the )?|[不未没非](?:是|要|含|包括|有)?)$", re.I
)


class Mention(NamedTuple):
    value: Json
    span: Span
    needs_label: bool = False


def mentions_of(slot: Slot, text: str, now: datetime, is_asked: bool) -> list[Mention]:
    mentions = list(_find(slot, text, now))[:_MAX_MENTIONS]
    if slot.kind == "boolean":
        return mentions
    return [
        mention._replace(needs_label=False) if is_asked and _is_all_said(text, mention.span) else mention
        for mention in mentions
        if not _DENIAL.search(text, 0, mention.span[0])
    ]


def _is_all_said(text: str, span: Span) -> bool:
    return not content_words(blanked(text, [span]))


def _find(slot: Slot, text: str, now: datetime) -> Iterator[Mention]:
    if slot.kind == "date-time":
        days, times = dates_in(text, now.date()), list(times_in(text))
        for (day, day_span), (clock, clock_span) in zip(days, times, strict=False) if len(days) == len(times) else ():
            span = min(day_span[0], clock_span[0]), max(day_span[1], clock_span[1])
            moment = datetime.combine(day, clock, now.tzinfo)
            if not _OWN_ZONE.match(text, clock_span[1]):
                yield Mention(moment.isoformat(), span)
    elif slot.kind == "date":
        yield from (Mention(day.isoformat(), span) for day, span in dates_in(text, now.date()))
    elif slot.kind == "time":
        for clock, span in times_in(text):
            yield Mention(datetime.combine(now.date(), clock, now.tzinfo).isoformat().partition("T")[2], span)
    elif slot.kind == "pattern":
        yield from _matching(slot, text)
    elif slot.kind == "number":
        undated = blanked(text, [span for _, span in dates_in(text, now.date())])
        yield from (Mention(value, span, not (sure and slot.is_required)) for value, span, sure in numbers_in(undated))
    elif slot.kind == "boolean":
        name = re.sub(r"^(?:is|include|with|show) ", "", spaced(slot.name), flags=re.IGNORECASE)
        yield from (Mention(not _DENIAL.search(text, 0, span[0]), span) for span in Phrase(name).spans(text))
    else:
        yield from _chosen(slot, text)
        if slot.kind == "text":
            yield from _quoted_or_coded(slot, blanked(text, [span for _, span in dates_in(text, now.date())]))


def _matching(slot: Slot, text: str) -> Iterator[Mention]:
    """A pattern that fits ordinary words says little, so such a match needs a label."""
    assert slot.pattern is not None
    found = [each for each in slot.pattern.finditer(text) if each[0].strip()]
    if not found and len(upper := text.upper()) == len(text):
        found = [each for each in slot.pattern.finditer(upper) if re.search(r"\d", each[0])]
    for each in found:
        is_telling = re.search(r"[\d@/]", each[0]) or (each[0].isupper() and len(each[0]) > 1)
        if each[0] != text or not re.search(r"[^!-~]", text):
            yield Mention(each[0], each.span(), not is_telling or (each[0].isdigit() and _is_loose(slot)))


def _is_loose(slot: Slot) -> bool:
    return not slot.is_required and slot.pattern is not None and slot.pattern.match("12") is not None


def _chosen(slot: Slot, text: str) -> Iterator[Mention]:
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


def _quoted_or_coded(slot: Slot, text: str) -> Iterator[Mention]:
    quotations = list(_QUOTED.finditer(text))
    for each in quotations:
        yield Mention(each[each.lastindex or 0], each.span(), not slot.is_required)
    if slot.is_identifier:
        for each in _CODE.finditer(blanked(text, [each.span() for each in quotations])):
            yield Mention(each[0], each.span(), not slot.is_required or len(each[0]) < 3)
