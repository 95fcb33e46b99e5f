"""Sends the agent's own request on: with its reply translated (`Forwarding`) or passed through (`Relay`)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import unquote

from reach_proxy.call import Attempt, Call, HttpRequest, Reply
from reach_proxy.config.routes import RouteSettings
from reach_proxy.discovery import Endpoint
from reach_proxy.mapping.forms import with_query, write_form
from reach_proxy.mapping.mask import Mask, Secrets
from reach_proxy.mapping.response import Answer
from reach_proxy.protocols.base import Ticket
from reach_proxy.protocols.http.base import add_credentials
from reach_proxy.protocols.http.exchange import HttpExchange
from reach_proxy.protocols.http.filters import BY_LINE, ReplyFilter
from reach_proxy.protocols.http.judging import answer_of
from reach_proxy.protocols.http.settings import RequestOverHttp
from reach_proxy.protocols.http.wire import end_to_end
from reach_proxy.values import JsonObject

if TYPE_CHECKING:
    from reach_proxy.protocols.http.protocol import Http

_SHORT_REPLY_BYTES = 1024 * 1024
"""Under a budget, a reply up to this declared length is awaited whole, so that one that drips can still fall back."""


@dataclass(slots=True)
class _Forwarded(HttpRequest):
    secrets: Secrets | None = None


def strip_prefix(target: str, prefix: str) -> str:
    """Takes whole segments off the front of a path, however they are spelled."""
    path, mark, query = target.partition("?")
    segments, count = path.split("/"), prefix.count("/") + 1
    if unquote("/".join(segments[:count])) != unquote(prefix):
        return target
    return "/".join(["", *segments[count:]]) + mark + query


class Forwarding(HttpExchange):
    forwards = True

    def __init__(self, protocol: Http, route: RouteSettings) -> None:
        super().__init__(protocol, RequestOverHttp(), route)
        self._prefix = (route.strip_prefix or "").rstrip("/")
        self._added_headers = protocol.settings.headers
        self._reads_replies_whole = bool(route.mask) or not self.relays

    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> HttpRequest:
        request = call.request
        assert request is not None
        headers = end_to_end(request.headers)
        if self._added_headers:
            headers.update(self._added_headers)
        if call.traceparent:
            headers["traceparent"] = call.traceparent
        if ticket.replaces_authorization:
            add_credentials(headers, ticket)
        if self._reads_replies_whole:
            # A slice of a document would show no field for a mask to find.
            headers.popall("Range", None)
        if not self.relays:
            headers["Accept-Encoding"] = self.fixed_headers["Accept-Encoding"]
            for condition in ("If-None-Match", "If-Modified-Since") if call.effect == "read" else ():
                headers.popall(condition, None)
        elif request.after_upgrade:
            headers.update(Connection="Upgrade", Upgrade=request.headers["Upgrade"])
        target = strip_prefix(request.target, self._prefix) if self._prefix else request.target
        if ticket.params:
            target = with_query(target, write_form(ticket.params, self.codec))
        return _Forwarded(
            request.method, target, headers, request.body, request.stream, None, request.after_upgrade, ticket.secrets
        )


class Relay(Forwarding):
    relays = True

    def __init__(self, protocol: Http, route: RouteSettings) -> None:
        super().__init__(protocol, route)
        self._filter = ReplyFilter(self.transport, self.charset, Mask(route.mask) if route.mask else None)

    async def send(self, message: HttpRequest, attempt: Attempt) -> Reply:
        assert isinstance(message, _Forwarded)
        reply = await self.transport.open(message, attempt)
        try:
            headers = end_to_end(reply.headers)
            if reply.status == 101:
                headers.update(Connection="Upgrade", Upgrade=reply.headers.get("Upgrade", "websocket"))
            reply.headers = headers
            if "Location" in headers:
                headers["Location"] = self._relocated(headers["Location"], attempt.endpoint, attempt.call)
            if reply.stream is not None and _is_needed_whole(reply, attempt):
                await self.transport.read_whole(reply)
            await self._filter.apply(reply, message.secrets, attempt.call)
        except BaseException:
            reply.close()
            raise
        return reply

    def read(self, raw: Reply) -> Answer:
        if not _has_failed(raw):
            return Answer(status=raw.status, reply=raw)
        answer = answer_of(raw)
        answer.reply = raw
        return answer

    def size(self, raw: Reply) -> int:
        return 0

    def _relocated(self, location: str, endpoint: Endpoint, call: Call) -> str:
        """A place on the target, as the agent must ask for it."""
        url, gateway = endpoint.url, ""
        for authority in (endpoint.authority, f"{url.host_subcomponent}:{url.port}"):
            origin = f"{url.scheme}://{authority}"
            if location.lower().startswith(origin) and location[len(origin) :][:1] in ("", "/", "?"):
                host = call.request.headers.get("Host") if call.request else None
                path, gateway = location[len(origin) :], f"http://{host}" if host else ""
                break
        else:
            if location[:1] != "/" or location[:2] == "//":
                return location
            path = location
        base = url.raw_path.rstrip("/")
        if not path.startswith(base) or path[len(base) :][:1] not in ("", "/", "?"):
            return location
        path = self._prefix + path[len(base) :]
        return gateway + (path if path[:1] == "/" else f"/{path}")


def _has_failed(reply: Reply) -> bool:
    return reply.status >= 500 or reply.status in (408, 429)


def _is_needed_whole(reply: Reply, attempt: Attempt) -> bool:
    call = attempt.call
    if _has_failed(reply):
        return True
    if reply.status == 101 or reply.headers.get("Content-Type", "").startswith(BY_LINE):
        return False
    if call.effect == "write":
        return True
    length = int(reply.headers.get("Content-Length", -1))
    if call.keeps_reply:
        return length <= 16 * _SHORT_REPLY_BYTES
    return attempt.deadline < math.inf and 0 <= length <= _SHORT_REPLY_BYTES
