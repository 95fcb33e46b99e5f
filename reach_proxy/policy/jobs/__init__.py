"""Slow jobs. Starting one is a call like any other, whose outcome is the job's id; following it is a read.

So the write record holds the id before anyone waits, and a replay, a cached answer and the job tool all lead to
the same job.
"""

from __future__ import annotations

import asyncio
import hmac
import logging
import secrets
from contextlib import suppress
from copy import copy
from weakref import WeakValueDictionary

import msgspec
from cachetools import TTLCache

from reach_proxy.call import Budget, Call, Failure, Result
from reach_proxy.config.routes import Poll
from reach_proxy.delivery.jobs import Follower, StillRunning
from reach_proxy.delivery.plan import deliver, unknown_outcome
from reach_proxy.mapping.mask import Secrets, credentials_in
from reach_proxy.mapping.response import Answer
from reach_proxy.policy.agents import check_scope
from reach_proxy.policy.holds import Holds
from reach_proxy.policy.jobs.answers import no_callback, no_store, pending, status_unknown
from reach_proxy.policy.jobs.records import Job, JobRecords
from reach_proxy.policy.outcomes import pack, unpack
from reach_proxy.policy.records import fingerprint_of
from reach_proxy.routing.route import Route
from reach_proxy.routing.router import Router
from reach_proxy.state import Store, StoreError
from reach_proxy.values import decode, digest, encode, raw_bytes

MAX_REMEMBERED = 10_000
REMEMBERED_SECONDS = 86_400
_MARGIN_SECONDS = 0.05
"""Following stops this long before the budget ends, so that the job's id arrives inside it."""

_log = logging.getLogger(__name__)


class Jobs:
    def __init__(self, store: Store, holds: Holds) -> None:
        self._store = store
        self._records = JobRecords(store)
        self._holds = holds
        self._called_back: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._masked: TTLCache[str, Secrets] = TTLCache(MAX_REMEMBERED, REMEMBERED_SECONDS)
        """The masked params of recent jobs, in case a result repeats them. They never reach the store."""
        self._credentials: TTLCache[str, Secrets] = TTLCache(MAX_REMEMBERED, REMEMBERED_SECONDS)
        """Likewise their params that are named like credentials, in case an error does."""

    async def start(self, call: Call) -> Result:
        """In place of `deliver`. The result only names the job."""
        route = call.route
        assert route is not None
        if route.job is None:
            return Result(meta={"job_id": call.params["job_id"]})
        job, starting, token = self._draft(call, route), copy(call), ""
        if route.mask:
            self._masked[job.id] = route.mask.secrets_in(call.params)
        if credentials := Secrets(credentials_in(call.params)):
            self._credentials[job.id] = credentials
        if param := _poll_of(route).callback:
            token = secrets.token_urlsafe(24)
            starting.params = {**call.params, param: f"{route.job.callback_base}{job.id}/callback/{token}"}
            job.callback = _hash(token)
            try:
                await self._records.update(job)
            except StoreError as error:
                raise no_store(error, "the job was not started") from error
        try:
            started = await deliver(starting)
        except Failure as failure:
            if token:
                await self._abandon(job, failure, token)
            raise
        try:
            await self._records.update(job, target=started.target, handle=msgspec.Raw(encode(started.data)))
        except StoreError as error:
            lost = no_store(error, "the job that was started cannot be followed")
            raise (lost if call.effect == "read" else unknown_outcome(lost)) from error
        return Result(target=started.target, source=started.source, meta={"job_id": job.id})

    def _draft(self, call: Call, route: Route) -> Job:
        assert call.agent is not None
        expires_at = self._store.clock() + _poll_of(route).expires_ms / 1000
        fingerprint = fingerprint_of(call, route) if call.effect == "write" else None
        return Job(call.id, route.id, call.agent.name, call.user, expires_at, fingerprint)

    async def _abandon(self, job: Job, failure: Failure, token: str) -> None:
        """A target that may have taken the request can still call back, so then the job stays."""
        Secrets([token]).scrub_failure(failure)
        if failure.code == "outcome_unknown":
            failure.facts["job_id"] = job.id
            return
        with suppress(StoreError):
            await self._records.withdraw(job)

    async def follow(self, call: Call, started: Result, router: Router) -> Result:
        """The result of the job that `started` names, or its id if there is none in time."""
        job_id = started.meta.get("job_id")
        if job_id is None:
            return started
        assert call.route is not None
        is_tool = call.route.job is None
        budget = call.budget
        limit = Budget(budget.remaining - min(_MARGIN_SECONDS, budget.seconds / 10))
        patience = Budget(min(call.params.get("wait_ms", 0) / 1000, limit.seconds)) if is_tool else limit
        result = None
        try:
            async with limit.timeout():
                result = await self._wait(call, job_id, router, patience)
        except TimeoutError:
            pass
        except StoreError as error:
            if is_tool:
                raise no_store(error, "the job cannot be looked up") from error
        except Failure as failure:
            # Whoever has just started a job must learn its id, whatever became of the status requests.
            if is_tool or failure.code == "no_route":
                raise
            call.note("job", f"its last status request ended in {failure.code}")
        call.note("job", "it is over" if result else "it is still running")
        result = result or pending(job_id, started.target)
        result.source = started.source or "live"
        result.meta = {**result.meta, **started.meta}
        return result

    async def _wait(self, call: Call, job_id: str, router: Router, patience: Budget) -> Result | None:
        called_back = self._called_back.setdefault(job_id, asyncio.Event())
        while True:
            job, route = await self._own_job(call, job_id, router)
            trouble = None
            try:
                result = unpack(job.outcome, "live") if job.outcome else await self._ask(call, job, route)
            except Failure as failure:
                result, trouble = None, failure
            if result:
                await self._conclude_write(call, job, result)
                return result
            if patience.spent:
                if trouble:
                    raise status_unknown(trouble, job)
                return None
            pause = max(_poll_of(route).interval_ms / 1000, (trouble and trouble.retry_after) or 0)
            with suppress(TimeoutError):
                await asyncio.wait_for(called_back.wait(), min(pause, patience.remaining))
            called_back.clear()

    async def _conclude_write(self, call: Call, job: Job, result: Result) -> None:
        """The write's record says `done` from the moment that its job started."""
        if job.fingerprint is None:
            return
        with suppress(StoreError):
            if result.error and result.error.code == "outcome_unknown":
                await self._holds.doubt(job.fingerprint, job.id)
            else:
                await self._holds.release_when_answered(call, job.fingerprint, job.id)

    async def _own_job(self, call: Call, job_id: str, router: Router) -> tuple[Job, Route]:
        """Another caller's job looks the same as none."""
        assert call.agent is not None
        job, route = await self._find(job_id, router)
        if job is None or route is None or (job.agent, job.user) != (call.agent.name, call.user):
            message = "There is no such job for this caller: the id is wrong, or the job has expired."
            raise Failure("no_route", f"{message} If it was a write, check its result before starting it again.")
        check_scope(call.agent, route)
        return job, route

    async def _find(self, job_id: str, router: Router) -> tuple[Job | None, Route | None]:
        job = await self._records.get(job_id)
        route = router.by_id.get(job.route) if job else None
        return job, route if route and route.job else None

    async def _ask(self, call: Call, job: Job, route: Route) -> Result | None:
        """One status request, to the target that started the job."""
        assert route.job is not None
        if job.target is None:
            return None
        if (follower := route.job.followers.get(job.target)) is None:
            call.note("job", f"{job.target}, which has it, is no longer a target of {route.id}")
            raise Failure("unavailable", "The job's target is gone.")
        if follower.status is None:
            return None
        asking = copy(call)
        asking.route, asking.plan, asking.effect = route, follower.status, "read"
        asking.params, asking.request, asking.idempotency_key = decode(bytes(job.handle)), None, None
        asking.steps, asking.attempts = [], []
        try:
            result = await deliver(asking)
        finally:
            if call.probe or not call.attempts:
                call.attempts += asking.attempts
        if isinstance(result, StillRunning):
            return None
        result = self._final(job, result)
        try:
            await self._records.update(job, outcome=msgspec.Raw(pack(result)))
        except StoreError as error:
            _log.warning("the result of job %s could not be stored: %s", job.id, error)
        return result

    def _final(self, job: Job, result: Result) -> Result:
        masked = self._masked.get(job.id) or Secrets()
        result.data = masked.scrub_data(result.data)
        if result.error:
            (masked | self._credentials.get(job.id, Secrets())).scrub_failure(result.error)
            if job.fingerprint and result.error.leaves_doubt:
                result.error = unknown_outcome(result.error)
        return result

    async def expecting(self, job_id: str, token: str, router: Router) -> tuple[Job, Follower]:
        """The job whose callback URL this is, unless that has been used."""
        job, route = await self._find(job_id, router)
        if not (job and route and route.job and hmac.compare_digest(job.callback or "", _hash(token))) or job.outcome:
            raise no_callback()
        followers = route.job.followers
        return job, followers.get(job.target or "") or next(iter(followers.values()))

    async def finish(self, job: Job, follower: Follower, answer: Answer, hidden: Secrets) -> bool:
        """Takes a callback. False for one that only reports progress, which leaves the URL usable."""
        result = await asyncio.to_thread(follower.finishing.shape, answer, {}, hidden)
        if isinstance(result, StillRunning):
            return False
        result.target = follower.target.name
        if not await self._records.update(job, outcome=msgspec.Raw(pack(self._final(job, result)))):
            raise no_callback()
        if waiting := self._called_back.get(job.id):
            waiting.set()
        return True


def _poll_of(route: Route) -> Poll:
    assert route.settings.poll is not None
    return route.settings.poll


def _hash(token: str) -> str:
    return digest(raw_bytes(token))
