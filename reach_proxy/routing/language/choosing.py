"""Chooses a request's route by the first step that is sure, or refuses."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import NamedTuple

from reach_proxy.call import Failure
from reach_proxy.routing.language.cards import Card
from reach_proxy.routing.language.extraction import Extracted
from reach_proxy.routing.language.followups import bare_answer, only_names, says_more
from reach_proxy.routing.language.ranking import Scored, best
from reach_proxy.routing.language.turn import Turn
from reach_proxy.values import shorten

CARDS_FOR_MODEL = 8
CANDIDATES = 3
LEAST_LEAD = 0.02
"""Closer than this, two routes are a tie however high they score."""


class Choice(NamedTuple):
    card: Card
    step: str
    reason: str
    score: Decimal = Decimal("1.00")
    continuation: Extracted | None = None
    """What the sentence adds to the last turn, when it goes on with that."""


async def choose(turn: Turn, scores: dict[Card, float]) -> Choice:
    tags = turn.call.tags | turn.reading.tags
    eligible = dict.fromkeys(card for card in turn.in_scope if card.route.tags <= tags)
    ranked = best(scores, eligible, CARDS_FOR_MODEL)
    choice = _by_rules(turn, scores, eligible) or _by_similarity(turn, ranked)
    choice = _by_session(turn, choice) or choice or await _by_model(turn, ranked)
    if choice is None:
        raise _refusal(turn, ranked)
    return choice


def _by_rules(turn: Turn, scores: dict[Card, float], eligible: Collection[Card]) -> Choice | None:
    winners, rule = turn.reading.winners(eligible)
    ranked = best(scores, winners, len(winners))
    if len(ranked) == 1 or _lead_of(ranked) >= LEAST_LEAD:
        return Choice(ranked[0].card, "rules", rule)
    return None


def _by_similarity(turn: Turn, ranked: Sequence[Scored]) -> Choice | None:
    """A tag says how a job is to be done, so it only settles a doubt in favour of the likeliest route."""
    if (lead := _lead_of(ranked)) < LEAST_LEAD:
        return None
    card, score = ranked[0]
    if score + lead >= turn.settings.ask.threshold and not _wins_by_default(turn, card):
        return Choice(card, "similarity", f"score {score:.2f}, lead {lead:.2f}", _rounded(score))
    return Choice(card, "rules", "a tag") if card.route.tags & turn.reading.tags else None


def _lead_of(ranked: Sequence[Scored]) -> float:
    """The best route's, over the next that does another job: variants that share an intent are told apart later."""
    if not ranked:
        return 0
    first = ranked[0]
    return first.score - next((each.score for each in ranked[1:] if not first.card.is_variant_of(each.card)), 0)


def _wins_by_default(turn: Turn, card: Card) -> bool:
    """Whether all that speaks for it speaks as well for a route that `avoid` has put out of the running."""
    shared = turn.reading.words & card.vocabulary
    return any(turn.reading.avoids(other) and shared <= other.vocabulary for other in turn.in_scope)


def _by_session(turn: Turn, rival: Choice | None) -> Choice | None:
    """The sentence answers the last turn's question, or repeats that turn with another value."""
    asked = turn.session.asked
    if not turn.session.route or (rival and not asked):
        return None
    card = next((card for card in turn.in_scope if card.route.id == turn.session.route), None)
    if card is None:
        return None
    found = turn.extract(card, asked)
    if asked in card.slots and not (rival or found.params or found.ambiguous):
        answer = bare_answer(card.slots[asked], turn.reading.affirmed)
        found = found if answer is None else Extracted("", {asked: answer})
    is_answer = asked in found.params or asked in found.ambiguous
    if rival and rival.card is not card:
        goes_on = is_answer and only_names(card, found)
    else:
        goes_on = is_answer or (bool(found.params) and not says_more(card, found))
    reason = "it answers the question" if is_answer else "it follows the last turn"
    return Choice(card, "session", reason, continuation=found) if goes_on else None


async def _by_model(turn: Turn, ranked: Sequence[Scored]) -> Choice | None:
    offered = {card: score for card, score in ranked if not turn.reading.avoids(card)}
    if not offered or turn.reading.only_prohibits:
        return None
    card = (await turn.ask_model(list(offered))).card
    return Choice(card, "model", f"one of {len(offered)} routes offered", _rounded(offered[card])) if card else None


def _refusal(turn: Turn, ranked: Sequence[Scored]) -> Failure:
    turn.call.note("refuse", f"the best score was {ranked[0].score:.2f}" if ranked else "no route is in scope")
    candidates = [
        {"route": card.route.id, "description": shorten(card.description, 200), "score": _rounded(score)}
        for card, score in ranked[:CANDIDATES]
        if score > 0
    ]
    names = ", ".join(str(candidate["route"]) for candidate in candidates)
    advice = f"The nearest tools are {names}: call one, or ask again in other words."
    problem = "No route surely serves this request."
    if turn.reading.has_prohibition:
        problem = "The request says what not to do, and no route surely serves the rest, so nothing was done."
    message = f"{problem} {advice if names else 'GET /_reach/tools lists the tools.'}"
    return Failure("no_route", message, detail={"candidates": candidates})


def _rounded(score: float) -> Decimal:
    return Decimal(f"{score:.2f}")
