"""What an earlier write means for an identical call: the outcome that it gets instead, and when that stops."""

from __future__ import annotations

import asyncio
import logging
from typing import NamedTuple

from msgspec.structs import replace

from reach_proxy.call import Call, Failure, Result
from reach_proxy.delivery.plan import unknown_outcome
from reach_proxy.policy.outcomes import unpack
from reach_proxy.policy.records import KEY_SECONDS, WRITES, WriteRecord, all_records, read_record
from reach_proxy.state import Store, StoreError
from reach_proxy.values import JsonObject, encode

AWAITED_SECONDS = 30
"""How long a delivered outcome is still replayed when other, identical calls were told to come back for it."""

_AWAITED = "awaited:"

_log = logging.getLogger(__name__)


class Earlier(NamedTuple):
    outcome: Result | None = None
    """What the call gets in place of being sent."""
    stored: bytes | None = None
    """What stands in the call's place in the store."""
    approval: WriteRecord | None = None
    """That record, if it is a request for approval or a decision."""


class Holds:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.releasing: dict[str, asyncio.Task[None]] = {}

    async def earlier(self, call: Call, draft: WriteRecord) -> Earlier:
        """Raises `in_progress` or `key_reused`."""
        if releasing := self.releasing.get(draft.fingerprint):
            await asyncio.shield(releasing)
        if draft.key and (keyed := await self._store.get(draft.key)):
            return Earlier(await self._by_key(call, draft, read_record(keyed)))
        slot, now = WRITES + draft.fingerprint, self._store.clock()
        if (stored := await self._store.get(slot)) is None:
            return Earlier()
        record = read_record(stored)
        if record.state in ("held", "approved", "denied"):
            return Earlier(None, stored, record)
        if now > record.until + record.hold:
            if record.state != "done":
                # The hold has passed, but nobody has settled it, so it moves aside and stays listed.
                await self._store.compare_and_set(f"{slot}:{record.id}", None, stored)
            return Earlier(None, stored)
        if record.state_at(now) == "sending" and (draft.key is None or draft.key != record.key):
            await self._store.compare_and_set(_AWAITED + record.id, None, b"1", record.until - now + AWAITED_SECONDS)
        outcome = self._replay(call, record)
        if record.state == "done":
            if draft.key:
                await self._store.compare_and_set(draft.key, None, stored, KEY_SECONDS)
            self.release_when_delivered(call, record, stored)
        return Earlier(outcome)

    async def _by_key(self, call: Call, draft: WriteRecord, record: WriteRecord) -> Result:
        if record.fingerprint != draft.fingerprint:
            raise Failure("key_reused", "This Idempotency-Key was used for a call with other arguments. Use a new key.")
        if record.state == "done":
            await self.release_when_answered(call, record.fingerprint, record.id)
        return self._replay(call, record)

    def _replay(self, call: Call, record: WriteRecord) -> Result:
        if record.state_at(self._store.clock()) == "sending":
            message = f"The same write is still running, as call {record.id}."
            raise Failure("in_progress", f"{message} Repeat this call in a second for its outcome.", retry_after=1)
        call.note("replay", f"not sent: it gets the outcome of call {record.id}")
        call.meta["original_id"] = record.id
        if record.outcome:
            return unpack(record.outcome, "replay")
        lost = Failure("upstream_failed", f"The gateway stopped during the same write, call {record.id}.")
        return Result(error=unknown_outcome(lost), source="replay")

    async def release_when_answered(self, call: Call, fingerprint: str, write_id: str) -> None:
        """A replay by key, or a job's result, also delivers the answer that identical calls are still held for."""
        if stored := await self._store.get(WRITES + fingerprint):
            held = read_record(stored)
            if held.id == write_id and held.state == "done":
                self.release_when_delivered(call, held, stored)

    async def doubt(self, fingerprint: str, write_id: str) -> None:
        """For a write that only started a job, whose own outcome has turned out to be unknown."""
        if stored := await self._store.get(WRITES + fingerprint):
            held = read_record(stored)
            if held.id == write_id and held.state == "done":
                doubted = replace(held, state="unknown", until=self._store.clock())
                await self._store.compare_and_set(WRITES + fingerprint, stored, encode(doubted))

    def release_when_delivered(self, call: Call, record: WriteRecord, stored: bytes) -> None:
        """Once the agent has the answer, an identical call is a new write."""

        def closed(delivered: bool) -> None:
            if delivered and not record.delivered:
                self.releasing[record.fingerprint] = asyncio.create_task(self._release(call, record, stored))

        call.on_close.append(closed)

    async def _release(self, call: Call, record: WriteRecord, stored: bytes) -> None:
        try:
            is_awaited = call.id == record.id and await self._store.get(_AWAITED + record.id)
            kept = encode(replace(record, delivered=True)) if is_awaited else None
            await self._store.compare_and_set(WRITES + record.fingerprint, stored, kept, AWAITED_SECONDS)
        except StoreError as error:
            _log.warning("call %s holds back identical writes until its hold passes: %s", record.id, error)
        finally:
            if self.releasing.get(record.fingerprint) is asyncio.current_task():
                del self.releasing[record.fingerprint]

    async def unknown(self) -> list[JsonObject]:
        now, records = self._store.clock(), await all_records(self._store)
        return [record.summary(now) for *_, record in records if record.state_at(now) == "unknown"]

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

    async def close(self) -> None:
        if self.releasing:
            await asyncio.wait(self.releasing.values(), timeout=2)
