"""Counts each caller's matching calls, and when there are too many tells a webhook and blocks the caller."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from cachetools import LRUCache

from reach_proxy.background import Background
from reach_proxy.call import Call, Result
from reach_proxy.config.audit import Alert
from reach_proxy.config.settings import Settings
from reach_proxy.policy.blocks import MAX_CALLERS, Block, Blocks, caller_id
from reach_proxy.policy.webhooks import Webhooks
from reach_proxy.state import Store
from reach_proxy.telemetry.audit.trail import Trail
from reach_proxy.telemetry.record import event_record
from reach_proxy.values import matches


class Alerts:
    """In one process the window slides. Replicas also share a count, in windows that start at their first call."""

    def __init__(self, store: Store, webhooks: Webhooks, trail: Trail) -> None:
        self.blocks = Blocks(store)
        self._store = store
        self._webhooks = webhooks
        self._trail = trail
        self._times: LRUCache[str, deque[float]] = LRUCache(MAX_CALLERS)
        self._background = Background()

    async def admit(self, call: Call, settings: Settings) -> None:
        """Refuses a blocked caller. The call that sets an alert off still goes through."""
        if call.agent and any(alert.block_ms for alert in settings.alerts):
            users = [None] if call.user is None else [None, call.user]
            await self.blocks.check([caller_id(call.agent.name, user) for user in users])
        self._count(call, [alert for alert in settings.alerts if not alert.codes], settings)

    def answered(self, call: Call, result: Result, settings: Settings) -> None:
        code = result.error.code if result.error else "ok"
        if result.meta.get("sent") is not False:
            self._count(call, [alert for alert in settings.alerts if code in alert.codes], settings)

    def _count(self, call: Call, alerts: list[Alert], settings: Settings) -> None:
        """A block is in place when this returns. The store is told apart from the call, which may be cancelled."""
        for alert in alerts:
            if call.agent is None or not _concerns(alert, call.agent.name, call):
                continue
            tally = _Tally(alert, call.agent.name, call)
            is_reached = self._reaches_here(tally)
            if is_reached:
                self._background.start(self._announce(tally, self._block(tally)))
            if settings.redis:
                self._background.start(self._count_with_replicas(tally, is_reached))

    async def _count_with_replicas(self, tally: _Tally, is_announced: bool) -> None:
        count, _ = await self._store.increment(f"alert:{tally.key}", tally.seconds)
        if count % tally.alert.count == 0 and not is_announced:
            await self._announce(tally, self._block(tally))

    def _reaches_here(self, tally: _Tally) -> bool:
        times, now = self._times.setdefault(tally.key, deque()), self._store.clock()
        while times and times[0] <= now - tally.seconds:
            times.popleft()
        times.append(now)
        if len(times) < tally.alert.count:
            return False
        times.clear()
        return True

    def _block(self, tally: _Tally) -> Block | None:
        alert = tally.alert
        return self.blocks.impose(tally.agent, tally.user, alert.id, alert.block_ms / 1000) if alert.block_ms else None

    async def _announce(self, tally: _Tally, block: Block | None) -> None:
        alert = tally.alert
        times, _ = await self._store.increment(f"alerted:{tally.key}", tally.seconds)
        if times > 1 and block is None:
            return
        who = f"the agent {tally.agent}" if tally.user is None else f"a user of the agent {tally.agent}"
        blocked = f", and is blocked for {block.until - block.at:g} s" if block else ""
        message = f"alert {alert.id}: {who} made {alert.count} matching calls within {tally.seconds:g} s{blocked}"
        about = {"agent": tally.agent, "user": tally.user, "route": tally.route}
        self._trail.add_event(event_record("alert", message, about))
        if alert.webhook:
            facts = {"alert": alert.id, "count": alert.count, "window_ms": alert.window_ms, "call_id": tally.call_id}
            event = {"event": "alert", **facts, **about, "blocked_until": block and block.until, "text": message}
            self._webhooks.post(alert.webhook, event)
        if block:
            await self.blocks.publish(block)

    async def close(self) -> None:
        await self._background.finish()


class _Tally:
    """One call, as one alert counts it."""

    def __init__(self, alert: Alert, agent: str, call: Call) -> None:
        self.alert = alert
        self.agent = agent
        self.call_id = call.id
        self.route = call.route.id if call.route else None
        self.user = call.user if alert.per == "user" else None
        self.key = f"{alert.id}:{caller_id(agent, self.user)}"
        self.seconds = alert.window_ms / 1000


def _concerns(alert: Alert, agent: str, call: Call) -> bool:
    if alert.per == "user" and call.user is None:
        return False
    return _is_covered(agent, alert.agents) and _is_covered(call.route.id if call.route else None, alert.routes)


def _is_covered(name: str | None, patterns: Sequence[str]) -> bool:
    return not patterns or (name is not None and matches(name, patterns))
