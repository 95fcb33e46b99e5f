"""A target as it runs. It outlives a reload that leaves its settings alone, with its breakers and connections."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Any

from reach_proxy.call import Call
from reach_proxy.config.problems import under
from reach_proxy.delivery.credentials import Credentials, credentials_of
from reach_proxy.delivery.health import Balancer
from reach_proxy.delivery.limits import RetryBudget, Slots
from reach_proxy.delivery.timers import Timers
from reach_proxy.discovery import Discovery
from reach_proxy.mapping.mask import Secrets
from reach_proxy.mapping.response import Shaper
from reach_proxy.protocols import Exchange, Protocol

DEFAULT_TIMEOUT_SECONDS = 30.0

_SMOOTHING = 0.2
_MEMORY_SECONDS = 30
_serials = itertools.count()


class Target:
    def __init__(self, protocol: Protocol[Any, Any], discovery: Discovery, secrets: Secrets) -> None:
        self.serial = next(_serials)
        """Unlike `id`, never that of a target which a reload has replaced."""
        self.protocol = protocol
        self.name = name = protocol.name
        self.settings = settings = protocol.settings
        self.addresses = protocol.addresses()
        schemes = tuple(dict.fromkeys((protocol.default_scheme, *protocol.schemes)))
        self.source = discovery.source(
            name, settings, self.addresses, protocol.context.files, resolve=protocol.resolves_names, schemes=schemes
        )
        self.balancer = Balancer()
        self.timers = Timers()
        self.retry_budget = RetryBudget()
        self.slots = Slots(name, settings.max_concurrency, settings.max_queue) if settings.max_concurrency else None
        secrets |= Secrets(protocol.secrets())
        with under("auth"):
            self._credentials = credentials_of(settings.auth, protocol, secrets)
        self._credentials_by_agent = {}
        for agent, auth in settings.auth_by_agent.items():
            with under("auth_by_agent", agent):
                self._credentials_by_agent[agent] = credentials_of(auth, protocol, secrets)
        self.latency = 0.0
        self._success = 1.0
        self._observed = -math.inf

    def credentials_for(self, call: Call) -> Credentials:
        if self._credentials_by_agent and call.agent:
            return self._credentials_by_agent.get(call.agent.name, self._credentials)
        return self._credentials

    def observe(self, healthy: bool, seconds: float, now: float) -> None:
        if now - self._observed > _MEMORY_SECONDS:
            self._success = 1.0
        self._observed = now
        self._success += (healthy - self._success) * _SMOOTHING
        if healthy:
            self.latency += (seconds - self.latency) * (_SMOOTHING if self.latency else 1)

    def cost(self, now: float) -> float:
        """For `strategy: healthiest`. A target not heard from lately costs nothing, so that it is tried again."""
        if now - self._observed > _MEMORY_SECONDS:
            return 0.0
        return self.latency + 10 * (1 - self._success)

    async def close(self) -> None:
        await self.source.close()
        for credentials in (self._credentials, *self._credentials_by_agent.values()):
            await credentials.close()
        await self.protocol.close()


@dataclass(frozen=True, slots=True)
class Leg:
    """One route's way to one target."""

    target: Target
    exchange: Exchange[Any, Any]
    shaper: Shaper
    timeout: float
    retries: int
    secrets: Secrets
    """Those written in the route's own request."""
    may_skim: bool
    """Nothing but the shaper looks into a reply."""
