"""How the replies of a route with `poll` are read: the first for the job's handle, the last for its result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from reach_proxy.call import OWN_PATHS, Failure, Result
from reach_proxy.config.routes import Response
from reach_proxy.delivery.plan import Plan
from reach_proxy.delivery.target import Target
from reach_proxy.mapping.expression import Expression
from reach_proxy.mapping.mask import Mask, Secrets
from reach_proxy.mapping.response import Answer, Shaper
from reach_proxy.mapping.template import ABSENT, look_up
from reach_proxy.values import JsonObject

JOB_TOOL = "reach_job"
JOB_PATH = f"{OWN_PATHS}jobs/"


class StillRunning(Result):
    """A reply that says that the job is not over."""


class Starting(Shaper):
    """Its `data` is the job's handle: the values that the status request needs, and nothing else."""

    def __init__(
        self, settings: Response, target: Target, mask: Mask | None, names: frozenset[str], required: frozenset[str]
    ) -> None:
        super().__init__(settings.model_copy(update={"ok": None}), target.name, target.settings.timezone, mask)
        self._names = names
        self._required = required

    def shape(self, answer: Answer, params: JsonObject, secrets: Secrets) -> Result:
        if verdict := self._judge(answer):
            raise self._failure(verdict, answer, params, secrets)
        fields = {**params, **_fields_of(answer)}
        handle = {name: value for name in self._names if (value := look_up(fields, name)) not in (ABSENT, None, "")}
        if missing := self._required - handle.keys():
            answer.complaint = f"its reply has no {min(missing)}, so the job cannot be followed"
            raise self._failure("upstream_failed", answer, params, secrets)
        return Result(secrets.scrub_data(self._mask.apply(handle) if self._mask else handle))


def _fields_of(answer: Answer) -> JsonObject:
    headers = {spelling: item for name, item in answer.headers.items() for spelling in (str(name), name.lower())}
    location = urlsplit(str(headers.get("location", ""))).path.rstrip("/").rpartition("/")[2]
    fields = answer.value if isinstance(answer.value, dict) else {"value": answer.value}
    return {**fields, "_headers": headers, "_location": unquote(location)}


class Finishing(Shaper):
    """A job's own failure is returned. What is raised only says that its state could not be learned."""

    def __init__(self, settings: Response, target: Target, mask: Mask | None, until: Expression | None) -> None:
        super().__init__(settings, target.name, target.settings.timezone, mask)
        self._until = until

    def shape(self, answer: Answer, params: JsonObject, secrets: Secrets) -> Result:
        if answer.verdict:
            raise self._failure(answer.verdict, answer, params, secrets)
        if self._until and not self._until.holds(answer.seen_by(self._until, answer.value)):
            return StillRunning()
        try:
            return super().shape(answer, params, secrets)
        except Failure as failure:
            failure.sent = True
            return Result(error=failure)


@dataclass(frozen=True, slots=True)
class Follower:
    """How the jobs that one target has started are followed."""

    target: Target
    finishing: Finishing
    status: Plan | None
    """None when the target only calls back."""


@dataclass(frozen=True, slots=True)
class JobPlan:
    followers: Mapping[str, Follower]
    """By target, in the route's order."""
    callback_base: str | None
