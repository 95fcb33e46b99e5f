"""Finds fields in a JSON value by name or by path, for `mask` and `response.times`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from reach_proxy.values import Json, decode, encode, fold

_fold = lru_cache(maxsize=4096)(fold)
_INDEX = re.compile(r"^\$\.?|\[[^\]]*\]")


def steps_of(path: str) -> tuple[str, ...]:
    return tuple(fold(step) for step in _INDEX.sub("", path).split(".") if step not in ("", "*"))


class Fields:
    """A name matches at any depth and in any spelling; `a.b` matches a `b` directly inside an `a`, through lists."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_last_step: dict[str, list[tuple[str, ...]]] = {}
        for steps in filter(None, map(steps_of, paths)):
            self._by_last_step.setdefault(steps[-1], []).append(steps)

    def includes(self, steps: tuple[str, ...]) -> bool:
        paths = self._by_last_step.get(steps[-1]) if steps else None
        return paths is not None and any(steps[-len(path) :] == path for path in paths)

    def replace(self, value: Json, change: Callable[[Json], Json], above: tuple[str, ...] = ()) -> Json:
        """A copy with `change` applied to each match, also inside JSON that is held in a string."""
        if isinstance(value, dict):
            copy = {}
            for key, item in value.items():
                steps = (*above, _fold(key) if len(key) < 100 else fold(key))
                copy[key] = change(item) if self.includes(steps) else self.replace(item, change, steps)
            return copy
        if isinstance(value, list):
            return [self.replace(item, change, above) for item in value]
        if isinstance(value, str) and value[:1] in ("{", "["):
            try:
                inner = decode(value.encode())
            except ValueError:
                return value
            changed = self.replace(inner, change, above)
            return value if changed == inner else encode(changed).decode()
        return value
