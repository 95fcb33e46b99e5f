"""Fills the chosen route's params from the caller, the text, the session and the model, in that order."""

from __future__ import annotations

from collections.abc import Container

from reach_proxy.routing.cleaning import cleaned_for
from reach_proxy.routing.language.cards import Card
from reach_proxy.routing.language.choosing import Choice
from reach_proxy.routing.language.extraction import Extracted
from reach_proxy.routing.language.followups import says_more, wants_another
from reach_proxy.routing.language.turn import Turn
from reach_proxy.values import JsonObject, fold


class _Gathered:
    """The first value that is added for a param stands."""

    def __init__(self, card: Card) -> None:
        self.card = card
        self.params: JsonObject = {}
        self.origins: dict[str, str] = {}

    def add(self, params: JsonObject, origin: str, doubted: Container[str] = ()) -> None:
        present = set(map(fold, self.params))
        for name, value in params.items():
            if fold(name) not in present and name not in doubted:
                self.params[name], self.origins[name] = value, origin

    @property
    def missing(self) -> set[str]:
        present = set(map(fold, self.params))
        return {name for name, slot in self.card.slots.items() if slot.is_required and fold(name) not in present}


async def fill(turn: Turn, choice: Choice) -> tuple[Card, str | None]:
    """Completes the call. Gives the route that it ends up with, and the param to ask the user for."""
    call, given = turn.call, turn.call.params
    for card in _variants(turn, choice.card):
        found = choice.continuation or turn.extract(card)
        gathered = await _gather(turn, card, given, found, goes_on=choice.continuation is not None)
        call.params = gathered.params
        cleaned = await cleaned_for(card.route, call, {}, turn.settings.limits.request_bytes)
        if card.route.when is None or card.route.when.holds(cleaned.params):
            break
    call.tool = card.route.id
    call.note("understand", f"{choice.step}: {choice.reason}")
    call.meta |= {"step": choice.step, "score": choice.score, "origins": gathered.origins}
    if doubts := {name: each for name, each in found.ambiguous.items() if not card.slots[name].is_secret}:
        call.meta["ambiguous"] = doubts
    faulty = [fault["field"] for fault in cleaned.faults if fault["field"] in card.slots]
    return card, faulty[0] if faulty else None


def _variants(turn: Turn, chosen: Card) -> list[Card]:
    """In the order in which they are tried. A read never turns into a write, nor a write into a read."""
    others = [
        card
        for card in turn.in_scope
        if card is not chosen and card.is_variant_of(chosen) and card.route.effect == chosen.route.effect
    ]
    usable = [card for card in (chosen, *others) if card.route.tags <= turn.call.tags] or [chosen]
    return sorted(usable, key=lambda card: (-len(card.route.tags), not card.is_conditional))


async def _gather(turn: Turn, card: Card, given: JsonObject, found: Extracted, *, goes_on: bool) -> _Gathered:
    gathered, session, doubted = _Gathered(card), turn.session, found.ambiguous.keys()
    gathered.add(given, "caller")
    gathered.add(found.params, "text")
    if goes_on or (session.asked and session.route == card.route.id):
        gathered.add(session.params, "session", doubted)
    earlier = {name: value for name, value in session.values.items() if name in gathered.missing}
    gathered.add(_still_meant(earlier, card, found), "session", doubted)
    if turn.advice or gathered.missing - doubted:
        advice = await turn.ask_model([card])
        if advice.card and (advice.card is card or advice.card.is_variant_of(card)):
            gathered.add(advice.params, "model", doubted)
    return gathered


def _still_meant(earlier: JsonObject, card: Card, found: Extracted) -> JsonObject:
    """An earlier value never stands in for a new one that could not be read."""
    if not earlier or wants_another(found):
        return {}
    kept = {}
    for name, value in earlier.items():
        slot, schema = card.slots[name], card.route.schema
        faults = schema.clean({name: value}, reject_unknown=False).faults if schema else []
        may_be_replaced = slot.kind != "pattern" and not slot.is_identifier and says_more(card, found)
        if not may_be_replaced and all(fault["field"] != name for fault in faults):
            kept[name] = value
    return kept
