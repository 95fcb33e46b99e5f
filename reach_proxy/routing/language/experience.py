"""The bounded weight that past calls and feedback give to routes."""

from __future__ import annotations

from collections import Counter
from zlib import crc32

from cachetools import TTLCache

from reach_proxy.call import Call, Failure
from reach_proxy.routing.language.memory import Memory
from reach_proxy.routing.language.terms import content_words
from reach_proxy.state import Store
from reach_proxy.values import Json

MAX_FROM_CALLS = 0.02
MAX_FROM_FEEDBACK = 0.4
MAX_VERDICTS = 100

_CALLS_FOR_HALF = 20
_FEEDBACK_SECONDS = 30 * 86400
_REREAD_SECONDS = 10
_LEAST_LIKENESS = 0.5


class Experience:
    """A verdict is a route, +1 or -1, and checksums of the request's words, so that no text is stored."""

    def __init__(self, store: Store) -> None:
        self._memory = Memory(store, "feedback", _FEEDBACK_SECONDS)
        self._clock = store.clock
        self._verdicts: TTLCache[tuple[str, str | None], Json] = TTLCache(1000, _REREAD_SECONDS, store.clock)
        self._recent: TTLCache[tuple[str, str | None, str], tuple[list[int], str | None]] = TTLCache(
            10_000, 3600, store.clock
        )
        self._records: dict[str, Counter[str]] = {}

    def watch(self, call: Call) -> None:
        """When the call ends, it counts for or against its route, and feedback can name it."""

        def closed(_: bool) -> None:
            route, outcomes = call.route.id if call.route else None, {attempt.outcome for attempt in call.attempts}
            self._recent[(*_caller(call), call.id)] = _checksums(call.text or ""), route
            if route and outcomes and not call.probe:
                self._records.setdefault(_caller(call)[0], Counter())[route] += 1 if "ok" in outcomes else -1

        call.on_close.append(closed)

    def factors(self, call: Call) -> dict[str, float]:
        """By route, from the successes less the failures of this agent's plain-language calls."""
        record = self._records.get(_caller(call)[0], Counter())
        return {route: 1 + MAX_FROM_CALLS * net / (abs(net) + _CALLS_FOR_HALF) for route, net in record.items()}

    async def shifts(self, call: Call, text: str) -> dict[str, float]:
        """By route, from the verdict on the most similar request. Repeating a verdict adds nothing."""
        caller = _caller(call)
        if (verdicts := self._verdicts.get(caller)) is None:
            verdicts = self._verdicts[caller] = await self._memory.read(call) or []
        words = set(_checksums(text)) if verdicts else set()
        shifts: dict[str, float] = {}
        for route, sign, its_words, given_at in verdicts:
            likeness = len(words.intersection(its_words)) / len(words.union(its_words))
            is_fresh = self._clock() - given_at < _FEEDBACK_SECONDS
            if is_fresh and likeness >= max(_LEAST_LIKENESS, abs(shifts.get(route, 0)) / MAX_FROM_FEEDBACK):
                shifts[route] = sign * likeness * MAX_FROM_FEEDBACK
        return shifts

    async def learn(self, call: Call, about: str | None, text: str | None, route: str | None, is_right: bool) -> None:
        """`about` is an earlier call's id. Naming another route than the one that it took counts against that one."""
        words, taken = self._recent.get((*_caller(call), about or ""), (_checksums(text or ""), None))
        signs = {taken: -1, route: 1} if route and route != taken and taken else {route or taken: 1 if is_right else -1}
        if not words:
            raise Failure(
                "bad_request", "Give the request's 'text', or the 'id' of one that you made in the last hour."
            )
        if None in signs:
            raise Failure("bad_request", "Give the 'route' that the feedback is about.")
        new = [[name, sign, words, int(self._clock())] for name, sign in signs.items()]

        def add(verdicts: Json) -> Json:
            kept = [each for each in verdicts or () if each[0] not in signs or each[2] != words]
            return [*kept, *new][-MAX_VERDICTS:]

        if not await self._memory.change(call, add):
            raise Failure("unavailable", "The store could not keep the feedback. Try again later.")
        self._verdicts.pop(_caller(call), None)


def _caller(call: Call) -> tuple[str, str | None]:
    return call.agent.name if call.agent else "", call.user


def _checksums(text: str) -> list[int]:
    """Sixteen bits tell a request's few words apart, and are too few to give a word back."""
    return sorted({crc32(word.encode()) & 0xFFFF for word in content_words(text[:500], synonyms=False)})[:64]
