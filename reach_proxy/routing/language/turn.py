"""One plain-language request: choosing its route, then filling its params."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from reach_proxy.call import Call, Failure
from reach_proxy.config.settings import Settings
from reach_proxy.routing.cleaning import cleaned_for
from reach_proxy.routing.language.cards import Card
from reach_proxy.routing.language.endpoint import NoAnswer
from reach_proxy.routing.language.extraction import Extracted, extract
from reach_proxy.routing.language.model import Answer, Model
from reach_proxy.routing.language.ranking import LEAST_LEAD, Scored, best, lead_of
from reach_proxy.routing.language.rules import Reading
from reach_proxy.routing.language.sessions import Session, bare_answer, only_names, says_more, wants_another
from reach_proxy.values import JsonObject, fold, shorten

CARDS_FOR_MODEL = 8
CANDIDATES = 3


class Choice(NamedTuple):
    card: Card
    step: str
    reason: str
    score: float


class Turn:
    def __init__(
        self,
        call: Call,
        reading: Reading,
        session: Session,
        in_scope: Collection[Card],
        now: datetime,
        settings: Settings,
        model: Model | None,
    ) -> None:
        self.named_tags = reading.tags
        self._call, self._reading, self._session, self._in_scope = call, reading, session, in_scope
        self._now, self._settings, self._model = now, settings, model
        self._answer: Answer | None = None
        self._reply: Extracted | None = None
        """What the sentence adds to the last turn, when it goes on with that."""
        self._origins: dict[str, str] = {}

    async def choose(self, scores: dict[Card, float]) -> Choice:
        tags = self._call.tags | self.named_tags
        eligible = dict.fromkeys(card for card in self._in_scope if card.route.tags <= tags)
        ranked = best(scores, eligible, CARDS_FOR_MODEL)
        choice = self._by_rules(scores, eligible) or self._by_similarity(ranked) or self._by_tags(ranked)
        choice = self._by_session(choice) or choice or await self._by_model(ranked)
        if choice is None:
            raise self._refusal(ranked)
        return choice

    def _by_rules(self, scores: dict[Card, float], eligible: Collection[Card]) -> Choice | None:
        winners, rule = self._reading.winners(eligible)
        ranked = best(scores, winners, len(winners))
        if len(ranked) == 1 or (ranked and lead_of(ranked) >= LEAST_LEAD):
            return Choice(ranked[0].card, "rules", rule, 1)
        return None

    def _by_similarity(self, ranked: Sequence[Scored]) -> Choice | None:
        if not ranked:
            return None
        (card, score), lead = ranked[0], lead_of(ranked)
        if lead < LEAST_LEAD or score + lead < self._settings.ask.threshold or self._wins_by_default(card):
            return None
        return Choice(card, "similarity", f"score {score:.2f}, lead {lead:.2f}", score)

    def _wins_by_default(self, card: Card) -> bool:
        """Whether all that speaks for it speaks as well for a route that `avoid` has put out of the running."""
        shared = self._reading.words & card.vocabulary
        return any(self._reading.avoids(other) and shared <= other.vocabulary for other in self._in_scope)

    def _by_tags(self, ranked: Sequence[Scored]) -> Choice | None:
        """A tag says how a job is to be done, so it only settles a doubt in favour of the likeliest route."""
        if ranked and ranked[0].card.route.tags & self.named_tags and lead_of(ranked) >= LEAST_LEAD:
            return Choice(ranked[0].card, "rules", "a tag", 1)
        return None

    def _by_session(self, rival: Choice | None) -> Choice | None:
        """The sentence answers the last turn's question, or repeats that turn with another value."""
        session = self._session
        card = (
            next((card for card in self._in_scope if card.route.id == session.route), None) if session.route else None
        )
        if card is None or (rival and not session.asked):
            return None
        found = self._extract(card, session.asked)
        if session.asked in card.slots and not (rival or found.params or found.ambiguous):
            answer = bare_answer(card.slots[session.asked], self._reading.affirmed)
            found = found if answer is None else Extracted("", {session.asked: answer})
        is_answer = session.asked in found.params.keys() | found.ambiguous.keys()
        if rival and rival.card is not card:
            goes_on = is_answer and only_names(card, found)
        else:
            goes_on = is_answer or (bool(found.params) and not says_more(card, found))
        if not goes_on:
            return None
        self._reply = found
        self.named_tags |= frozenset(session.tags)
        return Choice(card, "session", "it answers the question" if is_answer else "it follows the last turn", 1)

    async def _by_model(self, ranked: Sequence[Scored]) -> Choice | None:
        offered = {card: score for card, score in ranked if not self._reading.avoids(card)}
        only_prohibits = self._reading.has_prohibition and not self._reading.words
        if not offered or only_prohibits:
            return None
        card = (await self._ask_model(list(offered))).card
        return Choice(card, "model", f"one of {len(offered)} routes offered", offered[card]) if card else None

    async def _ask_model(self, cards: Sequence[Card]) -> Answer:
        """At most once in a turn."""
        if self._answer is None:
            self._answer = Answer(None, {})
            try:
                if self._model:
                    self._answer = await self._model.ask(self._call, self._reading.text, cards, self._now.date())
            except NoAnswer as reason:
                self._call.note("consult", f"the model was of no use: {reason}")
        return self._answer

    def _refusal(self, ranked: Sequence[Scored]) -> Failure:
        self._call.note("refuse", f"the best score was {ranked[0].score:.2f}" if ranked else "no route is in scope")
        candidates = [
            {"route": card.route.id, "description": shorten(card.description, 200), "score": _rounded(score)}
            for card, score in ranked[:CANDIDATES]
            if score > 0
        ]
        names = ", ".join(str(candidate["route"]) for candidate in candidates)
        advice = f"The nearest tools are {names}: call one, or ask again in other words."
        problem = "No route surely serves this request."
        if self._reading.has_prohibition:
            problem = "The request says what not to do, and no route surely serves the rest, so nothing was done."
        message = f"{problem} {advice if names else 'GET /_reach/tools lists the tools.'}"
        return Failure("no_route", message, detail={"candidates": candidates})

    async def fill(self, choice: Choice) -> tuple[Card, str | None]:
        """Completes the call. Gives the route that it ends up with, and the param to ask the user for."""
        call, given = self._call, self._call.params
        call.tags |= self.named_tags
        for card in self._variants(choice.card):
            found = await self._gather(card, given)
            cleaned = await cleaned_for(card.route, call, {}, self._settings.limits.request_bytes)
            if card.route.when is None or card.route.when.holds(cleaned.params):
                break
        call.tool = card.route.id
        call.note("understand", f"{choice.step}: {choice.reason}")
        call.meta |= {"step": choice.step, "score": _rounded(choice.score), "origins": self._origins}
        if doubts := {name: each for name, each in found.ambiguous.items() if not card.slots[name].is_secret}:
            call.meta["ambiguous"] = doubts
        faulty = [fault["field"] for fault in cleaned.faults if fault["field"] in card.slots]
        return card, faulty[0] if faulty else None

    def _variants(self, chosen: Card) -> list[Card]:
        """In the order in which they are tried. A read never turns into a write, nor a write into a read."""
        others = [
            card
            for card in self._in_scope
            if card is not chosen and card.is_variant_of(chosen) and card.route.effect == chosen.route.effect
        ]
        usable = [card for card in (chosen, *others) if card.route.tags <= self._call.tags] or [chosen]
        return sorted(usable, key=lambda card: (-len(card.route.tags), not card.is_conditional))

    async def _gather(self, card: Card, given: JsonObject) -> Extracted:
        call, session = self._call, self._session
        found = self._extract(card) if self._reply is None else self._reply
        call.params, self._origins = {}, {}
        self._add(given, "caller")
        self._add(found.params, "text")
        doubted = found.ambiguous.keys()
        if self._reply is not None or (session.asked and session.route == card.route.id):
            self._add({name: value for name, value in session.params.items() if name not in doubted}, "session")
        self._add(self._carried_over(card, found), "session")
        if self._answer or self._missing(card) - doubted:
            answer = await self._ask_model([card])
            taken = answer.params if answer.card and (answer.card is card or answer.card.is_variant_of(card)) else {}
            self._add({name: value for name, value in taken.items() if name not in doubted}, "model")
        return found

    def _extract(self, card: Card, asked: str | None = None) -> Extracted:
        """In "don't cancel SO1, just find it", the order's number stands in the part that is otherwise left out."""
        reading, slots = self._reading, card.slots.values()
        found = extract(slots, reading.affirmed, self._now, asked)
        if reading.has_prohibition and not found.has_stray_value:
            lacking = [slot for slot in slots if slot.is_required and slot.kind == "pattern"]
            lacking = [slot for slot in lacking if slot.name not in found.ambiguous]
            found.params = extract(lacking, reading.text, self._now).params | found.params
        return found

    def _carried_over(self, card: Card, found: Extracted) -> JsonObject:
        """An earlier value never stands in for a new one that could not be read."""
        if not self._session.values or wants_another(found):
            return {}
        carried = {}
        for name in (self._missing(card) - found.ambiguous.keys()) & self._session.values.keys():
            value, slot, schema = self._session.values[name], card.slots[name], card.route.schema
            faults = schema.clean({name: value}, reject_unknown=False).faults if schema else []
            may_be_replaced = slot.kind != "pattern" and not slot.is_identifier and says_more(card, found)
            if not may_be_replaced and all(fault["field"] != name for fault in faults):
                carried[name] = value
        return carried

    def _missing(self, card: Card) -> set[str]:
        present = set(map(fold, self._call.params))
        return {name for name, slot in card.slots.items() if slot.is_required and fold(name) not in present}

    def _add(self, params: JsonObject, origin: str) -> None:
        present = set(map(fold, self._call.params))
        for name, value in params.items():
            if fold(name) not in present:
                self._call.params[name], self._origins[name] = value, origin


def _rounded(score: float) -> Decimal:
    return Decimal(f"{score:.2f}")
