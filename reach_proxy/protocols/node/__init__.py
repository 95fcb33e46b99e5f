"""`protocol: node`: the routes of nodes, reached over the connections that they have opened to this gateway."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Raw
from msgspec.structs import replace
from yarl import URL

from reach_proxy.call import STATUS_OF, Attempt, Call, Failure
from reach_proxy.config.fields import JsonValue, Many, Model
from reach_proxy.config.problems import Mistake
from reach_proxy.config.routes import RouteSettings
from reach_proxy.config.targets import TargetSettings
from reach_proxy.discovery import Endpoint, Source
from reach_proxy.mapping.params import MAX_FAULTS
from reach_proxy.mapping.response import Answer
from reach_proxy.protocols.base import Exchange, Protocol, Ticket
from reach_proxy.protocols.node.links import Link, Links, not_connected
from reach_proxy.protocols.node.wire import Fault, Offer, Outcome, Request
from reach_proxy.protocols.payloads import Payload
from reach_proxy.values import JsonObject, decode, encode

RETURN_SECONDS = 0.1
"""Kept back from a node's budget, at most a tenth of it, so that its own verdict has time to arrive."""

_AT_THE_HUB = {"unauthenticated": "forbidden", "no_route": "unavailable"}
"""A node's codes that would mislead the hub's caller."""
_QUOTING = ("rejected", "unavailable", "upstream_failed", "outcome_unknown")
_AFTER_SENDING = ("rejected", "outcome_unknown", "internal", "caller_left")


class NodeSettings(TargetSettings):
    """Nodes that are connected to this gateway."""

    nodes: Many[str] = ("*",)
    """Patterns of the names of the nodes that may serve it."""


class NodeRequest(Model):
    """A call to one of a node's routes."""

    operation: str | None = None
    """The route's id on the node. Default: this route's."""
    body: JsonValue = None
    """Its params, as a template or one JMESPath string. Default: the params as they are."""


class Node(Protocol[NodeSettings, NodeRequest]):
    Settings = NodeSettings
    Request = NodeRequest
    auth_kinds = frozenset()

    links: Links | None = None
    offer: Offer | None = None
    """Set when the target stands for one route that nodes offer."""

    def addresses(self) -> Sequence[URL]:
        if self.settings.address or self.settings.discovery != "static":
            raise Mistake("nodes dial in, so this target has no 'address' or 'discovery'")
        return ()

    def attach(self, links: Links) -> Source:
        """Gives the endpoints that the target has from now on."""
        self.links = links
        return links.source(self.offer.id if self.offer else self.name, self._suits)

    def _suits(self, link: Link) -> bool:
        is_named = any(fnmatchcase(link.name, pattern) for pattern in self.settings.nodes)
        return is_named and (self.offer is None or self.offer.id in link.offers)

    def compile(self, request: NodeRequest, route: RouteSettings) -> Exchange[Any, Any]:
        return NodeCall(self, request.operation or route.id, request)


class NodeCall(Exchange[Request, tuple[str, Outcome]]):
    def __init__(self, protocol: Node, operation: str, request: NodeRequest) -> None:
        self._protocol = protocol
        self.operation = operation
        self._body = Payload(request.body, "body")
        self.names = self._body.names

    def input_schema(self) -> JsonObject | None:
        return self._protocol.offer.schema if self._protocol.offer else None

    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> Request:
        body = self._body(params)
        if not isinstance(body, (dict, type(None))):
            raise Failure.invalid_field("", "must make an object for the node's route")
        return Request(
            id=0,
            route=self.operation,
            params=Raw(encode(body or {})),
            agent=call.agent.name if call.agent else "local",
            timeout_ms=0,
            user=call.user,
            session=call.session,
            idempotency_key=call.idempotency_key,
            traceparent=call.traceparent,
            tags=call.tags,
        )

    async def send(self, message: Request, attempt: Attempt) -> tuple[str, Outcome]:
        with attempt.connecting():
            link = self._link_for(message, attempt)
        remaining = attempt.remaining
        message.timeout_ms = max(1, int((remaining - min(RETURN_SECONDS, remaining / 10)) * 1000))
        outcome = await link.ask(message)
        if outcome is None:
            attempt.stale_connection = True
            raise Failure("upstream_failed", f"The node {link.name} dropped before it answered. Try again later.")
        if fault := outcome.fault:
            attempt.sent = fault.sent or fault.code in _AFTER_SENDING or fault.code not in STATUS_OF
            raise _failure_of(_maskable(fault, link.name) if attempt.call.route and attempt.call.route.mask else fault)
        attempt.call.dropped = [*attempt.call.dropped, *outcome.dropped][:MAX_FAULTS]
        return link.name, outcome

    def _link_for(self, message: Request, attempt: Attempt) -> Link:
        links = self._protocol.links
        link = links.by_endpoint.get(attempt.endpoint) if links else None
        if link is None or not link.is_open or self.operation not in link.offers:
            attempt.stale_connection = True
            raise not_connected(self.operation)
        if len(message.params) > link.max_bytes:
            raise Failure.too_large("The size of the params", link.max_bytes)
        return link

    def read(self, raw: tuple[str, Outcome]) -> Answer:
        name, outcome = raw
        data = decode(bytes(outcome.data))
        meta = {"node": name, "source": outcome.source, "age_ms": outcome.age_ms, "truncated": outcome.truncated}
        is_file = isinstance(data, dict) and data.keys() == {"media_type", "base64"}
        return Answer(
            data,
            opaque=is_file or isinstance(data, str),
            meta={key: value for key, value in meta.items() if value is not None},
        )

    def size(self, raw: tuple[str, Outcome]) -> int:
        return len(raw[1].data)

    def show(self, message: Request, endpoint: Endpoint) -> str:
        return f"{message.route} on {endpoint.host or 'a node'}\n\n{bytes(message.params).decode()}"

    def show_reply(self, raw: tuple[str, Outcome]) -> str:
        return bytes(raw[1].data).decode(errors="replace")


def _maskable(fault: Fault, node: str) -> Fault:
    """A target's words are masked by the fields of `detail`. Without any, the hub's mask cannot find what they hold."""
    never_reached = fault.code == "unavailable" and not fault.sent and fault.upstream_status is None
    if never_reached or fault.code not in _QUOTING or isinstance(fault.detail, (dict, list)):
        return fault
    advice = "Do not repeat it: it may have taken effect." if fault.code == "outcome_unknown" else ""
    message = f"The call ended in {fault.code} on the node {node}, whose words cannot be masked. {advice}".strip()
    return replace(fault, message=message, detail=None)


def _failure_of(fault: Fault) -> Failure:
    is_ours = fault.code in STATUS_OF and fault.code not in ("internal", "caller_left")
    return Failure(
        _AT_THE_HUB.get(fault.code, fault.code) if is_ours else "upstream_failed",
        fault.message,
        retry_after=fault.retry_after,
        fields=fault.fields and [{**each, "field": str(each.get("field", ""))} for each in fault.fields],
        question=fault.question,
        approval_id=fault.approval_id,
        upstream_status=fault.upstream_status,
        detail=fault.detail,
    )
