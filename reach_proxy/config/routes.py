"""The settings of a route."""

from __future__ import annotations

import json
import re
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema, model_validator

from reach_proxy.call import OWN_PATHS, STATUS_OF
from reach_proxy.config.fields import Count, HttpUrl, JsonValue, Many, Milliseconds, Model, RateLimit
from reach_proxy.config.language import LanguageMatch
from reach_proxy.config.params import read_schema
from reach_proxy.config.tree import as_json, suggest

AsWritten = Annotated[Any, WithJsonSchema({"type": "object"})]
"""A mapping that is checked later, once the protocol that it is meant for is known."""


def _path(value: str) -> str:
    if not value.startswith("/"):
        raise ValueError("should start with /")
    if value.startswith(OWN_PATHS):
        raise ValueError(f"cannot start with {OWN_PATHS}, where the gateway's own paths are")
    if colon := re.search(r"/:(\w+)", value):
        raise ValueError(f"takes a placeholder as {{{colon[1]}}}, not :{colon[1]}")
    return value


def _methods(written: tuple[str, ...]) -> tuple[str, ...]:
    methods = tuple(method.upper() for each in written for method in re.split(r"[,|\s]+", each) if method)
    return () if "*" in methods else methods


def _code(value: str) -> str:
    if value not in STATUS_OF:
        raise ValueError(f"{value!r} is not one of the gateway's codes{suggest(value, STATUS_OF)}")
    return value


def _as_rules(value: Any) -> Any:
    """A mapping has a code or a status as the key of each rule."""
    if not isinstance(value, dict):
        return value
    keyed = ((key, rule if isinstance(rule, dict) else {"status": rule}) for key, rule in value.items())
    return [{"upstream_status" if key.isdigit() else "code": key, **rule} for key, rule in keyed]


def _as_expression(value: Any) -> Any:
    """Without quotes, YAML reads the JMESPath `{a: b.c}` as a mapping."""
    if not isinstance(value, dict):
        return value
    return "{" + ", ".join(f"{json.dumps(key)}: {_as_expression(item)}" for key, item in value.items()) + "}"


def _id(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}", value):
        raise ValueError("is a tool's name, so it takes up to 64 ASCII letters, digits, _, . and -")
    return value


def _condition(value: Any) -> bool | str:
    read = as_json(value)
    if not isinstance(read, (bool, str)):
        raise ValueError("should be true, false or a JMESPath condition")
    return {"true": True, "yes": True, "false": False, "no": False}.get(str(read).lower(), read)


UrlPath = Annotated[str, AfterValidator(_path)]
Status = Annotated[int, Field(ge=200, le=599)]
Condition = Annotated[bool | str, PlainValidator(_condition), WithJsonSchema({"type": ["boolean", "string"]})]


class Match(LanguageMatch):
    """Which calls a route serves."""

    intents: Many[str] = ()
    """Values of `X-AR-Intent` that choose the route, beside its id."""
    path: UrlPath | None = None
    """`/orders/{order_id}`, or a prefix such as `/orders/*`."""
    host: Many[str] = ()
    """Serve only requests with this `Host`; `*.example.com` covers subdomains."""
    methods: Annotated[Many[str], AfterValidator(_methods)] = ()
    """Serve only these HTTP methods."""
    tags: Many[str] = ()
    """Serve only calls that carry all of these in `X-AR-Tags`."""
    when: str | None = None
    """JMESPath over the cleaned params; serve only calls for which it holds."""


class ErrorRule(Model):
    """Picks out some failures, then changes how they count or what the proxy face answers."""

    code: Many[Annotated[str, AfterValidator(_code)]] = ()
    """Match these of the gateway's codes."""
    upstream_status: Many[int] = ()
    """Match these statuses from the target."""
    when: str | None = None
    """Match when this JMESPath holds over the target's reply."""
    treat_as: Literal["rejected", "unavailable", "upstream_failed"] | None = None
    """`unavailable` and `upstream_failed` let a read be retried and fall back; `rejected` stops that."""
    status: Status | None = None
    """The status that the proxy face answers with."""
    body: JsonValue = None
    """The body that the proxy face answers with; may use `{code}`, `{message}`, `{detail}` and `{fields}`."""


class Response(Model):
    """How a reply is judged and shaped. Expressions are JMESPath, and also see `_status` and `_headers`."""

    select: dict[str, JsonValue] | None = None
    """For an HTML reply: fields by CSS selector, taken before anything else."""
    ok: str | None = None
    """Must give exactly true, or the call is `rejected`."""
    error: str | None = None
    """The message of a rejection."""
    data: Annotated[str, BeforeValidator(_as_expression)] | None = None
    """The result. Default: the whole reply."""
    times: Many[str] = ()
    """Fields of the result, by name or path, to convert from the target's `timezone` to UTC."""
    max_items: Count | None = None
    """Shorten longer lists, and say so in `meta.truncated`."""
    envelope: bool = False
    """Answer with the envelope on the proxy face too."""
    status: Status = 200
    """The proxy face's status on success."""
    errors: Annotated[tuple[ErrorRule, ...], BeforeValidator(_as_rules)] = ()
    """Rules for failures; the first that matches applies."""


class Poll(Model):
    """Turns a request that only starts a job into a call that gives the job's result."""

    request: AsWritten = None
    """The status request, a read. Its placeholders see the params and the first reply's fields."""
    until: str | None = None
    """JMESPath over the status reply; the job is over when it holds."""
    interval_ms: Milliseconds = 500
    """The pause between status requests."""
    callback: str | None = None
    """The param that carries a single-use URL, to which the target POSTs the result. Polling may go on beside it."""
    expires_ms: Milliseconds = 86_400_000
    """How long the job can be asked after."""


class Fallback(Model):
    """Another target for the same job. A bare name stands for `{target: name}`."""

    target: str
    """The target's name."""
    request: AsWritten = None
    """Default: the route's."""
    response: Response | None = None
    """Default: the route's."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"target": data} if isinstance(data, str) else data


class Cache(Model):
    """Keeps the answers of a read, apart for each caller and credential."""

    ttl_ms: Annotated[int, Field(ge=0)] = 0
    """How long an answer is served without asking the target."""
    stale_ms: Annotated[int, Field(ge=0)] = 0
    """How long after that it stands in, marked `stale`, when every target fails."""


class ApprovalSettings(Model):
    """How calls that need a person's approval are held."""

    wait_ms: Annotated[int, Field(ge=0)] | None = None
    """How long a held call waits, on top of its budget. Default: half of its budget, and at most 15000, inside it."""
    expires_ms: Milliseconds = 3_600_000
    """How long a request for approval stands, and then how long the decision does."""
    webhook: HttpUrl | None = None
    """Gets a POST for each new request."""


class RouteSettings(Model):
    """One thing that agents may ask for."""

    id: Annotated[str, AfterValidator(_id)]
    """The tool's name, and an intent."""
    description: str = ""
    """What a model reads when it chooses a tool."""
    match: Match = Field(default_factory=Match)
    """Which calls the route serves."""
    effect: Literal["read", "write"] | None = None
    """Default: `read` for GET, HEAD and OPTIONS. Only reads are retried, hedged or cached."""
    params: Annotated[dict[str, Any], BeforeValidator(read_schema)] | None = None
    """JSON Schema of an object. Default: the operation's own, or anything."""
    unknown_params: Literal["drop", "reject"] | None = None
    """Default: `reject` for a write, else `drop`."""
    target: str
    """The target's name."""
    protocol: str | None = None
    """Stands for the target's `protocol`."""
    strip_prefix: UrlPath | None = None
    """Taken off the path before it is appended to the target's address."""
    request: AsWritten = None
    """What to send. Its keys depend on the target's protocol."""
    response: Response | None = None
    """How the reply is judged and shaped."""
    poll: Poll | None = None
    """For a slow job."""
    fallback: Many[Fallback] = ()
    """Targets to try next, in order."""
    strategy: Literal["ordered", "healthiest"] = "ordered"
    """`healthiest` orders the targets by recent success and latency."""
    budget_ms: Milliseconds | None = None
    """The agent has an answer after this long. Default: the sum of the targets' timeouts."""
    timeout_ms: Milliseconds | None = None
    """Replaces each target's `timeout_ms` on this route."""
    retries: Annotated[int, Field(ge=0, le=10)] | None = None
    """Replaces each target's `retries` on this route."""
    cache: Cache | None = None
    """Keep the answers of a read."""
    hold_ms: Annotated[int, Field(ge=0)] = 600_000
    """How long a write of unknown or undelivered outcome holds back identical ones."""
    mask: Many[str] = ()
    """Field names or dotted paths whose values reach no agent and no record."""
    allow: str | None = None
    """JMESPath over `agent`, `user`, `values` and `params`; must give exactly true."""
    bind: dict[str, str] = Field(default_factory=dict)
    """Params that the caller cannot choose: each is `user`, `agent` or `values.NAME`."""
    requires_approval: Condition = False
    """True, or JMESPath over the params that holds the call unless it gives exactly false."""
    approval: ApprovalSettings | None = None
    """Replaces keys of the top-level `approval` on this route."""
    rate: RateLimit | None = None
    """Calls per period from all agents together, such as `100/min`."""
    cost: Decimal | None = None
    """What one call that reaches a target costs; `reach calls` sums it."""
    question: str | None = None
    """What to ask when a plain-language request lacks a required param."""
    reply: str | None = None
    """A sentence for `meta.reply`, whose placeholders see the result's fields and the params."""
