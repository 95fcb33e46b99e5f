"""Finds fields in a JSON value by name or by path, for `mask` and `response.times`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import lru_cache

from reach_proxy.values import Json, decode, encode, fold

_LONGEST_NAME, _LONGEST_PATH = 100, 16
_ATOMS = frozenset({int, Decimal, bool, type(None)})
_OPENERS = ("{", "[")
_INDEX = re.compile(r"^\$|\[[^\]]*\]")


def steps_of(path: str) -> tuple[str, ...]:
    return tuple(fold(step.strip()) for step in re.split(r"[./]", _INDEX.sub("", path)) if step.strip())


@lru_cache(maxsize=4096)
def _steps_in_key(key: str) -> tuple[str, ...]:
    """Queries and forms spell a path in one key: `customer[phone]`, `customer.phone`, `phone[0]`."""
    return tuple(fold(step) for step in re.split(r"[.\[\]]", key) if step and not step.isdigit()) or (key,)


class Fields:
    """A name matches at any depth and in any spelling; `a.b` matches a `b` directly inside an `a`, through lists.

    `*` stands for any part of a name, or as a whole step for any one key or none.
    """

    def __init__(self, paths: Iterable[str]) -> None:
        patterns = [_pattern(steps) for path in paths for each in path.split(",") if (steps := steps_of(each))]
        self._matches = re.compile(f"(?:{'|'.join(patterns) or '(?!)'})\\Z").search
        self._below = lru_cache(maxsize=1024)(self._step)

    def includes(self, steps: tuple[str, ...]) -> bool:
        return self._matches("".join(f"\0{step}" for step in steps[-_LONGEST_PATH:])) is not None

    def _step(self, above: tuple[str, ...], key: str) -> tuple[str, ...] | None:
        """The path to a key, or None if that is a match."""
        steps = (*above[-_LONGEST_PATH:], *_steps_in_key(key))
        return None if self.includes(steps) else steps

    def replace(self, value: Json, change: Callable[[Json], Json]) -> Json:
        """A copy with `change` applied to each match, also inside JSON that is held in a string."""
        return _Level(self._below, ()).replace(value, change)


class _Level(dict[str, "_Level | None"]):
    """The keys seen at one place in a value: None for a match. Rows repeat their keys, so each is judged once."""

    def __init__(self, below: Callable[[tuple[str, ...], str], tuple[str, ...] | None], steps: tuple[str, ...]) -> None:
        self._below, self._steps = below, steps

    def __missing__(self, key: str) -> _Level | None:
        steps = self._below(self._steps, key[-_LONGEST_NAME:])
        self[key] = level = None if steps is None else _Level(self._below, steps)
        return level

    def replace(self, value: Json, change: Callable[[Json], Json]) -> Json:
        if isinstance(value, dict):
            copy = value.copy()
            for key, item in value.items():
                if (level := self[key]) is None:
                    copy[key] = change(item)
                elif type(item) not in _ATOMS and (type(item) is not str or item[:1] in _OPENERS):
                    copy[key] = level.replace(item, change)
            return copy
        if isinstance(value, list):
            return [self.replace(item, change) for item in value]
        if isinstance(value, str) and value[:1] in _OPENERS:
            return inside_text(value, lambda inner: self.replace(inner, change))
        return value


def inside_text(text: str, change: Callable[[Json], Json]) -> str:
    """Changes the JSON that a string holds, if it holds any."""
    try:
        inner = decode(text.encode())
    except ValueError:
        return text
    changed = change(inner)
    return text if changed == inner else encode(changed).decode()


def _pattern(steps: tuple[str, ...]) -> str:
    """Over steps that are joined by NUL."""
    while len(steps) > 1 and steps[-1] == "*":
        steps = steps[:-1]
    names = ["\0" + "[^\0]*".join(map(re.escape, step.split("*"))) for step in steps]
    optional = [f"(?:{name})?" if step == "*" else name for step, name in zip(steps, names, strict=True)]
    return "".join([*optional[:-1], names[-1]])
