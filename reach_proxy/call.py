"""The vocabulary that faces, stages and protocols share."""

from __future__ import annotations

import asyncio
import math
import random
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias

from multidict import CIMultiDict

from reach_proxy.values import Json, JsonObject

if TYPE_CHECKING:
    from reach_proxy.delivery.plan import Plan
    from reach_proxy.discovery import Endpoint
    from reach_proxy.mapping.inbound import Carried
    from reach_proxy.policy.agents import Agent
    from reach_proxy.routing.route import Route

Effect: TypeAlias = Literal["read", "write", "once"]
"""`once` is a passed-through request that is neither: it is sent at most once and otherwise left alone."""

OWN_PATHS = "/_reach/"
"""How the gateway's own paths start, so that they never shadow a proxied API."""
READ_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})

STATUS_OF = {
    "bad_request": 400,
    "unauthenticated": 401,
    "forbidden": 403,
    "no_route": 404,
    "in_progress": 409,
    "too_large": 413,
    "key_reused": 422,
    "invalid_params": 422,
    "rejected": 424,
    "approval_required": 428,
    "confirm_required": 428,
    "rate_limited": 429,
    "caller_left": 499,
    "internal": 500,
    "upstream_failed": 502,
    "unavailable": 503,
    "timeout": 504,
    "outcome_unknown": 504,
}
_TRANSIENT = frozenset({"upstream_failed", "unavailable", "timeout", "rate_limited"})
_RETRYABLE = _TRANSIENT | {"in_progress", "approval_required"}


class Failure(Exception):
    """Why a call did not succeed. The message is for a model: what was wrong and what to do next.

    `facts` join the envelope's `error`: `fields`, `question`, `approval_id`, `upstream_status`, `detail`.
    """

    def __init__(self, code: str, message: str, *, retry_after: float | None = None, **facts: Json) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.retry_after = retry_after
        self.facts = {name: value for name, value in facts.items() if value is not None}
        self.sent = False
        """Whether the request can have reached the target. Delivery copies it from the attempt."""
        self.target: str | None = None
        self.reply: Reply | None = None
        """The target's own answer to a passed-through request, which the agent gets in place of an envelope."""

    @property
    def status(self) -> int:
        return STATUS_OF[self.code]

    @property
    def retryable(self) -> bool:
        return self.code in _RETRYABLE

    @property
    def transient(self) -> bool:
        """The fault lies with the target or the way to it, so another try or another target may do better."""
        return self.code in _TRANSIENT

    @property
    def leaves_doubt(self) -> bool:
        """The target may have acted. A rejection or an `unavailable` that it sent itself says that it did not."""
        return self.sent and self.code not in ("rejected", "unavailable")

    def drop_frames(self) -> None:
        """They hold the bodies that were being read, in a cycle that only the garbage collector would end."""
        self.__traceback__ = self.__cause__ = self.__context__ = None

    def as_json(self) -> JsonObject:
        return {"code": self.code, "message": self.message, "retryable": self.retryable, **self.facts}

    @classmethod
    def from_json(cls, error: JsonObject) -> Failure:
        return cls(**{name: value for name, value in error.items() if name != "retryable"})

    @classmethod
    def invalid(cls, fields: list[JsonObject], **facts: Json) -> Failure:
        """Each of `fields` has `field` and `problem`, and may have `got` and `allowed`."""
        problems = "; ".join(f"{fault['field'] or 'the params'} {fault['problem']}" for fault in fields[:20])
        return cls("invalid_params", f"{problems}. Correct that and call again.", fields=fields, **facts)

    @classmethod
    def invalid_field(cls, name: str, problem: str) -> Failure:
        return cls.invalid([{"field": name, "problem": problem}])

    @classmethod
    def too_large(cls, what: str, limit: int) -> Failure:
        return cls("too_large", f"{what} is over the limit of {limit} bytes. Send or ask for less.")

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    def __reduce__(self) -> tuple[object, ...]:
        """An exception is otherwise copied and pickled by its `args`, which lack the code."""
        return type(self), (self.code, self.message), vars(self)


class Budget:
    """The time that a call has, on the event loop's clock. `seconds` may be infinite."""

    __slots__ = ("clock", "deadline", "seconds")

    def __init__(self, seconds: float, already_spent: float = 0) -> None:
        self.clock = asyncio.get_running_loop().time
        self.seconds = seconds
        self.deadline = self.clock() + seconds - already_spent

    @property
    def remaining(self) -> float:
        return self.deadline - self.clock()

    @property
    def spent(self) -> bool:
        """Timers are exact to a millisecond, and nothing useful starts in less than two."""
        return self.deadline - self.clock() < 0.002

    def timeout(self) -> asyncio.Timeout:
        return asyncio.timeout_at(self.deadline if self.deadline < math.inf else None)

    def exceeded(self, doing: str) -> Failure:
        return Failure("timeout", f"The budget of {self.seconds * 1000:.0f} ms ran out while {doing}. Try again later.")


@dataclass(slots=True)
class HttpRequest:
    """A request from an agent or to a target. Its content is `body`, or `stream` while that has not been read."""

    method: str
    target: str
    """The path and query, percent-encoded as on the wire."""
    headers: CIMultiDict[str]
    body: bytes = b""
    stream: AsyncIterator[bytes] | None = None
    peer: str | None = None
    after_upgrade: Callable[[], AsyncIterator[bytes]] | None = None
    """For a WebSocket handshake: takes over the agent's connection and yields its bytes."""

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        return self.target.partition("?")[2]

    async def read(self, limit: int) -> bytes:
        if self.stream is not None:
            if int(self.headers.get("Content-Length", 0)) > limit:
                raise Failure.too_large("The request's body", limit)
            self.body, self.stream = await collect(self.stream, limit, "The request's body"), None
        elif len(self.body) > limit:
            raise Failure.too_large("The request's body", limit)
        return self.body


@dataclass(slots=True)
class Reply:
    """A target's HTTP reply. Its content is `body`, or `stream` while that is still arriving."""

    status: int
    reason: str
    headers: CIMultiDict[str]
    body: bytes = b""
    stream: AsyncIterator[bytes] | None = None
    on_close: list[Callable[[], None]] = field(default_factory=list)
    idle_seconds: float | None = None
    """How long either side of a stream may stall."""

    def close(self) -> None:
        """Gives back the connection and the slots that a stream holds."""
        while self.on_close:
            self.on_close.pop()()


def forget_old_body(headers: CIMultiDict[str]) -> None:
    """For a message whose body has been changed."""
    for name in ("Content-Encoding", "Content-Length", "Content-MD5", "Content-Digest", "Repr-Digest", "Digest"):
        headers.popall(name, None)


async def collect(stream: AsyncIterator[bytes], limit: int, what: str) -> bytes:
    chunks, size = [], 0
    async for chunk in stream:
        size += len(chunk)
        if size > limit:
            raise Failure.too_large(what, limit)
        chunks.append(chunk)
    return b"".join(chunks)


@dataclass(slots=True, eq=False)
class Call:
    """One request on its way through the gateway. A face fills the first group of fields, the stages the rest."""

    face: str
    origin: HttpRequest | None = None
    """The request that carried the call, with the caller's credentials. None when the caller is in this process."""
    request: HttpRequest | None = None
    """Set when the request itself is the call: it is routed by its path, holds the params and may be relayed."""
    tool: str | None = None
    intent: str | None = None
    text: str | None = None
    params: JsonObject = field(default_factory=dict)
    tags: frozenset[str] = frozenset()
    agent_name: str | None = None
    """Whom a caller in this process speaks for."""
    user: str | None = None
    session: str | None = None
    idempotency_key: str | None = None
    timeout_ms: int | None = None
    traceparent: str | None = None
    refusal: Failure | None = None
    """What the face could not read. It is raised once the caller is known, so that it goes on the record."""
    only_encodes: bool = False
    """The face does nothing with the result's data but encode it, so parts of that may stay unparsed."""
    probe: Literal["nothing", "reads", "anything"] | None = None
    """For `reach probe`: keep each message in the trace, and send only this much."""

    id: str = field(default_factory=lambda: random.randbytes(12).hex())
    received_at: float = field(default_factory=time.time)
    started: float = field(default_factory=time.perf_counter)
    excused: float = 0
    """Seconds spent waiting for the index of routes to be built. They count only against the caller's own timeout."""
    agent: Agent | None = None
    route: Route | None = None
    plan: Plan = field(init=False)
    budget: Budget = field(init=False)
    effect: Effect | None = None
    path_params: dict[str, str] = field(default_factory=dict)
    carried: Carried | None = None
    dropped: list[str] = field(default_factory=list)
    meta: JsonObject = field(default_factory=dict)
    """Further keys for the envelope's `meta`."""
    keeps_reply: bool = False
    """The reply will be stored, so a relay must read it whole."""
    steps: list[tuple[str, float, str]] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    running: asyncio.Task[Result] | None = None
    """A write, which runs to its end even if the caller leaves."""
    on_close: list[Callable[[bool], None]] = field(default_factory=list)
    """Each is told, when the call ends, whether its answer was delivered."""

    @property
    def size(self) -> int:
        """The bytes that it arrived in."""
        return len(self.origin.body) if self.origin else 0

    @property
    def is_rehearsal(self) -> bool:
        """A probe that only shows what would be sent."""
        return self.probe == "nothing" or (self.probe == "reads" and self.effect != "read")

    def note(self, stage: str, reason: str) -> None:
        """Adds a step to the trace. A reason never quotes a param's value."""
        self.steps.append((stage, time.perf_counter(), reason))

    def release(self) -> None:
        """Unties the cycles that would keep an ended call's bodies in memory until the garbage collector ran."""
        self.on_close.clear()
        if not self.probe:
            self.attempts = []

    def start_budget(self, *, afresh: bool = False) -> None:
        """`afresh` gives back the time spent waiting for a person, as far as the caller's own timeout allows."""
        elapsed = time.perf_counter() - self.started
        allowed = math.inf if self.timeout_ms is None else self.timeout_ms / 1000
        excused = elapsed if afresh else self.excused
        self.budget = Budget(min(self.plan.budget, allowed - excused), elapsed - excused)


@dataclass(slots=True, eq=False)
class Attempt:
    """One try at one endpoint."""

    call: Call
    target: str
    endpoint: Endpoint
    deadline: float
    """On the event loop's clock; infinite for a passed-through request with no timeout."""
    started: float = field(default_factory=time.perf_counter)
    ended: float | None = None
    outcome: str = "running"
    sent: bool = False
    """True from the moment that `Exchange.send` starts, except inside `connecting`."""
    stale_connection: bool = False
    """A kept connection turned out to be closed, which says nothing about the endpoint's health."""
    shown_request: str | None = None
    shown_reply: str | None = None

    @property
    def remaining(self) -> float:
        return self.deadline - self.call.budget.clock()

    @contextmanager
    def connecting(self, *errors: type[Exception]) -> Iterator[None]:
        """Whatever fails in here provably never left. `OSError` and `errors` become `unavailable`."""
        self.sent = False
        try:
            yield
        except Exception as error:
            if not isinstance(error, (OSError, *errors)):
                raise
            cause = "no connection in time" if isinstance(error, TimeoutError) else str(error)
            message = f"{self.target} could not be reached ({cause}), so nothing was sent. Try again later."
            raise Failure("unavailable", message) from error
        self.sent = True


@dataclass(slots=True)
class Result:
    """How a call ended: with `data`, with a passed-through `reply`, or with an `error`."""

    data: Json = None
    error: Failure | None = None
    target: str | None = None
    source: str | None = None
    meta: JsonObject = field(default_factory=dict)
    reply: Reply | None = None
    pending: bool = False
    """`data` only names a job that is still running, so the call's real answer has not been delivered."""

    @classmethod
    def of(cls, failure: Failure) -> Result:
        failure.drop_frames()
        return cls(error=failure, target=failure.target, reply=failure.reply)

    @property
    def success(self) -> bool:
        return self.error is None

    @property
    def status(self) -> int:
        return self.error.status if self.error else 202 if self.pending else 200

    def describe(self, call: Call) -> None:
        """Completes `meta` with the facts of the call that this result answers."""
        route = call.route.id if call.route else None
        facts = {"id": call.id, "route": route, "target": self.target, "source": self.source, "dropped": call.dropped}
        self.meta = {**facts, **self.meta, **call.meta}

    def envelope(self) -> JsonObject:
        error = self.error.as_json() if self.error else None
        return {"success": error is None, "data": self.data, "error": error, "meta": self.meta}
