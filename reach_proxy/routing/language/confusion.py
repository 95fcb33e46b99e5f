"""Finds routes that a plain-language request or a search could not tell apart."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from reach_proxy.routing.language.cards import Card
from reach_proxy.routing.language.index import Index
from reach_proxy.routing.language.terms import terms_of
from reach_proxy.routing.route import Route
from reach_proxy.values import shorten

MAX_WARNINGS = 20

_CLOSE = 0.9


def easily_confused(routes: Sequence[Route]) -> list[str]:
    """A warning for each pair. Routes that say nothing of themselves in words are left alone."""
    cards = [Card(route) for route in routes if _is_described(route)]
    reasons: dict[frozenset[Card], str] = {}
    for card, other, reason in (*_sharing_keywords(cards), *_scoring_alike(cards)):
        if not card.is_variant_of(other):
            names = " and ".join(sorted((card.route.id, other.route.id)))
            warning = f"routes {names} are easy to confuse: {reason}"
            reasons.setdefault(frozenset((card, other)), f"{warning}; add examples, keywords or 'avoid' that differ")
    more = [f"{len(reasons) - MAX_WARNINGS} more pairs of routes are easy to confuse"] * (len(reasons) > MAX_WARNINGS)
    return [*islice(reasons.values(), MAX_WARNINGS), *more]


def _is_described(route: Route) -> bool:
    settings = route.settings
    return bool(settings.description or settings.match.examples or settings.match.keywords)


def _sharing_keywords(cards: Sequence[Card]) -> Iterator[tuple[Card, Card, str]]:
    owners: dict[str, Card] = {}
    for card in cards:
        for keyword in card.match.keywords:
            if (owner := owners.setdefault(keyword.casefold(), card)) is not card:
                yield owner, card, f"both have the keyword {keyword!r}"


def _scoring_alike(cards: Sequence[Card]) -> Iterator[tuple[Card, Card, str]]:
    if len(cards) < 2:
        return
    index = Index([card.passages for card in cards])
    for number, card in enumerate(cards):
        for text in filter(None, (card.description, *card.examples)):
            scores = index.scores(terms_of(text))
            own, scores[number] = scores[number], 0
            if own and max(scores) >= _CLOSE * own:
                yield card, cards[scores.index(max(scores))], f"{shorten(text.strip(), 60)!r} fits both"
