"""How long targets take, from the attempts on record."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

from reach_proxy.telemetry.record import Record, Tried
from reach_proxy.values import JsonObject

POINTS = 40
SHORTEST_SPAN_SECONDS = 40

ANSWERED = ("ok", "rejected")
"""The outcomes whose time is the target's own. A failure's may be a refused connection's, or a timeout's."""
_SAYS_NOTHING = ("not sent", "cancelled", "running")


def percentile(values: Sequence[float], share: float) -> float | None:
    """By nearest rank."""
    return sorted(values)[math.ceil(share * len(values)) - 1] if values else None


def plots(records: Sequence[Record], now: float) -> dict[str, JsonObject]:
    """For each target, its figures over all of `records` and in each of `POINTS` equal spans up to `now`."""
    start = min([now - SHORTEST_SPAN_SECONDS, *(record.at for record in records)])
    step = (now - start) / POINTS
    spans: dict[str, list[list[Tried]]] = defaultdict(lambda: [[] for _ in range(POINTS)])
    for record in records:
        for tried in record.attempts:
            if tried.outcome not in _SAYS_NOTHING:
                spans[tried.target][min(int((record.at - start) / step), POINTS - 1)].append(tried)
    return {
        target: _figures([tried for span in its for tried in span])
        | {"since": start, "until": now, "points": [_figures(span) for span in its]}
        for target, its in spans.items()
    }


def _figures(attempts: list[Tried]) -> JsonObject:
    times = [tried.ms for tried in attempts if tried.outcome in ANSWERED]
    counts = {"attempts": len(attempts), "failed": len(attempts) - len(times)}
    return counts | {"p50_ms": percentile(times, 0.5), "p95_ms": percentile(times, 0.95)}
