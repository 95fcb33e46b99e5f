"""Takes a route's params from a sentence, and guesses none.

Each piece of the sentence serves one param. It goes to the param that the words beside it name; with no such words,
to the only param that could take it, if that param could take no other. What is left in doubt stays unfilled.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from typing import TypeAlias

from reach_proxy.routing.language.dates import undated
from reach_proxy.routing.language.mentions import KINDS_IN_ORDER, Mention, mentions_of
from reach_proxy.routing.language.numbers import numbers_in
from reach_proxy.routing.language.phrases import Phrase, Span, blanked
from reach_proxy.routing.language.slots import Slot
from reach_proxy.routing.language.terms import content_words, spaced
from reach_proxy.values import Json, JsonObject, as_text

Claims: TypeAlias = dict[Slot, Mention]

_NAMED_VALUE = re.compile(r" ?(?:= ?([^\s,;。\"]+)|[:=] ?(\"[^\"]+\"|[^,;:=。?!\n]+?(?= *(?:$|[,;。?!\n]|\.(?!\S)))))")
_WORDS_BEFORE = re.compile(r"(?:[A-Za-z_]+ ?){1,2}$|[^\x00-\x7f。]{1,5}$")
_WORD_AFTER = re.compile(r" ?(?:[A-Za-z]+|个?[^\x00-\x7f。]{1,3})")
_LINK = re.compile(
    r"(?:\b(?:is|of|at|as|number|no|id)\b|[ #:=.]|[是为]|[调设改][到成为]|设置[到成为]|编?号码?)+$", re.I
)
_JOINED = re.compile(r"(?:\b(?:and|or)|[和或与、]者?|还是) ?$")
_FROM = re.compile(r"(?:\b(?:from|since|between|after)|[从自]) ?$", re.I)
_TO = re.compile(r"(?:\b(?:to|until|till|through|before)|[到至去往]) ?$", re.I)
_DIRECTIONS = {
    _FROM: {"from", "since", "after", "start", "begin", "source", "origin", "departure"},
    _TO: {"to", "until", "before", "end", "destination", "arrival"},
}


@dataclass
class Extracted:
    rest: str
    """The sentence without the pieces that became params."""
    params: JsonObject = field(default_factory=dict)
    ambiguous: dict[str, list[Json]] = field(default_factory=dict)

    @property
    def has_stray_value(self) -> bool:
        """Something in it looks like a number or a code, and no param took it."""
        return bool(re.search(r"\d", self.rest)) or any(number.is_certain for number in numbers_in(self.rest))


def extract(slots: Iterable[Slot], text: str, now: datetime, asked: str | None = None) -> Extracted:
    """`asked` names the param that the sentence may be the answer for, which then needs no label."""
    found = Extracted(text)
    slots = [slot for slot in slots if slot.kind in KINDS_IN_ORDER]
    for slot in slots:
        _take_named(found, slot, text)
    sharing = _Sharing(slots, text, asked)
    for _, group in groupby(sorted(slots, key=_order), _order):
        unfilled = [slot for slot in group if slot.name not in found.params]
        sharing.share_out(found, {slot: mentions_of(slot, found.rest, now, slot.name == asked) for slot in unfilled})
    for slot in slots:
        _take_framed(found, slot, text, now)
    return found


def _order(slot: Slot) -> int:
    """Codes and numbers compete for the same digits, so they are shared out together."""
    return KINDS_IN_ORDER.index("text" if slot.kind == "number" else slot.kind)


def _take(found: Extracted, slot: Slot, mentions: list[Mention]) -> None:
    values = list({as_text(mention.value): mention.value for mention in mentions}.values())
    if len(values) > 1 and not slot.is_list:
        found.ambiguous[slot.name] = values
    elif values:
        found.params[slot.name] = values if slot.is_list else values[0]
        found.ambiguous.pop(slot.name, None)
    found.rest = blanked(found.rest, [mention.span for mention in mentions])


def _take_named(found: Extracted, slot: Slot, text: str) -> None:
    """`city: Paris` or `city=Paris`."""
    if slot.kind == "text":
        values = [_NAMED_VALUE.match(text, end) for _, end in Phrase(spaced(slot.name)).spans(text)]
        _take(found, slot, [Mention((each[1] or each[2]).strip('"'), each.span()) for each in values if each])


def _take_framed(found: Extracted, slot: Slot, text: str, now: datetime) -> None:
    """Of the examples that fit the sentence, the one that leaves least to the param is believed."""
    if slot.kind != "text" or slot.name in found.params or slot.name in found.ambiguous:
        return
    spans = [each.span("value") for frame in slot.frames if (each := frame.search(text))]
    for start, end in sorted(spans, key=lambda span: span[1] - span[0]):
        value = undated(found.rest, now.date())[start:end].strip().partition("  ")[0].strip("的")
        if content_words(value):
            _take(found, slot, [Mention(value, (start, end))])
            break


class _Sharing:
    """Decides which param gets each piece that one or more could take."""

    def __init__(self, slots: Sequence[Slot], text: str, asked: str | None) -> None:
        self._slots, self._text, self._asked = slots, text, asked

    def share_out(self, found: Extracted, mentions: dict[Slot, list[Mention]]) -> None:
        labelled, unlabelled = self._by_label(mentions)
        taken = {slot: list(its_mentions) for slot, its_mentions in labelled.items()}
        for claims in unlabelled:
            free = [slot for slot in claims if not labelled[slot]]
            free = [slot for slot in free if slot.name == self._asked] or [s for s in free if s.is_required] or free
            for slot, mention in claims.items():
                if free == [slot] or (not free and self._is_second_value(slot, mention.span)):
                    taken[slot].append(mention)
                elif slot in free:
                    found.ambiguous.setdefault(slot.name, []).append(mention.value)
        for slot, its_mentions in taken.items():
            _take(found, slot, its_mentions)

    def _by_label(self, mentions: dict[Slot, list[Mention]]) -> tuple[dict[Slot, list[Mention]], list[Claims]]:
        by_span: dict[Span, Claims] = {}
        for slot, its_mentions in mentions.items():
            for mention in its_mentions:
                by_span.setdefault(mention.span, {})[slot] = mention
        labelled: dict[Slot, list[Mention]] = {slot: [] for slot in mentions}
        unlabelled = []
        for span, claims in sorted(by_span.items()):
            strengths = {slot: _label_strength(slot, self._text, span) for slot in claims}
            strongest = max(strengths.values())
            best = [slot for slot in claims if strengths[slot] == strongest and any(strongest)]
            if len(best) == 1:
                labelled[best[0]].append(claims[best[0]])
            else:
                unlabelled.append({slot: each for slot, each in claims.items() if slot in best or not each.needs_label})
        return labelled, unlabelled

    def _is_second_value(self, slot: Slot, span: Span) -> bool:
        """Whether a piece with no label belongs to a param that already has one with a label."""
        if _JOINED.search(self._text, max(0, span[0] - 8), span[0]):
            return True
        others = (other for other in self._slots if other is not slot)
        return slot.kind != "number" and not any(any(_label_strength(other, self._text, span)) for other in others)


def _label_strength(slot: Slot, text: str, span: Span) -> tuple[int, int, int]:
    """How many of the param's labels stand after the value as its unit, point to it, and stand before it."""
    before, after = text[max(0, span[0] - 40) : span[0]], text[span[1] : span[1] + 20].replace("%", " percent")
    unit = _WORD_AFTER.match(after) if slot.kind == "number" else None
    name = set(spaced(slot.name).lower().split())
    direction = any(pattern.search(before) and words & name for pattern, words in _DIRECTIONS.items())
    lead = _WORDS_BEFORE.search(_LINK.sub("", before).rstrip())
    return _count(slot, unit), direction, _count(slot, lead)


def _count(slot: Slot, beside: re.Match[str] | None) -> int:
    return len(slot.labels & content_words(beside[0])) if beside else 0
