"""Adds an encoder's view to the similarity of words. Requests go on without it while it is loading, slow or down."""

from __future__ import annotations

import asyncio
import logging
import math
import re
import time
from collections.abc import Iterator, Sequence

import numpy as np
from cachetools import LRUCache

from reach_proxy.call import Call
from reach_proxy.config.language import EncoderSettings
from reach_proxy.routing.language.cards import Card
from reach_proxy.routing.language.encoders import OnnxEncoder, RemoteEncoder, Vectors
from reach_proxy.routing.language.model_server import NoAnswer

_BATCH = 10
"""The most that some embeddings endpoints take."""
_RETRY_SECONDS = 30
_LATIN_WEIGHTS, _OTHER_WEIGHTS = (0.36, 0.6), (0.54, 0.3)
"""Of words and of meaning. They keep one threshold right, and a Chinese character is itself a unit of meaning."""
_SHIFT_WITHOUT_EXAMPLES = 0.12
"""A description alone gives the encoder a vaguer picture than examples do, so this much weight goes over to words."""
_BETWEEN_CLAUSES = re.compile(r"[.;!?,]\s|\band\b")
_MOST_CLAUSES = 8
_NOT_LATIN = re.compile(r"[^\W\x00-\u024f\u1e00-\u1eff]")
_PROBES = {
    "The dog is sleeping under the table": "狗在桌子下面睡觉",
    "How much does this coat cost": "这件外套多少钱",
    "My brother teaches mathematics": "我哥哥教数学",
    "The train leaves at noon": "火车中午出发",
    "She planted roses in the garden": "她在花园里种了玫瑰",
    "Please restart the computer": "请重启电脑",
}
"""Unrelated sentences and their translations, which show an encoder's scale and whether it reads Chinese."""

_log = logging.getLogger(__name__)


class Meaning:
    def __init__(self, cards: Sequence[Card], settings: EncoderSettings) -> None:
        self._cards, self._settings = cards, settings
        self._encoder = RemoteEncoder(settings) if settings.address else OnnxEncoder(settings)
        self._loading: asyncio.Task[Vectors | None] | None = None
        self._retry_at = 0.0
        self._is_multilingual = False
        self._unrelated = 0.0
        """The cosine that this encoder gives to sentences with nothing in common."""
        shift = _SHIFT_WITHOUT_EXAMPLES * sum(not card.examples for card in cards) / max(len(cards), 1)
        self._latin_weights = _LATIN_WEIGHTS[0] + shift, _LATIN_WEIGHTS[1] - shift
        self._vectors: LRUCache[str, Vectors] = LRUCache(1000)

    async def blend(self, call: Call, text: str, by_words: list[float]) -> list[float]:
        try:
            async with asyncio.timeout(self._seconds_for(call, by_words)):
                cosines = await self._cosines(text.strip())
        except (NoAnswer, TimeoutError) as reason:
            call.note("encode", f"ranked without the encoder: {str(reason) or 'it was not ready in time'}")
            return by_words
        words_weight, weight = _OTHER_WEIGHTS if _NOT_LATIN.search(text) else self._latin_weights
        by_meaning = np.maximum(cosines - self._unrelated, 0) / (1 - self._unrelated)
        return list(map(float, words_weight * np.array(by_words) + weight * by_meaning))

    def _seconds_for(self, call: Call, by_words: list[float]) -> float:
        """A request that goes on to run a route leaves most of the budget of the likeliest one."""
        seconds = min(self._settings.timeout_ms, (call.timeout_ms or math.inf) / 4) / 1000
        if call.text is None or not by_words:
            return seconds
        return min(seconds, self._cards[by_words.index(max(by_words))].route.invoke.budget / 4)

    def start(self) -> asyncio.Task[Vectors | None]:
        """Loads once, or again some time after a failure."""
        if self._loading is None or 0 < self._retry_at < time.monotonic():
            self._loading, self._retry_at = asyncio.create_task(self._load()), 0
        return self._loading

    async def _cosines(self, text: str) -> Vectors:
        await asyncio.wait([loading := self.start()])
        if loading.cancelled() or (centroids := loading.result()) is None:
            raise NoAnswer("it could not be loaded")
        if not self._reads(text):
            raise NoAnswer("it reads only English" if text else "there is nothing to read")
        if (vector := self._vectors.get(text)) is None:
            [vector] = await self._encode([text])
        if len(vector) != centroids.shape[1]:
            raise NoAnswer("its vectors changed in length")
        self._vectors[text] = vector
        return centroids @ vector

    def _reads(self, text: str) -> bool:
        return bool(text.strip()) and (self._is_multilingual or not _NOT_LATIN.search(text))

    async def _load(self) -> Vectors | None:
        """One vector for each route."""
        try:
            await self._calibrate()
            passages = [
                [(_posed(text, card), weight) for text, weight in _passages(card) if self._reads(text)]
                for card in self._cards
            ]
            texts = list({text: None for route in passages for text, _ in route})
            vectors = dict(zip(texts, await self._encode(texts), strict=True))
            sums = [sum(weight * vectors[text] for text, weight in route) for route in passages]
            return _unit(np.array(sums, np.float32))
        except (NoAnswer, ValueError) as reason:
            _log.warning("routes are ranked without the encoder, which could not be loaded: %s", reason)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return None

    async def _calibrate(self) -> None:
        count = len(_PROBES)
        english, chinese = np.split(await self._encode([*_PROBES, *_PROBES.values()]), 2)
        self._unrelated = min(float((english @ english.T).sum() - count) / (count * (count - 1)), 0.95)
        pairs_them = ((chinese @ english.T).argmax(axis=1) == np.arange(count)).all()
        language = self._settings.language
        self._is_multilingual = language == "multilingual" if language else bool(pairs_them)

    async def _encode(self, texts: Sequence[str]) -> Vectors:
        batches = [await self._encoder.encode(texts[at : at + _BATCH]) for at in range(0, len(texts), _BATCH)]
        return _unit(np.concatenate(batches))

    async def close(self) -> None:
        if self._loading:
            self._loading.cancel()
        await self._encoder.close()


def _passages(card: Card) -> Iterator[tuple[str, float]]:
    yield card.name, 0.6
    yield card.description, 1.2
    if not card.examples:
        # A description often lists several jobs, which an encoder blurs when it reads them together.
        clauses = [each.strip() for each in _BETWEEN_CLAUSES.split(card.description) if each.strip()][:_MOST_CLAUSES]
        yield from ((clause, 1.2 / len(clauses)) for clause in clauses if len(clauses) > 1)
    if card.about_params:
        yield f"{card.name}: {card.description} {card.about_params}", 1
    yield from ((example, 1) for example in (*card.examples, *card.match.keywords))


def _posed(text: str, card: Card) -> str:
    """An encoder puts requests near other requests, so a route with no examples is worded as one."""
    return text if card.examples or _NOT_LATIN.search(text) else f"Please, {text}"


def _unit(vectors: Vectors) -> Vectors:
    unit: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return unit
