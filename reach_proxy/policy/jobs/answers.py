"""What callers are told about a job that has no result to give."""

from __future__ import annotations

from reach_proxy.call import Failure, Result
from reach_proxy.delivery.jobs import JOB_PATH, JOB_TOOL
from reach_proxy.policy.jobs.records import Job
from reach_proxy.state import StoreError


def pending(job_id: str, target: str | None) -> Result:
    advice = f"The job is still running. Do not start it again: call the tool {JOB_TOOL} with this job_id."
    data = {"job_id": job_id, "status": "running", "url": JOB_PATH + job_id, "message": advice}
    return Result(data, target=target, pending=True)


def status_unknown(cause: Failure, job: Job) -> Failure:
    """Never `rejected`, which would say that the job had done nothing. The target's words are left out: they may
    repeat a masked param, which another replica would not know."""
    return Failure(
        cause.code if cause.transient else "upstream_failed",
        f"The job may still be running, but its status request ended in {cause.code}. Ask again later.",
        retry_after=cause.retry_after,
        upstream_status=cause.facts.get("upstream_status"),
        job_id=job.id,
    )


def no_store(error: StoreError, consequence: str) -> Failure:
    return Failure("unavailable", f"The gateway's store cannot be used ({error}), so {consequence}. Try again later.")


def no_callback() -> Failure:
    return Failure("no_route", "This callback URL is wrong, has been used, or has expired.")
