"""Holds calls for a person's decision. An approval serves once, for that agent, those params and that route."""

from __future__ import annotations

import asyncio
import math

from msgspec.structs import replace

from reach_proxy.call import Budget, Call, Failure
from reach_proxy.config.routes import ApprovalSettings
from reach_proxy.policy.records import WRITES, WriteRecord, all_records
from reach_proxy.policy.shown import params_for_people
from reach_proxy.policy.webhooks import Webhooks
from reach_proxy.routing.route import Route
from reach_proxy.state import Store
from reach_proxy.values import JsonObject, encode, fold

MAX_REQUESTS_PER_AGENT = 1000
"""Within one `expires_ms`."""
MAX_SHOWN_BYTES = 1024 * 1024
_POLL_SECONDS = 0.1
_LONGEST_DEFAULT_WAIT_SECONDS = 15


def approval_for(call: Call, route: Route, general: ApprovalSettings) -> ApprovalSettings | None:
    """How the call is to be held, or None if it needs no approval."""
    if not _needs_approval(call, route):
        return None
    own = route.settings.approval
    return general.model_copy(update=own.model_dump(exclude_unset=True)) if own else general


def _needs_approval(call: Call, route: Route) -> bool:
    if isinstance(route.approval, bool):
        return route.approval
    # Without a schema, `Amount` would pass a condition on `amount` and then reach a target that ignores case.
    judged = {fold(name) for name in route.approval.names}
    is_respelled = any(fold(name) in judged for name in call.params.keys() - route.approval.names)
    return is_respelled or route.approval(call.params) is not False


class Approvals:
    def __init__(self, store: Store, webhooks: Webhooks) -> None:
        self._store = store
        self._webhooks = webhooks

    async def pending(self) -> list[JsonObject]:
        now = self._store.clock()
        held = (record for *_, record in await all_records(self._store) if record.state == "held")
        return [record.summary(now) | {"expires_at": record.until} for record in held]

    async def decide(self, approval_id: str, approve: bool, by: str, reason: str | None = None) -> JsonObject | None:
        """None if no such call is waiting."""
        now = self._store.clock()
        for key, stored, record in await all_records(self._store):
            if record.id == approval_id and record.state == "held":
                lasts = record.until - record.at
                state = "approved" if approve else "denied"
                decided = replace(record, state=state, decided_by=by, reason=reason, until=now + lasts)
                if await self._store.compare_and_set(key, stored, encode(decided), lasts):
                    return decided.summary(now)
        return None

    async def request(
        self, call: Call, route: Route, draft: WriteRecord, stored: bytes | None, settings: ApprovalSettings
    ) -> None:
        """Puts a held record in place of `stored`, unless another call got there first."""
        lasts = settings.expires_ms / 1000
        count, seconds_left = await self._store.increment(f"held:{draft.agent}", lasts)
        if count > MAX_REQUESTS_PER_AGENT:
            raise Failure("rate_limited", "Too many of this agent's calls wait for approval.", retry_after=seconds_left)
        params = params_for_people(call, route, MAX_SHOWN_BYTES)
        held = replace(draft, state="held", until=draft.at + lasts, version=route.version, params=params, key=None)
        if (
            await self._store.compare_and_set(WRITES + held.fingerprint, stored, encode(held), lasts)
            and settings.webhook
        ):
            self._webhooks.post(settings.webhook, {"event": "approval_required", **held.summary(held.at)})

    async def wait(self, call: Call, held: WriteRecord, stored: bytes, patience: Budget) -> None:
        """Returns when the record has changed."""
        call.note("approval", f"held as {held.id}")
        while not patience.spent:
            await asyncio.sleep(min(_POLL_SECONDS, patience.remaining))
            if await self._store.get(WRITES + held.fingerprint) != stored:
                return
        message = f"A person must approve this call (approval {held.id}). Nothing was sent. Tell the user, and"
        raise Failure(
            "approval_required", f"{message} repeat exactly the same call once it is approved.", approval_id=held.id
        )


def patience_of(call: Call, settings: ApprovalSettings) -> Budget:
    """Whatever time the wait is taken from, half of that is left for the call itself."""
    if settings.wait_ms is None:
        return Budget(min(call.budget.remaining / 2, _LONGEST_DEFAULT_WAIT_SECONDS))
    return Budget(min(settings.wait_ms, (call.timeout_ms or math.inf) / 2) / 1000)


def take_decision(call: Call, record: WriteRecord) -> None:
    """Raises if the call was denied."""
    reason = f": {record.reason}" if record.reason else ""
    call.note("approval", f"{record.state} by {record.decided_by}{reason}")
    if record.state == "denied":
        raise Failure("forbidden", f"A person denied this call{reason}. Do not repeat it.", approval_id=record.id)
