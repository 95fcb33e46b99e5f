"""One plain-language request, and what both choosing its route and filling its params need of it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from reach_proxy.call import Call
from reach_proxy.config.settings import Settings
from reach_proxy.routing.language.adviser import Advice, Adviser
from reach_proxy.routing.language.cards import Card
from reach_proxy.routing.language.extraction import Extracted, extract
from reach_proxy.routing.language.model_server import NoAnswer
from reach_proxy.routing.language.rules import Reading
from reach_proxy.routing.language.sessions import Session


@dataclass
class Turn:
    call: Call
    reading: Reading
    session: Session
    in_scope: Collection[Card]
    now: datetime
    settings: Settings
    adviser: Adviser | None
    advice: Advice | None = None
    """The model's, once it has been asked."""

    async def ask_model(self, cards: Sequence[Card]) -> Advice:
        """At most once in a turn."""
        if self.advice is None:
            self.advice = Advice(None, {})
            try:
                if self.adviser:
                    self.advice = await self.adviser.ask(self.call, self.reading.text, cards, self.now.date())
            except NoAnswer as reason:
                self.call.note("consult", f"the model was of no use: {reason}")
        return self.advice

    def extract(self, card: Card, asked: str | None = None) -> Extracted:
        """In "don't cancel SO1, just find it", the order's number stands in the part that is otherwise left out."""
        reading, slots = self.reading, card.slots.values()
        found = extract(slots, reading.affirmed, self.now, asked)
        if reading.has_prohibition and not (reading.only_prohibits or found.has_stray_value):
            codes = [slot for slot in slots if slot.is_required and slot.kind == "pattern"]
            lacking = [slot for slot in codes if slot.name not in found.ambiguous]
            found.params = extract(lacking, reading.text, self.now).params | found.params
        return found
