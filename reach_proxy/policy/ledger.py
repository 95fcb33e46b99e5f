"""Puts a write on record before it is sent, so that it is never sent twice by accident."""

from __future__ import annotations

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from msgspec import Raw
from msgspec.structs import replace

from reach_proxy.call import Call, Failure, Result
from reach_proxy.config.settings import ApprovalSettings
from reach_proxy.delivery.plan import unknown_outcome
from reach_proxy.policy.approvals import Approvals, denial, patience_of
from reach_proxy.policy.outcomes import pack, unpack
from reach_proxy.policy.records import (
    KEY_SECONDS,
    KEYS,
    WRITES,
    WriteRecord,
    all_records,
    fingerprint_of,
    params_for_people,
    read_record,
)
from reach_proxy.routing.route import Route
from reach_proxy.state import Store, StoreError
from reach_proxy.values import JsonObject, digest, encode

T = TypeVar("T")
Deliver = Callable[[Call], Awaitable[Result]]

LONGEST_WRITE_SECONDS = 600
"""When a passed-through write with no budget that is still on record as running counts as unknown."""
_GRACE_SECONDS = 0.02
"""How long past the budget an answer waits for its record to reach the disk."""

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Claim:
    record: WriteRecord
    stored: bytes
    approval: WriteRecord | None
    """Put back if the call never leaves."""


class Ledger:
    def __init__(self, store: Store, approvals: Approvals) -> None:
        self._store = store
        self._approvals = approvals
        self._tasks: set[asyncio.Task[Any]] = set()
        self._releasing: dict[str, asyncio.Task[None]] = {}

    async def once(self, call: Call, route: Route, approval: ApprovalSettings | None, deliver: Deliver) -> Result:
        """`approval` is set if this call needs one."""
        draft = self._draft(call, route)
        try:
            if approval and (earlier := await self._await_approval(call, route, draft, approval)):
                return earlier
        except StoreError as error:
            raise _no_store(error) from error
        call.running = task = self._spawn(self._run(call, route, draft, approval is not None, deliver))
        if not await _ends_within(task, call.budget.remaining + _GRACE_SECONDS):
            late = call.budget.exceeded("recording the write")
            raise unknown_outcome(late) if any(attempt.sent for attempt in call.attempts) else late
        call.running = None
        return task.result()

    def _draft(self, call: Call, route: Route) -> WriteRecord:
        agent, now = call.agent.name if call.agent else "", self._store.clock()
        is_keyed = call.idempotency_key and call.effect == "write"
        key = KEYS + digest(agent, call.user, call.idempotency_key) if is_keyed else None
        hold = route.settings.hold_ms / 1000
        params = params_for_people(call, route)
        return WriteRecord(
            call.id, "sending", fingerprint_of(call, route), route.id, agent, now, now, hold, call.user, params, key
        )

    async def _earlier(self, call: Call, draft: WriteRecord) -> tuple[Result | None, bytes | None, WriteRecord | None]:
        """The outcome that this call gets in place of being sent, if any; and the record in its place."""
        if releasing := self._releasing.get(draft.fingerprint):
            await asyncio.shield(releasing)
        if draft.key and (keyed := await self._store.get(draft.key)):
            record = read_record(keyed)
            if record.fingerprint != draft.fingerprint:
                raise Failure(
                    "key_reused", "This Idempotency-Key was used for a call with other arguments. Use a new key."
                )
            if record.state == "done":
                await self.release_when_answered(call, record.fingerprint, record.id)
            return self._replay(call, record), None, None
        slot, now = WRITES + draft.fingerprint, self._store.clock()
        if (stored := await self._store.get(slot)) is None:
            return None, None, None
        record = read_record(stored)
        if record.state in ("held", "approved", "denied"):
            return None, stored, record
        if now <= record.until + record.hold:
            result = self._replay(call, record)
            if record.state == "done":
                if draft.key:
                    await self._store.compare_and_set(draft.key, None, stored, KEY_SECONDS)
                self._release_when_delivered(call, record, stored)
            return result, stored, record
        if record.state != "done":
            # The hold has passed, but nobody has settled it, so it moves aside and stays listed.
            await self._store.compare_and_set(f"{slot}:{record.id}", None, stored)
        return None, stored, None

    def _replay(self, call: Call, record: WriteRecord) -> Result:
        if record.state_at(self._store.clock()) == "sending":
            message = (
                f"The same write is still running, as call {record.id}. Wait, then repeat this call for its outcome."
            )
            raise Failure("in_progress", message, retry_after=1)
        call.note("replay", f"not sent: it gets the outcome of call {record.id}")
        call.meta["original_id"] = record.id
        if record.outcome:
            return unpack(record.outcome, "replay")
        lost = Failure("upstream_failed", f"The gateway stopped during the same write, call {record.id}.")
        return Result(error=unknown_outcome(lost), source="replay")

    async def _await_approval(
        self, call: Call, route: Route, draft: WriteRecord, settings: ApprovalSettings
    ) -> Result | None:
        patience = patience_of(call, settings)
        while True:
            earlier, stored, record = await self._earlier(call, draft)
            if earlier:
                return earlier
            if record is None or stored is None or record.version != route.version:
                await self._approvals.request(call, route, draft, stored, settings)
            elif record.state == "held":
                await self._approvals.wait(call, record, stored, patience)
            else:
                call.note(
                    "approval", f"{record.state} by {record.decided_by}{f': {record.reason}' if record.reason else ''}"
                )
                if record.state == "denied":
                    raise denial(record)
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
            result = await deliver(call)
        except Failure as failure:
            result = Result.of(failure)
        try:
            await self._settle(call, claim, result)
        except StoreError as error:
            _log.error("the outcome of call %s could not be stored, so its record stays unknown: %s", call.id, error)
        return result

    async def _claim(self, call: Call, route: Route, draft: WriteRecord, approved: bool) -> _Claim | Result:
        slot, stored, record = WRITES + draft.fingerprint, None, None
        look_first = approved or draft.key or draft.fingerprint in self._releasing
        while True:
            if look_first:
                earlier, stored, record = await self._earlier(call, draft)
                if earlier:
                    return earlier
            look_first = True
            if approved and not (record and record.state == "approved" and record.version == route.version):
                raise Failure(
                    "approval_required", "Another call used this approval. Repeat the call to ask for a new one."
                )
            if call.budget.spent:
                raise call.budget.exceeded("recording the write")
            allowed = call.budget.remaining if call.budget.seconds < math.inf else LONGEST_WRITE_SECONDS
            draft.until = self._store.clock() + allowed + _GRACE_SECONDS
            claim = _Claim(draft, encode(draft), record if approved else None)
            if not await self._store.compare_and_set(slot, stored, claim.stored):
                continue
            if draft.key is None or await self._store.compare_and_set(
                draft.key, None, claim.stored, KEY_SECONDS + allowed
            ):
                return claim
            await self._withdraw(claim)

    async def _withdraw(self, claim: _Claim) -> None:
        """A call that never left, or that the target declined, spends neither key nor approval."""
        record, approval = claim.record, claim.approval
        if record.key:
            await self._store.compare_and_set(record.key, claim.stored, None)
        restored, lasts = (encode(approval), approval.until - self._store.clock()) if approval else (None, 0)
        await self._store.compare_and_set(
            WRITES + record.fingerprint, claim.stored, restored if lasts > 0 else None, lasts
        )

    async def _settle(self, call: Call, claim: _Claim, result: Result) -> None:
        error, slot = result.error, WRITES + claim.record.fingerprint
        if error and error.code not in ("rejected", "outcome_unknown") and (call.effect != "read" or not error.sent):
            await self._withdraw(claim)
            return
        if call.effect != "write":
            await self._store.compare_and_set(slot, claim.stored, None)
            return
        is_unknown = error is not None and error.code == "outcome_unknown"
        state = "unknown" if is_unknown else "done"
        record = replace(claim.record, state=state, until=self._store.clock(), outcome=Raw(pack(result)))
        stored = encode(record)
        writes = [
            self._store.compare_and_set(slot, claim.stored, stored, None if is_unknown else max(record.hold, 0.001))
        ]
        if record.key:
            writes.append(self._store.compare_and_set(record.key, claim.stored, stored, KEY_SECONDS))
        await (asyncio.gather(*writes) if record.key else writes[0])
        if not is_unknown:
            self._release_when_delivered(call, record, stored)

    async def release_when_answered(self, call: Call, fingerprint: str, write_id: str) -> None:
        """A replay by key, or a job's result, also delivers the answer that identical calls are still held for."""
        if stored := await self._store.get(WRITES + fingerprint):
            held = read_record(stored)
            if held.id == write_id and held.state == "done":
                self._release_when_delivered(call, held, stored)

    def _release_when_delivered(self, call: Call, record: WriteRecord, stored: bytes) -> None:
        """Once the agent has the answer, an identical call is a new write."""

        async def release() -> None:
            try:
                await self._store.compare_and_set(WRITES + record.fingerprint, stored, None)
            except StoreError as error:
                _log.warning("call %s holds back identical writes until its hold passes: %s", record.id, error)
            finally:
                self._releasing.pop(record.fingerprint, None)

        def closed(delivered: bool) -> None:
            if delivered:
                self._releasing[record.fingerprint] = self._spawn(release())

        call.on_close.append(closed)

    async def unknown(self) -> list[JsonObject]:
        now = self._store.clock()
        return [
            record.summary(now) for *_, record in await all_records(self._store) if record.state_at(now) == "unknown"
        ]

    async def settle(self, call_id: str) -> JsonObject | None:
        """An operator has found out what happened: identical calls, and the key, may be sent again."""
        now = self._store.clock()
        for key, stored, record in await all_records(self._store):
            if record.id == call_id and record.state_at(now) == "unknown":
                if record.key and (copy := await self._store.get(record.key)) and read_record(copy).id == call_id:
                    await self._store.compare_and_set(record.key, copy, None)
                await self._store.compare_and_set(key, stored, None)
                return record.summary(now)
        return None

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self, grace: float) -> None:
        """Writes that are still running after `grace` seconds stay on record, and become unknown."""
        if self._tasks and (unfinished := (await asyncio.wait(self._tasks, timeout=grace))[1]):
            for task in unfinished:
                task.cancel()
            await asyncio.wait(unfinished)


async def _ends_within(task: asyncio.Task[Result], seconds: float) -> bool:
    """Unlike awaiting the task, this leaves it running when the caller is cancelled."""
    await asyncio.wait([task], timeout=seconds if seconds < math.inf else None)
    return task.done()


def _no_store(error: StoreError) -> Failure:
    message = f"The gateway cannot put this call on record ({error}), so it was not sent. Reads still work."
    return Failure("unavailable", f"{message} Try again later, or tell an operator.")
