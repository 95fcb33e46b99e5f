"""Names for the columns of a table that becomes a list of objects."""

from __future__ import annotations

from collections.abc import Iterable


def distinct(names: Iterable[str]) -> list[str]:
    """A repeated `id` becomes `id_2`, so that no column hides another."""
    given = list(names)
    taken, chosen = set(given), dict[str, None]()
    for name in given:
        candidate, number = name, 1
        while candidate in chosen or (number > 1 and candidate in taken):
            number += 1
            candidate = f"{name}_{number}"
        chosen[candidate] = None
    return list(chosen)
