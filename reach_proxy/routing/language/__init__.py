"""Plain-language requests: which route a sentence asks for, and with what params.

A route is chosen by the first of these that is sure: the session, when the sentence only answers or follows the last
turn; rules; similarity; a model. Params come from the caller, the text, the session and the model, in that order.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime

from reach_proxy.call import Call, Failure
from reach_proxy.config.settings import Settings
from reach_proxy.routing.language.adviser import Adviser
from reach_proxy.routing.language.cards import Card
from reach_proxy.routing.language.choosing import choose
from reach_proxy.routing.language.experience import Experience
from reach_proxy.routing.language.filling import fill
from reach_proxy.routing.language.ranking import Ranker, best
from reach_proxy.routing.language.rules import Rules
from reach_proxy.routing.language.sessions import Sessions
from reach_proxy.routing.language.terms import normal
from reach_proxy.routing.language.turn import Turn
from reach_proxy.routing.route import Route
from reach_proxy.state import Store

MAX_CHARACTERS = 4000

_LEAST_SCORE = 0.01


class Language:
    """Built for each table, off the event loop."""

    def __init__(self, routes: Sequence[Route], settings: Settings, store: Store) -> None:
        self.experience = Experience(store)
        self._settings = settings
        self._clock = store.clock
        self._cards = [Card(route) for route in routes]
        self._rules = Rules(self._cards)
        self._ranker = Ranker(self._cards, settings, self.experience)
        self._sessions = Sessions(store, settings.ask.session_ttl_ms / 1000)
        self._adviser = Adviser(settings.model) if settings.model else None
        self._scopes: dict[str, dict[Card, None]] = {}

    def start(self) -> None:
        """Called on the event loop. An encoder goes on to load in the background."""
        self._ranker.start()

    async def rank(self, call: Call, text: str, limit: int) -> list[Route]:
        """The best routes within the caller's scopes. Those that have nothing in common with the text are left out."""
        allowed = self._in_scope(call)
        if not text.strip():
            return [card.route for card in allowed][:limit]
        reading = self._rules.read(normal(text[:MAX_CHARACTERS])[:MAX_CHARACTERS])
        scores = await self._ranker.scores(call, reading, self._now().date())
        for card in reading.winners(allowed)[0]:
            scores[card] += 100
        return [card.route for card, score in best(scores, allowed, limit) if score >= _LEAST_SCORE]

    async def understand(self, call: Call) -> None:
        """Sets `call.tool` and `call.params` from `call.text`, or raises `no_route`."""
        written = call.text or ""
        if len(written) > MAX_CHARACTERS or len(text := normal(written)) > MAX_CHARACTERS:
            raise Failure("too_large", f"The text is over the limit of {MAX_CHARACTERS} characters. Say it in fewer.")
        self.experience.watch(call)
        reading, now = self._rules.read(text), self._now()
        scores = await self._ranker.scores(call, reading, now.date())
        session = await self._sessions.recall(call)
        turn = Turn(call, reading, session, self._in_scope(call), now, self._settings, self._adviser)
        choice = await choose(turn, scores)
        named_tags = reading.tags.union(session.tags if choice.continuation else ())
        call.tags |= named_tags
        card, asked = await fill(turn, choice)
        await self._sessions.remember(call, card, named_tags, asked)

    def _in_scope(self, call: Call) -> dict[Card, None]:
        """An ordered set."""
        agent = call.agent
        assert agent is not None
        if agent.name not in self._scopes:
            self._scopes[agent.name] = {card: None for card in self._cards if agent.may_call(card.route.id)}
        return self._scopes[agent.name]

    def _now(self) -> datetime:
        return datetime.fromtimestamp(self._clock(), UTC).astimezone(self._settings.ask.timezone)

    async def close(self) -> None:
        await self._ranker.close()
        if self._adviser:
            await self._adviser.close()
