"""What is known of each route for the purpose of choosing it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from reach_proxy.routing.language.index import Passage
from reach_proxy.routing.language.slots import Slot, slots_of
from reach_proxy.routing.language.terms import content_words, spaced
from reach_proxy.routing.route import Route
from reach_proxy.values import JsonObject, as_text, shorten

_MAX_CHARACTERS = 2000
_PLACEHOLDER = re.compile(r"\{\w+\}")


class Card:
    def __init__(self, route: Route) -> None:
        self.route = route
        self.match = match = route.settings.match
        self.name = spaced(" ".join((route.id, *match.intents)))
        self.description = route.settings.description[:_MAX_CHARACTERS]
        self.examples = [_PLACEHOLDER.sub(" ", example) for example in match.examples]
        self.about_params = " . ".join(_describe(route.input_schema))[:_MAX_CHARACTERS]
        self.avoided = content_words(" . ".join(match.avoid)) - self.vocabulary if match.avoid else set()
        self.is_conditional = bool(route.tags or route.when)
        self._intents = {route.id, *match.intents}

    def is_variant_of(self, other: Card) -> bool:
        """Whether they do one job, and only tags or `when` tell them apart."""
        shares_keyword = not set(self.match.keywords).isdisjoint(other.match.keywords)
        does_same_job = shares_keyword or not self._intents.isdisjoint(other._intents)
        return (self.is_conditional or other.is_conditional) and does_same_job

    @property
    def passages(self) -> list[Passage]:
        return [
            Passage(self.name, 1.3),
            Passage(self.description, 2, function_weight=0.2),
            Passage(self.about_params, 0.7, function_weight=0.2),
            *map(Passage, (*self.examples, *self.match.keywords, *self.match.tags)),
        ]

    @cached_property
    def vocabulary(self) -> set[str]:
        return content_words(" . ".join(passage.text for passage in self.passages))

    @cached_property
    def slots(self) -> dict[str, Slot]:
        return slots_of(self.route)

    @cached_property
    def for_model(self) -> JsonObject:
        card = {
            "route": self.route.id,
            "description": shorten(self.description, 400),
            "examples": self.match.examples[:3],
            "not_for": self.match.avoid,
            "params": {name: slot.for_model for name, slot in self.slots.items()},
        }
        return {key: value for key, value in card.items() if value}


def _describe(schema: JsonObject) -> Iterator[str]:
    for name, declared in schema["properties"].items():
        about = declared if isinstance(declared, dict) else {}
        yield " ".join(map(as_text, (name, about.get("description", ""), *about.get("enum", ())[:20])))
