"""The tree that YAML is read into. Scalars stay text until a field's type says what they are."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from reach_proxy.values import MAX_DIGITS, Json

Key = str | int

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,4})?")
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


NOWHERE = Place("configuration", 0)


class Scalar(str):
    bare = False
    """Written without quotes, so it may be a number or a boolean where any type will do."""
    folder = Path()

    @classmethod
    def bare_of(cls, text: str) -> Scalar:
        scalar = cls(text)
        scalar.bare = True
        return scalar


class Section(dict[str, Any]):
    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: dict[Key, Place] = {}
        self.known_keys: Collection[str] = ()


class Items(list[Any]):
    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: dict[Key, Place] = {}


def locate(node: Any, keys: Iterable[Key]) -> tuple[Place, Any]:
    """The place of the deepest of `keys` that is written down, and the node that holds it."""
    place, holder = getattr(node, "place", NOWHERE), node
    for key in keys:
        if key in getattr(node, "places", ()):
            place, holder, node = node.places[key], node, node[key]
    return place, holder


def number_in(text: str) -> int | Decimal | None:
    """The number that `text` spells as JSON would. `0123` and `1_000` spell none."""
    if len(text) > MAX_DIGITS or not (match := _NUMBER.fullmatch(text)):
        return None
    return Decimal(text) if match.lastindex else int(text)


def as_json(node: Any) -> Json:
    """Reads a node where any type will do: a bare scalar is what it would be in JSON, else text."""
    if isinstance(node, dict):
        return {str(key): as_json(value) for key, value in node.items()}
    if isinstance(node, (list, tuple)):
        return [as_json(item) for item in node]
    if isinstance(node, float):
        return Decimal(repr(node))
    if not isinstance(node, Scalar):
        return node
    if node.bare and node in _BOOLEANS:
        return _BOOLEANS[node]
    number = number_in(str(node)) if node.bare else None
    return str(node) if number is None else number


def suggest(name: str, valid: Iterable[str]) -> str:
    """The end of a sentence about an unknown name."""
    options = sorted(valid)
    by_lower_case = {option.lower(): option for option in options}
    if nearest := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"; did you mean {by_lower_case[nearest[0]]!r}?"
    return f"; choose from {', '.join(options)}" if 0 < len(options) <= 12 else ""
