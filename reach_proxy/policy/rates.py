"""How often, and how many at once."""

from __future__ import annotations

from collections import Counter

from reach_proxy.call import Call, Failure
from reach_proxy.config.fields import Rate
from reach_proxy.policy.agents import Agent
from reach_proxy.routing.route import Route
from reach_proxy.state import Store


class Rates:
    """Rates are counted in the store, so they hold across replicas. Concurrency is counted in this process."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._running: Counter[str] = Counter()

    async def admit(self, call: Call, agent: Agent, route: Route) -> None:
        if most := agent.settings.max_concurrency:
            if self._running[agent.name] >= most:
                message = f"The agent {agent.name} may run {most} calls at once. Wait for one to end."
                raise Failure("rate_limited", message, retry_after=1)
            self._running[agent.name] += 1
            call.on_close.append(lambda _: self._running.subtract([agent.name]))
        if agent.settings.rate:
            await self._count("agent", agent.name, agent.settings.rate)
        if route.settings.rate:
            await self._count("route", route.id, route.settings.rate)

    async def _count(self, kind: str, name: str, rate: Rate) -> None:
        count, seconds_left = await self._store.increment(f"rate:{kind}:{name}:{rate.seconds:g}", rate.seconds)
        if count > rate.calls:
            message = f"The {kind} {name} is limited to {rate.calls} calls in {rate.seconds:g} s."
            raise Failure("rate_limited", f"{message} Try again in {seconds_left:.1f} s.", retry_after=seconds_left)
