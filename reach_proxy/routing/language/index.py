"""Scores a text against every route at once, with no model.

Words are weighed by BM25. Pieces of words are weighed half by BM25 and half by the cosine to the route's centroid.
All of that is folded into one weight for each term and route, so a search only adds.
"""

from __future__ import annotations

import math
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from operator import mul
from statistics import fmean
from typing import NamedTuple, TypeAlias

from reach_proxy.routing.language.terms import FUNCTIONAL, Terms, terms_of

Vector: TypeAlias = dict[str, float]
Document: TypeAlias = Sequence[tuple[float, Vector]]

_WORDS_SHARE = 0.4
_SATURATION, _LENGTH_EFFECT = 1.0, 0.4
_IMAGINED_ROUTES = 20
"""A few routes cannot show which words are common, so rarity is counted as if there were this many more."""
_IMAGINED_WITH_FUNCTION_WORD = 12
_FEW_ROUTES, _FEW_ROUTES_BONUS = 40, 0.35
"""A few routes know few words, so a fair request has more that are strange to them and would score too low."""
_RARITY_POWER = 0.85
_UNIT = 2**13
"""Packed weights are whole numbers of these parts, which leaves 32 bits room for a score of 64."""


class Passage(NamedTuple):
    """Some text about a route, and how much it counts."""

    text: str
    weight: float = 1
    function_weight: float = 1
    """Function words tell much in an example, and little in a description."""


class Index:
    def __init__(self, routes: Sequence[Sequence[Passage]]) -> None:
        read = [[(each.weight, terms_of(each.text, each.function_weight)) for each in route] for route in routes]
        self._size = len(routes)
        self._scale = 1 + _FEW_ROUTES_BONUS * max(0, 1 - len(routes) / _FEW_ROUTES)
        self._words = _Postings([[(weight, terms.words) for weight, terms in route] for route in read], 0)
        self._pieces = _Postings([[(weight, terms.pieces) for weight, terms in route] for route in read], 0.5)

    def scores(self, terms: Terms) -> list[float]:
        """One for each route: 0 with nothing in common, and seldom above 1."""
        scores = [0.0] * self._size
        self._words.add_to(scores, terms.words, self._scale * _WORDS_SHARE)
        self._pieces.add_to(scores, terms.pieces, self._scale * (1 - _WORDS_SHARE))
        return scores


class _Postings:
    def __init__(self, documents: Sequence[Document], centroid_share: float) -> None:
        self._size = len(documents)
        totals = [_sum(document) for document in documents]
        self._rarity = {term: self._rarity_of(term, spread) for term, spread in _spreads(totals).items()}
        vectors = _bm25(totals)
        if centroid_share:
            for document, vector in zip(documents, vectors, strict=True):
                centroid = self._centroid(document)
                vector.update({term: each + centroid_share * (centroid[term] - each) for term, each in vector.items()})
        uses = Counter(chain.from_iterable(vectors))
        lanes = {term: array("I", bytes(4 * self._size)) for term, n in uses.items() if n > 8 + self._size / 32}
        self._rare: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for number, vector in enumerate(vectors):
            for term, weight in vector.items():
                if term in lanes:
                    lanes[term][number] = int(weight * _UNIT + 0.5)
                else:
                    self._rare[term].append((number, weight))
        self._packed = {term: int.from_bytes(each, sys.byteorder) for term, each in lanes.items()}
        """A common term's weights as one integer with 32 bits for each route, so that one addition serves them all."""

    def add_to(self, scores: list[float], counts: Vector, share: float) -> None:
        packed = 0
        for term, weight in self._unit(counts).items():
            weight *= share
            if term in self._packed:
                packed += self._packed[term] * round(weight * _UNIT)
            for number, its_weight in self._rare.get(term, ()):
                scores[number] += weight * its_weight
        for number, total in enumerate(array("I", packed.to_bytes(4 * self._size, sys.byteorder))):
            scores[number] += total / _UNIT**2

    def _rarity_of(self, term: str, spread: float) -> float:
        spread += _IMAGINED_WITH_FUNCTION_WORD * term.startswith(FUNCTIONAL)
        return math.pow(math.log((self._size + _IMAGINED_ROUTES + 1) / (spread + 0.5)) + 0.3, _RARITY_POWER)

    def _unit(self, counts: Vector) -> Vector:
        """Terms that no route has still count towards the length, which is what makes a stray request score low."""
        rarity = self._rarity
        return _normalised({term: n * (rarity.get(term) or self._rarity_of(term, 1)) for term, n in counts.items()})

    def _centroid(self, document: Document) -> Vector:
        """The weighted mean of its passages' unit vectors, itself of length 1."""
        rarity, scaled = self._rarity, []
        for weight, counts in document:
            length = math.hypot(*map(mul, counts.values(), map(rarity.__getitem__, counts)))
            scaled.append((weight / (length or 1), counts))
        return _normalised({term: count * rarity[term] for term, count in _sum(scaled).items()})


def _normalised(vector: Vector) -> Vector:
    length = math.hypot(*vector.values())
    return {term: value / length for term, value in vector.items()}


def _sum(document: Document) -> Vector:
    total: Vector = {}
    for weight, counts in document:
        for term, count in counts.items():
            total[term] = total.get(term, 0) + weight * count
    return total


def _spreads(totals: Sequence[Vector]) -> Vector:
    """Over how many routes each term is spread. One that a route uses often and others once is still nearly its own."""
    counts = defaultdict(list)
    for total in totals:
        for term, count in total.items():
            counts[term].append(count)
    return {term: (sum(each) / math.hypot(*each)) ** 2 for term, each in counts.items()}


def _bm25(totals: Sequence[Vector]) -> list[Vector]:
    """Scaled so that the average route's vector has length 1, which lets one threshold serve any set of routes."""
    if not any(totals):
        return list(totals)
    average = fmean(sum(total.values()) for total in totals)
    vectors = []
    for total in totals:
        half_at = _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * sum(total.values()) / average)
        vectors.append({term: count / (count + half_at) for term, count in total.items()})
    length = fmean(math.hypot(*vector.values()) for vector in vectors)
    return [{term: value / length for term, value in vector.items()} for vector in vectors]
