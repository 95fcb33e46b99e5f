"""What a request says outright: an example, keywords, tags, and what it says not to do."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from reach_proxy.routing.language.cards import Card
from reach_proxy.routing.language.phrases import Phrase, blanked
from reach_proxy.routing.language.terms import content_words, normal

_PROHIBITION = re.compile(
    r"""(?: \b(?: do\ ?n'?t | do\ not | never | no\ need\ to | (?:should|must)(?:n't|\ not) | not\ to | rather\ not
                | (?<=instead\ of) | without(?=\ \w+ing\b) )\b
            (?!\ (?:know|understand|remember|recall|see|have|think|mind|get|recogni[sz]e|work|seem|like)\b)
            (?!\ (?:you|i|we|they|got|\w+ed|(?:let\ \w+\ )?forget)\b)
          | (?<!要)不要(?![了紧]) | (?<!用)不用(?!了) | (?<!需)不需要(?!了) | (?<!想)不想(?!要)
          | 不必 | 无需 | 请勿 | 先不 | 暂不
          | (?<![特区类性级分识差告个辨鉴])别(?![的人名墅处忘]) )
        (?P<what> (?:(?!\b(?:but|just|only)\b|只|但)[^,.;!?。\n])+ )""",
    re.IGNORECASE | re.VERBOSE,
)
_DENIED = re.compile(r"(?:\b(?:not|non|no)[ -]|不是?|非)$", re.IGNORECASE)


class Rules:
    def __init__(self, cards: Sequence[Card]) -> None:
        self._keywords = [(Phrase(keyword), card) for card in cards for keyword in card.match.keywords]
        self._tags = [Phrase(tag) for tag in {tag for card in cards for tag in card.route.tags}]
        self._examples: dict[str, list[Card]] = defaultdict(list)
        for card in cards:
            for example in filter(None, map(_bare, card.match.examples)):
                self._examples[example].append(card)

    def read(self, text: str) -> Reading:
        """A prohibition is left out, unless it is itself an example or a keyword, as "do not disturb" may be."""
        folded = text.casefold()
        examples = self._examples.get(_bare(text), [])
        hits = [(span, card) for phrase, card in self._keywords if phrase.key in folded for span in phrase.spans(text)]
        prohibitions = [
            found.span()
            for found in _PROHIBITION.finditer(text)
            if not examples and not any(start <= found.start() < end for (start, end), _ in hits)
        ]
        affirmed = blanked(text, prohibitions)
        keywords: dict[Card, list[int]] = defaultdict(list)
        for (start, end), card in hits:
            if affirmed[start:end] == text[start:end]:
                keywords[card].append(_length(text[start:end]))
        tags = {
            tag.text for tag in self._tags for start, _ in tag.spans(affirmed) if not _DENIED.search(text[:start][-8:])
        }
        return Reading(text, affirmed, frozenset(tags), examples, keywords)


class Reading:
    def __init__(
        self, text: str, affirmed: str, tags: frozenset[str], examples: list[Card], keywords: dict[Card, list[int]]
    ) -> None:
        self.text = text
        self.affirmed = affirmed
        """The text with spaces in place of what it says not to do."""
        self.has_prohibition = affirmed != text
        self.tags = tags
        self._examples = examples
        self._keywords = keywords

    @cached_property
    def words(self) -> set[str]:
        return content_words(self.affirmed)

    @property
    def only_prohibits(self) -> bool:
        return self.has_prohibition and not self.words

    def avoids(self, card: Card) -> bool:
        return bool(card.avoided) and not card.avoided.isdisjoint(self.words)

    def winners(self, allowed: Collection[Card]) -> tuple[list[Card], str]:
        """The routes that the rules cannot tell apart, and the kind of rule."""
        if examples := [card for card in dict.fromkeys(self._examples) if card in allowed]:
            return examples, "an example"
        strengths = {
            card: (len(card.route.tags), max(lengths), sum(lengths))
            for card, lengths in self._keywords.items()
            if card in allowed and not self.avoids(card)
        }
        best = max(strengths.values(), default=None)
        return [card for card, strength in strengths.items() if strength == best], "a keyword"


def _bare(text: str) -> str:
    return " ".join(re.findall(r"\w+", normal(text).casefold()))


def _length(keyword: str) -> int:
    """A Chinese character says about as much as three letters."""
    return len(keyword.encode())
