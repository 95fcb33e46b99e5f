"""A breaker for each endpoint, and the choice among endpoints."""

from __future__ import annotations

import random
from collections.abc import Collection

from reach_proxy.discovery import Endpoint

FAILURES_TO_OPEN = 5
FAILURES_TO_REFUSE = 15
FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 5.0

_SMOOTHING = 0.2
_LATENCY_FLOOR = 0.005
"""Added to every latency, so that noise among fast endpoints does not outweigh their declared weights."""


class Health:
    """Closed until `FAILURES_TO_OPEN` in a row; then open, with one probe at a time after each pause."""

    __slots__ = ("endpoint", "failures", "hung", "in_flight", "latency", "pause", "probe_at", "probing")

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.in_flight = 0
        self.latency = 0.0
        self.failures = 0
        self.hung: set[str] = set()
        """The routes on which it has hung since its last success."""
        self.pause = FIRST_PAUSE_SECONDS
        self.probe_at = 0.0
        self.probing = False

    @property
    def is_open(self) -> bool:
        return self.failures >= FAILURES_TO_OPEN

    @property
    def state(self) -> str:
        return "closed" if not self.is_open else "half_open" if self.probing else "open"

    def admits(self, now: float) -> bool:
        return self.failures < FAILURES_TO_OPEN or (now >= self.probe_at and not self.probing)

    def begin(self) -> bool:
        """Says whether this attempt is the probe."""
        self.in_flight += 1
        is_probe = self.failures >= FAILURES_TO_OPEN and not self.probing
        self.probing |= is_probe
        return is_probe

    def end(self, is_probe: bool, healthy: bool | None, seconds: float, now: float, hung_on: str | None) -> None:
        """`healthy` is None for an attempt that showed nothing about the endpoint."""
        self.in_flight -= 1
        if is_probe:
            self.probing = False
        if healthy:
            self.failures, self.pause = 0, FIRST_PAUSE_SECONDS
            self.hung.clear()
            self.latency += (seconds - self.latency) * (_SMOOTHING if self.latency else 1)
        elif healthy is not None:
            self.failures += 1
            self.hung.update(filter(None, [hung_on]))
            if is_probe:
                self.pause = min(2 * self.pause, LONGEST_PAUSE_SECONDS)
            if is_probe or self.failures == FAILURES_TO_OPEN:
                self.probe_at = now + self.pause

    @property
    def share(self) -> float:
        cost = (self.latency + _LATENCY_FLOOR) * (1 + self.in_flight) * (1 + min(self.failures, FAILURES_TO_OPEN))
        return max(self.endpoint.weight, 0.001) / cost


class Balancer:
    def __init__(self) -> None:
        self.endpoints: tuple[Endpoint, ...] = ()
        self.healths: list[Health] = []

    def update(self, endpoints: tuple[Endpoint, ...]) -> None:
        """Endpoints that stay keep their breakers."""
        before = {health.endpoint.key: health for health in self.healths}
        self.endpoints, self.healths = endpoints, []
        for endpoint in {endpoint.key: endpoint for endpoint in endpoints}.values():
            health = before.get(endpoint.key) or Health(endpoint)
            health.endpoint = endpoint
            self.healths.append(health)

    def pick(self, now: float, tried: Collection[Health] = ()) -> Health | None:
        """Among the best priority that has a usable endpoint, a draw that favours the fast and the idle."""
        usable = [health for health in self.healths if health.admits(now) and health not in tried]
        if len(usable) < 2:
            return usable[0] if usable else None
        priority = min(health.endpoint.priority for health in usable)
        usable = [health for health in usable if health.endpoint.priority == priority]
        return random.choices(usable, [health.share for health in usable])[0]

    def last_resort(self, route: str | None, tried: Collection[Health] = ()) -> Health | None:
        """For a call with nowhere else to go, so that one broken operation does not shut all of a target's routes.

        An endpoint is still refused on a `route` that it hangs on, and on any after many failures; with None, never.
        """
        left = [health for health in self.healths if health not in tried]
        if route is not None:
            left = [health for health in left if health.failures < FAILURES_TO_REFUSE and route not in health.hung]
        return min(left, key=lambda health: health.failures + health.in_flight, default=None)

    @property
    def is_suspect(self) -> bool:
        return bool(self.healths) and all(health.is_open for health in self.healths)
