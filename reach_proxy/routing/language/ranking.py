"""Orders routes by how well they fit a request."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

from reach_proxy.call import Call
from reach_proxy.config.settings import Settings
from reach_proxy.routing.language.cards import Card
from reach_proxy.routing.language.experience import Experience
from reach_proxy.routing.language.index import Index
from reach_proxy.routing.language.rules import Reading
from reach_proxy.routing.language.terms import terms_of

if TYPE_CHECKING:
    from reach_proxy.routing.language.meaning import Meaning

_AVOIDED = 0.3
_NO_SHARED_WORD = 0.5
_NEW_ROUTE, _SETTLING_DAYS = 0.8, 7


class Scored(NamedTuple):
    card: Card
    score: float


class Ranker:
    def __init__(self, cards: Sequence[Card], settings: Settings, experience: Experience) -> None:
        self._cards = cards
        self._index = Index([card.passages for card in cards])
        self._experience = experience
        self._adjusted = [card for card in cards if card.avoided or card.match.bias or card.match.since]
        self._by_id = {card.route.id: card for card in cards}
        self._meaning: Meaning | None = None
        if settings.encoder:
            from reach_proxy.routing.language import meaning

            self._meaning = meaning.Meaning(cards, settings.encoder)

    def start(self) -> None:
        if self._meaning:
            self._meaning.start()

    async def scores(self, call: Call, reading: Reading, today: date) -> dict[Card, float]:
        similarities = self._index.scores(terms_of(reading.affirmed))
        self._discount_empty_match(similarities, reading)
        if self._meaning:
            similarities = await self._meaning.blend(call, reading.affirmed, similarities)
        scores = dict(zip(self._cards, similarities, strict=True))
        for card in self._adjusted:
            scores[card] *= (1 + card.match.bias) * _maturity(card, today) * (_AVOIDED if reading.avoids(card) else 1)
        for route, factor in self._experience.factors(call).items():
            scores[self._by_id[route]] *= factor
        for route, shift in (await self._experience.shifts(call, reading.affirmed)).items():
            if route in self._by_id:
                scores[self._by_id[route]] = max(0, scores[self._by_id[route]] + shift)
        return scores

    def _discount_empty_match(self, similarities: list[float], reading: Reading) -> None:
        """Among a few routes, "what is the time" is much like "what is the weather". No order changes."""
        top = max(similarities, default=0)
        if top and reading.words.isdisjoint(self._cards[similarities.index(top)].vocabulary):
            similarities[:] = [each * _NO_SHARED_WORD for each in similarities]

    async def close(self) -> None:
        if self._meaning:
            await self._meaning.close()


def best(scores: dict[Card, float], among: Iterable[Card], limit: int) -> list[Scored]:
    return [Scored(card, scores[card]) for card in heapq.nlargest(limit, among, scores.__getitem__)]


def _maturity(card: Card, today: date) -> float:
    days = (today - card.match.since).days if card.match.since else _SETTLING_DAYS
    return _NEW_ROUTE + (1 - _NEW_ROUTE) * min(max(days, 0), _SETTLING_DAYS) / _SETTLING_DAYS
