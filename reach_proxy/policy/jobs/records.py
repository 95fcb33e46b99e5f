"""A job stands in the store under `job:ID`, where ID is that of the call that started it. This is a stored format."""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec.structs import replace

from reach_proxy.state import Store
from reach_proxy.values import encode

JOBS = "job:"


class Job(msgspec.Struct, omit_defaults=True):
    id: str
    route: str
    agent: str
    user: str | None
    expires_at: float
    fingerprint: str | None = None
    """Of the write that started it."""
    callback: str | None = None
    """A hash of the secret part of its callback URL."""
    target: str | None = None
    """None until the starting request has returned."""
    handle: msgspec.Raw = msgspec.Raw()
    outcome: msgspec.Raw = msgspec.Raw()


_read_job = msgspec.json.Decoder(Job).decode


class JobRecords:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def get(self, job_id: str) -> Job | None:
        stored = await self._store.get(JOBS + job_id) if job_id.isascii() and job_id.isalnum() else None
        return _read_job(stored) if stored else None

    async def update(self, job: Job, **changes: Any) -> bool:
        """Applies `changes` to the job as it now stands in the store. The first outcome is the one that counts."""
        while (lasts := job.expires_at - self._store.clock()) > 0:
            stored = await self._store.get(JOBS + job.id)
            current = _read_job(stored) if stored else job
            if current.outcome and "outcome" in changes:
                break
            if await self._store.compare_and_set(JOBS + job.id, stored, encode(replace(current, **changes)), lasts):
                return True
        return False

    async def withdraw(self, job: Job) -> None:
        """Unless it has changed meanwhile."""
        await self._store.compare_and_set(JOBS + job.id, encode(job), None)
