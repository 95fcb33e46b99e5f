"""Tells a sentence that answers or follows the last turn from one that asks for something new."""

from __future__ import annotations

import re

from reach_proxy.routing.language.cards import Card
from reach_proxy.routing.language.extraction import Extracted
from reach_proxy.routing.language.slots import Slot
from reach_proxy.routing.language.terms import content_words, without_synonyms
from reach_proxy.values import Json

_YES = re.compile(r"yes|yeah|yep|sure|ok(?:ay)?|true|[是对好要]的?|需要|可以", re.IGNORECASE)
_NO = re.compile(r"no|nope|false|否|不[是要用]?|不需要", re.IGNORECASE)
_NOT_AN_ANSWER = re.compile(
    r"\?|[吗呢]$|\b(?:never ?mind|forget it|cancel|stop|thanks?|know|not sure|what|why|how|me|you|hi|hello)\b"
    "|算了|不用|取消|谢谢|不知道|不清楚|什么|[帮给]我|你",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(r"^(?:(?:it'?s|it is|in|for|to|from) |我?[是在])|(?:,? please|[吧啊])$", re.IGNORECASE)
_FOLLOW_UP_WORDS = content_words("then instead again one ok okay number id 那么 再 换成 编号 号码")
_ANOTHER = re.compile(r"\b(?:another|other|different|previous|next|new|all)\b|另|别的|其[他它]|[上下]一|所有", re.I)
_ASKING = re.compile(r"[?查看吗]|\b(?:where|what|when|how|show|get|tell)\b", re.IGNORECASE)


def wants_another(found: Extracted) -> bool:
    return found.has_stray_value or _ANOTHER.search(found.rest) is not None


def says_more(card: Card, found: Extracted) -> bool:
    """Whether the sentence has words that neither became params nor belong to the route, as a new value would be."""
    return _goes_beyond(found.rest, card.vocabulary)


def only_names(card: Card, found: Extracted) -> bool:
    """Whether the sentence only gives params and says which they are, as "the order number is SO1" does."""
    labels = {label for name in found.params.keys() | found.ambiguous.keys() for label in card.slots[name].labels}
    return not _ASKING.search(found.rest) and not _goes_beyond(found.rest, labels)


def _goes_beyond(text: str, words: set[str]) -> bool:
    known = words | _FOLLOW_UP_WORDS
    characters = {character for word in known if not word.isascii() for character in word}
    unknown = content_words(without_synonyms(text, known), synonyms=False) - known
    return any(not characters.issuperset(word) for word in unknown)


def bare_answer(slot: Slot, text: str) -> Json:
    """The value that a short reply to the question is by itself, or None."""
    answer = text.strip().rstrip(".!。")
    if slot.kind == "boolean":
        return True if _YES.fullmatch(answer) else False if _NO.fullmatch(answer) else None
    is_short = len(answer.encode()) <= 60 and len(answer.split()) <= 5
    if slot.kind != "text" or not is_short or _NOT_AN_ANSWER.search(answer) or _NO.fullmatch(answer):
        return None
    answer = _LEAD_IN.sub("", answer)
    if slot.is_identifier and not re.fullmatch("[!-~]+", answer):
        return None
    return ([answer] if slot.is_list else answer) if answer and not _YES.fullmatch(answer) else None
