"""Puts a write on record before it is sent, so that it is never sent twice by accident."""

from __future__ import annotations

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from msgspec import Raw
from msgspec.structs import replace

from reach_proxy.background import Background
from reach_proxy.call import Budget, Call, Failure, Result
from reach_proxy.config.routes import ApprovalSettings
from reach_proxy.delivery.plan import unknown_outcome
from reach_proxy.policy.approvals import Approvals, patience_of, take_decision
from reach_proxy.policy.holds import Earlier, Holds
from reach_proxy.policy.outcomes import pack
from reach_proxy.policy.records import KEY_SECONDS, WRITES, WriteRecord, draft_of
from reach_proxy.routing.route import Route
from reach_proxy.state import Store, StoreError
from reach_proxy.values import encode

Deliver = Callable[[Call, Route], Awaitable[Result]]

LONGEST_WRITE_SECONDS = 600
"""The budget of a passed-through write that has none. It outlives its caller, so something else has to end it."""
_GRACE_SECONDS = 0.02
"""How long past the budget an answer waits for its record to reach the disk."""
_MOST_MENDING, _MENDING_TRIES, _MENDING_PAUSE_SECONDS = 200, 1200, 0.5

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Claim:
    record: WriteRecord
    stored: bytes
    approval: WriteRecord | None
    """Put back if the call never leaves."""


class Ledger:
    def __init__(self, store: Store, holds: Holds, approvals: Approvals) -> None:
        self._store = store
        self._holds = holds
        self._approvals = approvals
        self._running = Background()
        self._mending = Background()

    async def once(self, call: Call, route: Route, approval: ApprovalSettings | None, deliver: Deliver) -> Result:
        """`approval` is set if this call needs one."""
        draft = draft_of(call, route, self._store.clock())
        try:
            if approval and (outcome := await self._await_approval(call, route, draft, approval)):
                return outcome
        except StoreError as error:
            raise _no_store(error) from error
        if call.budget.seconds == math.inf:
            call.budget = Budget(LONGEST_WRITE_SECONDS)
        call.running = task = self._running.start(self._run(call, route, draft, approval is not None, deliver))
        # Unlike awaiting the task, this leaves it running when the caller is cancelled.
        await asyncio.wait([task], timeout=call.budget.remaining + _GRACE_SECONDS)
        if not task.done():
            late = call.budget.exceeded("recording the write")
            raise unknown_outcome(late) if any(attempt.sent for attempt in call.attempts) else late
        call.running = None
        return task.result()

    async def _await_approval(
        self, call: Call, route: Route, draft: WriteRecord, settings: ApprovalSettings
    ) -> Result | None:
        """None once the call is approved."""
        patience = patience_of(call, settings)
        while True:
            outcome, stored, record = await self._holds.earlier(call, draft)
            if outcome:
                return outcome
            if record is None or stored is None or record.version != route.version:
                await self._approvals.request(call, route, draft, stored, settings)
            elif record.state == "held":
                await self._approvals.wait(call, record, stored, patience)
                if settings.wait_ms is not None:
                    call.start_budget(afresh=True)
            else:
                take_decision(call, record)
                return None

    async def _run(self, call: Call, route: Route, draft: WriteRecord, approved: bool, deliver: Deliver) -> Result:
        try:
            claim = await self._claim(call, route, draft, approved)
        except StoreError as error:
            return Result.of(_no_store(error))
        except Failure as failure:
            return Result.of(failure)
        if isinstance(claim, Result):
            return claim
        call.note("record", "on record before it is sent")
        try:
            result = await deliver(call, route)
        except Failure as failure:
            result = Result.of(failure)
        try:
            await self._conclude(call, claim, result)
        except StoreError as error:
            _log.error("the outcome of call %s could not be stored, and is unknown until it can: %s", call.id, error)
            self._when_store_is_back(lambda: self._conclude(call, claim, result))
        return result

    async def _claim(self, call: Call, route: Route, draft: WriteRecord, approved: bool) -> _Claim | Result:
        """Most writes are new, so it claims first and looks at the store only if that fails."""
        must_look = approved or draft.fingerprint in self._holds.releasing
        while True:
            outcome, stored, approval = await self._holds.earlier(call, draft) if must_look or draft.key else Earlier()
            if outcome:
                return outcome
            if approved and not (approval and approval.state == "approved" and approval.version == route.version):
                raise Failure("approval_required", "Another call used this approval. Repeat the call for a new one.")
            if call.budget.spent:
                raise call.budget.exceeded("recording the write")
            allowed, must_look = call.budget.remaining + _GRACE_SECONDS, True
            draft.until = self._store.clock() + allowed
            claim = _Claim(draft, encode(draft), approval if approved else None)
            if await self._put(claim, stored, KEY_SECONDS + allowed):
                return claim

    async def _put(self, claim: _Claim, in_place_of: bytes | None, key_seconds: float) -> bool:
        swap, record = self._store.compare_and_set, claim.record
        try:
            if not await swap(WRITES + record.fingerprint, in_place_of, claim.stored):
                return False
            if record.key is None or await swap(record.key, None, claim.stored, key_seconds):
                return True
            await self._withdraw(claim)
        except StoreError:
            # A command that timed out may still land, and would then hold back a write that was never sent.
            self._when_store_is_back(lambda: self._withdraw(claim))
            raise
        return False

    def _when_store_is_back(self, mend: Callable[[], Awaitable[None]]) -> None:
        async def keep_trying() -> None:
            for _ in range(_MENDING_TRIES):
                await asyncio.sleep(_MENDING_PAUSE_SECONDS)
                with suppress(StoreError):
                    return await mend()
            return None

        if len(self._mending) < _MOST_MENDING:
            self._mending.start(keep_trying())

    async def _withdraw(self, claim: _Claim) -> None:
        """A call that never left, or that the target declined, spends neither key nor approval."""
        swap, record, approval = self._store.compare_and_set, claim.record, claim.approval
        if record.key:
            await swap(record.key, claim.stored, None)
        lasts = approval.until - self._store.clock() if approval else 0
        await swap(WRITES + record.fingerprint, claim.stored, encode(approval) if lasts > 0 else None, lasts)

    async def _conclude(self, call: Call, claim: _Claim, result: Result) -> None:
        swap, error, slot = self._store.compare_and_set, result.error, WRITES + claim.record.fingerprint
        is_unknown = error is not None and error.code == "outcome_unknown"
        if error and not is_unknown and error.code != "rejected" and (call.effect != "read" or not error.sent):
            return await self._withdraw(claim)
        if call.effect != "write":
            await swap(slot, claim.stored, None)
            return None
        outcome, now = Raw(pack(result)), self._store.clock()
        record = replace(claim.record, state="unknown" if is_unknown else "done", until=now, outcome=outcome)
        stored = encode(record)
        concluded = swap(slot, claim.stored, stored, None if is_unknown else max(record.hold, 0.001))
        if record.key:
            await asyncio.gather(concluded, swap(record.key, claim.stored, stored, KEY_SECONDS))
        else:
            await concluded
        if not is_unknown:
            self._holds.release_when_delivered(call, record, stored)
        return None

    async def close(self, grace: float) -> None:
        """Writes that are still running after `grace` seconds stay on record, and become unknown."""
        await self._running.finish(grace)
        await self._mending.finish(grace=0)


def _no_store(error: StoreError) -> Failure:
    message = f"The gateway cannot put this call on record ({error}), so it was not sent. Reads still work."
    return Failure("unavailable", f"{message} Try again later, or tell an operator.")
