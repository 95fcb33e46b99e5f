"""The one path that every call takes, whatever its face and whatever its protocol."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING

from reach_proxy.background import Background
from reach_proxy.call import Call, Failure, Result
from reach_proxy.compile import Table
from reach_proxy.compile.retirement import retire
from reach_proxy.delivery.attempt import rehearse
from reach_proxy.delivery.plan import deliver
from reach_proxy.policy.agents import Agent, check_allow, check_scope
from reach_proxy.policy.approvals import Approvals, approval_for
from reach_proxy.policy.cache import Cache
from reach_proxy.policy.holds import Holds
from reach_proxy.policy.ledger import Ledger
from reach_proxy.policy.rates import Rates
from reach_proxy.policy.webhooks import Webhooks
from reach_proxy.routing.asking import add_reply, propose, text_in
from reach_proxy.routing.cleaning import clean_params
from reach_proxy.routing.route import Route
from reach_proxy.state import Store, open_store
from reach_proxy.telemetry.alerts import Alerts
from reach_proxy.telemetry.audit.trail import Trail
from reach_proxy.telemetry.recorder import Recorder
from reach_proxy.values import TooDeep

if TYPE_CHECKING:
    from reach_proxy.policy.jobs import Jobs

Respond = Callable[[Call, Result], Awaitable[None]]
"""Gives a result to the caller, and returns when all of it has gone. It raises if the caller did not get it."""

_log = logging.getLogger(__name__)


class Pipeline:
    """Holds the current table, and all that outlives a reload. `_stages` is the path; `handle` goes round it."""

    def __init__(self, table: Table, store: Store | None = None) -> None:
        self.table = table
        self.store = store or open_store(table.settings)
        self.recorder = Recorder()
        self.trail = Trail(lambda: self.table.settings)
        self.recorder.sinks.append(self.trail)
        self.webhooks = Webhooks()
        self.alerts = Alerts(self.store, self.webhooks, self.trail)
        self.approvals = Approvals(self.store, self.webhooks)
        self.holds = Holds(self.store)
        self.ledger = Ledger(self.store, self.holds, self.approvals)
        self.cache = Cache(table.settings.limits.cache_bytes)
        self._rates = Rates(self.store)
        self._retiring = Background()
        self.extend: Callable[[Table], Table] = lambda table: table
        """Adds to each new table the routes that nodes and services have registered."""

    @cached_property
    def jobs(self) -> Jobs:
        from reach_proxy.policy.jobs import Jobs

        return Jobs(self.store, self.holds)

    async def _stages(self, call: Call, table: Table) -> Result:
        settings = table.settings

        agent = await table.agents.identify(call, self.store)
        route = await table.router.choose(call) or await self._understand(call, table)
        check_scope(agent, route)
        call.start_budget()

        await clean_params(call, route, settings.limits.request_bytes)
        await table.router.check_claims(call, route)
        check_allow(call, route)
        if call.text is not None and call.effect != "read":
            raise propose(call, route)
        if call.is_rehearsal:
            return rehearse(call)

        await self._rates.admit(call, agent, route)
        if settings.alerts:
            await self.alerts.admit(call, settings)

        approval = approval_for(call, route, settings.approval) if route.approval else None
        if approval or call.effect == "write":
            result = await self.ledger.once(call, route, approval, self._fetch)
        else:
            result = await self._fetch(call, route)
        return await self.jobs.follow(call, result, table.router) if route.settings.poll else result

    def _fetch(self, call: Call, route: Route) -> Awaitable[Result]:
        send = self.jobs.start if route.settings.poll else deliver
        return self.cache.through(call, route, send) if route.settings.cache else send(call)

    async def _understand(self, call: Call, table: Table) -> Route:
        await text_in(call, table.settings.limits.request_bytes)
        began = time.perf_counter()
        language = await table.language(self.store)
        call.excused = time.perf_counter() - began
        await language.understand(call)
        route = await table.router.choose(call)
        assert route is not None
        return route

    async def handle(self, call: Call, respond: Respond | None = None) -> Result:
        """Answers a call and records it whatever happens. Its slots and its record close when `respond` returns."""
        self.recorder.opened(call)
        result, delivered = None, False
        try:
            result = await self._answer(call)
            if respond:
                await respond(call, result)
            delivered = not result.pending
            if respond:
                # Other answers that are ready go out before this one is recorded.
                await asyncio.sleep(0)
        except Failure as broken_stream:
            assert result is not None
            result.error = broken_stream
            raise
        finally:
            self._finish(call, result, delivered)
        return result

    async def _answer(self, call: Call) -> Result:
        try:
            result = await self._stages(call, self.table)
        except Failure as failure:
            result = Result.of(failure)
        except RecursionError:
            result = Result.of(Failure("too_large", f"The call cannot be handled: {TooDeep()}."))
        except Exception:
            _log.exception("call %s failed inside the gateway", call.id)
            result = Result.of(Failure("internal", f"The gateway failed. Tell an operator about call {call.id}."))
        if route := call.route:
            if result.error and route.mask:
                route.mask.hide_in(result.error, call.params)
            if route.reply and result.source and not (result.error or result.pending):
                add_reply(call, route, result)
        if self.table.settings.alerts:
            self.alerts.answered(call, result, self.table.settings)
        result.describe(call)
        return result

    def _finish(self, call: Call, result: Result | None, delivered: bool) -> None:
        if write := call.running:
            # The caller has gone or has been told that time ran out. The record waits for what really happened.
            call.running = None
            call.note("respond", "the outcome did not reach the caller")
            write.add_done_callback(lambda _: self._finish(call, _result_of(write), delivered=False))
            return
        if result and result.reply:
            result.reply.close()
        for closed in call.on_close:
            closed(delivered)
        self.recorder.closed(call, result or Result.of(Failure("caller_left", "The caller left before the answer.")))
        call.release()

    async def identify(self, call: Call) -> Agent:
        """For requests that are not calls, such as listing tools. A refusal goes on the record."""
        try:
            return await self.table.agents.identify(call, self.store)
        except Failure as failure:
            self.recorder.closed(call, Result.of(failure))
            raise

    async def routes_for(self, call: Call, query: str | None = None, limit: int | None = None) -> list[Route]:
        """The routes in an identified caller's scopes: all in order, or the best for `query`."""
        table, agent = self.table, call.agent
        if query is not None:
            return await (await table.language(self.store)).rank(call, query, limit or 8)
        return [route for route in table.routes if agent and agent.may_call(route.id)][:limit]

    def replace_table(self, table: Table) -> None:
        """Calls keep the table that they started with, and what only that table used closes after them."""
        old, self.table = self.table, self.extend(table)
        self._retiring.start(retire(old, self.table, set(self.recorder.live), self.recorder.live))

    async def close(self, grace: float = 5) -> None:
        await self.ledger.close(grace)
        await self._retiring.finish(grace=0)
        await self.table.close()
        await self.holds.close()
        await self.alerts.close()
        await self.recorder.close()
        await self.webhooks.close()
        await self.store.close()


def _result_of(write: asyncio.Task[Result]) -> Result:
    if write.cancelled() or write.exception():
        return Result.of(Failure("outcome_unknown", "The gateway stopped during the write."))
    return write.result()
