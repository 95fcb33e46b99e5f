"""What a node and its hub say to each other: one JSON object in each binary WebSocket message.

node → hub: `Hello`, then an `Outcome` for each `Request`, and `Leaving` before a clean stop.
hub → node: `Welcome` or `Refusal`, then any number of `Request` and `Cancel`.
Unknown fields are ignored, so that either side can be upgraded first.
"""

from __future__ import annotations

from decimal import Decimal
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct, convert, json

from reach_proxy.values import decode

NODES_PATH = "/nodes/connect"
HEARTBEAT_SECONDS = 15.0
GREETING_SECONDS = 30
MAX_ROUTES = 5000
FRAME_OVERHEAD = 1024 * 1024
"""Allowed beside a message's params or data."""
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}\Z"

_NULL = Raw(b"null")


class Offer(Struct, omit_defaults=True):
    """One of a node's routes, as a tool. It names no path, intent, address or file."""

    id: str
    effect: Literal["read", "write"]
    budget_ms: int
    schema: dict[str, Any]
    description: str = ""
    unknown_params: Literal["drop", "reject"] | None = None
    keywords: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()


class _Frame(Struct, tag=str.lower, omit_defaults=True):
    pass


class Hello(_Frame):
    name: Annotated[str, Meta(pattern=NAME_PATTERN)]
    routes: Annotated[list[Offer], Meta(max_length=MAX_ROUTES)]
    max_bytes: int
    """The largest params that the node takes."""


class Welcome(_Frame):
    max_bytes: int
    """The largest data that the hub takes."""
    refused: dict[str, str] = {}
    """Why each of these routes is not offered as a tool."""


class Refusal(_Frame):
    reason: str


class Request(_Frame):
    id: int
    route: str
    params: Raw
    agent: str
    timeout_ms: int
    user: str | None = None
    session: str | None = None
    idempotency_key: str | None = None
    traceparent: str | None = None
    tags: frozenset[str] = frozenset()


class Cancel(_Frame):
    id: int


class Fault(Struct, omit_defaults=True):
    code: str
    message: str
    sent: bool
    """Whether the node's own target can have been reached."""
    retry_after: Annotated[float, Meta(ge=0, le=86_400)] | None = None
    fields: list[dict[str, Any]] | None = None
    question: str | None = None
    approval_id: str | None = None
    upstream_status: int | None = None
    detail: Any = None


class Outcome(_Frame):
    id: int
    data: Raw = _NULL
    fault: Fault | None = None
    source: Literal["fallback", "cache", "stale", "replay"] | None = None
    age_ms: int | None = None
    truncated: dict[str, int] | None = None
    dropped: list[str] = []


class Leaving(_Frame):
    """The node takes no more calls, and finishes those that it has."""


def read_hello(message: bytes) -> Hello:
    """It is stored and shown to agents, so it is held to the depth that any value is."""
    return convert(decode(message), Hello)


from_node = json.Decoder(Outcome | Leaving, float_hook=Decimal).decode
from_hub = json.Decoder(Welcome | Refusal | Request | Cancel).decode
