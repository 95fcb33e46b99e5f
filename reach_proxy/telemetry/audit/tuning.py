"""Draws advice from the record: timeouts, budgets, and plain-language requests that deserve an example."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from reach_proxy.delivery.attempt import OVERTAKEN
from reach_proxy.delivery.target import Leg, Target
from reach_proxy.routing.route import Route
from reach_proxy.telemetry.audit.latency import ANSWERED, percentile
from reach_proxy.telemetry.record import Record
from reach_proxy.values import JsonObject

HEADROOM = 1.5
SHORTEST_TIMEOUT_MS = 50
"""Below this, a pause of the gateway's own would count as the target's."""
MOST_PHRASES = 20

_CUT_SHORT = ("timeout", OVERTAKEN)


@dataclass
class Times:
    answered: list[float] = field(default_factory=list)
    cut_short: int = 0

    @property
    def count(self) -> int:
        return len(self.answered) + self.cut_short

    @property
    def p95(self) -> float:
        """An attempt that was cut short would have taken longer than any other, so it counts as endless."""
        return percentile([*self.answered, *[math.inf] * self.cut_short], 0.95) or 0


class Evidence:
    def __init__(self, records: Iterable[Record], min_calls: int) -> None:
        self.calls = 0
        self._min_calls = min_calls
        self._by_target: dict[str, Times] = defaultdict(Times)
        self._by_leg: dict[tuple[str | None, str], Times] = defaultdict(Times)
        self._phrases: Counter[tuple[str, str | None]] = Counter()
        for record in records:
            self._add(record)

    def _add(self, record: Record) -> None:
        self.calls += 1
        for tried in record.attempts:
            for times in (self._by_target[tried.target], self._by_leg[record.route, tried.target]):
                if tried.outcome in ANSWERED:
                    times.answered.append(tried.ms)
                elif tried.outcome in _CUT_SHORT and tried.sent:
                    times.cut_short += 1
        if record.text:
            by_model = any(stage == "understand" and why.startswith("model") for stage, _, why in record.steps)
            if record.code == "no_route" or (by_model and record.route):
                self._phrases[" ".join(record.text.casefold().split()), record.route] += 1

    def advice(self, targets: Mapping[str, Target], routes: Sequence[Route]) -> JsonObject:
        for_targets = {name: self._for_target(target) for name, target in targets.items()}
        proposed = {name: each["timeout_ms"] for name, each in for_targets.items() if each["timeout_ms"]}
        for_routes = (self._for_route(route, proposed) for route in routes)
        frequent = [(phrase, count) for phrase, count in self._phrases.most_common(MOST_PHRASES) if count > 1]
        return {
            "calls": self.calls,
            "targets": list(for_targets.values()),
            "routes": [each for each in for_routes if each],
            "phrases": [{"text": text, "route": route, "count": count} for (text, route), count in frequent],
        }

    def _for_target(self, target: Target) -> JsonObject:
        times = self._by_target[target.name]
        p95, timeout = times.p95, None
        if times.count < self._min_calls:
            why = f"{times.count} attempts are too few; it takes {self._min_calls}"
        elif p95 == math.inf:
            why = f"{times.cut_short} of {times.count} attempts were cut short, so its p95 is unknown; allow it longer"
        else:
            timeout = _timeout_for(p95)
            why = f"p95 {p95:.0f} ms over {times.count} attempts; now {target.settings.timeout_ms or 'not set'}"
        facts = {"attempts": times.count, "p95_ms": p95 if 0 < p95 < math.inf else None}
        return {"name": target.name, "timeout_ms": timeout, "why": why, **facts}

    def _for_route(self, route: Route, proposed: Mapping[str, int]) -> JsonObject | None:
        changes = {key: (value, why) for key, value, why in self._changes(route, proposed)}
        if not changes:
            return None
        why = {key: why for key, (_, why) in changes.items()}
        return {"id": route.id, **{key: value for key, (value, _) in changes.items()}, "why": why}

    def _changes(self, route: Route, proposed: Mapping[str, int]) -> Iterator[tuple[str, int, str]]:
        legs = route.invoke.legs
        needs = [self._need(route, leg) for leg in legs]
        if route.settings.timeout_ms is None:
            for leg, need in zip(legs, needs, strict=True):
                # A rare, slow operation hides in its target's p95, and would always run into that timeout.
                if need and need > HEADROOM * proposed.get(leg.target.name, math.inf):
                    yield "timeout_ms", max(filter(None, needs)), f"it is slower than the rest of {leg.target.name}"
                    break
        if len(legs) > 1 and any(needs):
            budget, total = route.invoke.budget * 1000, _budget_for(route, needs)
            if budget < total:
                parts = [f"{leg.target.name} {need or 'unknown'}" for leg, need in zip(legs, needs, strict=True)]
                yield "budget_ms", total, f"{budget:.0f} ms cannot fit its fallbacks, which need {', '.join(parts)}"

    def _need(self, route: Route, leg: Leg) -> int | None:
        for times in (self._by_leg[route.id, leg.target.name], self._by_target[leg.target.name]):
            if times.answered and (p95 := times.p95) < math.inf:
                return _timeout_for(p95)
        return None


def _timeout_for(p95: float) -> int:
    return max(math.ceil(HEADROOM * p95 / 10) * 10, SHORTEST_TIMEOUT_MS)


def _budget_for(route: Route, needs: list[int | None]) -> int:
    """Each target's need in turn. One that never answers in time costs its timeout, or for a read at most as long
    as all after it, because the next target starts when half of what is left has gone."""
    total = needs[-1] or SHORTEST_TIMEOUT_MS
    for leg, need in zip(route.invoke.legs[-2::-1], needs[-2::-1], strict=True):
        total += need or round(min(leg.timeout * 1000, total if route.effect == "read" else math.inf))
    return total
