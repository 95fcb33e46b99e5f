"""What the protocols over HTTP share: the transport, and making the request line and headers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar
from urllib.parse import quote

from multidict import CIMultiDict

from reach_proxy.call import Attempt, Call, Failure, HttpRequest, Reply
from reach_proxy.config.fields import is_url
from reach_proxy.config.problems import Mistake
from reach_proxy.discovery import Endpoint
from reach_proxy.mapping.forms import escape, with_query, write_form
from reach_proxy.mapping.mask import is_credential
from reach_proxy.mapping.template import Template, Text
from reach_proxy.mapping.text import codec_named
from reach_proxy.protocols.base import (
    SHOWN_CHARACTERS,
    USER_AGENT,
    Context,
    Exchange,
    Protocol,
    RequestT,
    Ticket,
    shown_headers,
)
from reach_proxy.protocols.http.judging import lenient_text
from reach_proxy.protocols.http.settings import OverHttp, RequestOverHttp
from reach_proxy.protocols.http.transport import Transport, full_target
from reach_proxy.values import Json, JsonObject, as_text, shorten

OverHttpT = TypeVar("OverHttpT", bound=OverHttp)

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_SAFE_IN_QUERY = "%&=+:@!$'()*,;/?[]"


class ProtocolOverHttp(Protocol[OverHttpT, RequestT]):
    def __init__(self, name: str, settings: OverHttpT, context: Context) -> None:
        super().__init__(name, settings, context)
        check_headers({name: value for name, value in settings.headers.items() if name.lower() != "host"}, "headers")
        for auth in filter(None, (settings.auth, *settings.auth_by_agent.values())):
            check_headers({auth.header["name"]: ""} if auth.header.keys() == {"name", "value"} else auth.header, "auth")
        self.transport = Transport(name, settings, context)
        self.resolves_names = settings.proxy is None
        self.codec = codec_named(settings.charset or "utf-8")

    def secrets(self) -> Sequence[str]:
        pool = self.transport.pool
        named = [value for name, value in self.settings.headers.items() if is_credential(name)]
        in_address = [value for url in self.addresses() for name, value in url.query.items() if is_credential(name)]
        return [*named, *in_address, *pool.proxy_headers.values(), (pool.proxy and pool.proxy.password) or ""]

    def retain(self, endpoints: Sequence[Endpoint]) -> None:
        self.transport.pool.retain(endpoints)

    async def close(self) -> None:
        self.transport.pool.close()


def check_headers(headers: Mapping[str, str], *keys: str) -> None:
    for name, value in headers.items():
        if not HEADER_NAME.fullmatch(name) or _CONTROL.search(value):
            raise Mistake(f"{name!r} is not a valid header: it needs a plain name and one line of text", *keys, name)
        if name.lower() in ("host", "content-length", "transfer-encoding"):
            raise Mistake(f"the gateway sets {name!r} itself", *keys, name)


def header_value(name: str, value: Json) -> str:
    text = ",".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
    if _CONTROL.search(text):
        raise Failure.invalid_field(name, "goes in a header, so it cannot hold line breaks or control characters")
    return text


def add_credentials(headers: CIMultiDict[str], ticket: Ticket) -> None:
    if ticket.replaces_authorization:
        headers.popall("Authorization", None)
    for name, value in ticket.headers.items():
        headers[name] = _cookies(value, headers.getall(name, ())) if name.lower() == "cookie" else value


def _cookies(own: str, others: Iterable[str]) -> str:
    """A caller's cookie never stands beside one of the target's that has its name."""
    taken = {pair.partition("=")[0].strip() for pair in own.split(";")}
    pairs = (pair.strip() for line in others for pair in line.split(";"))
    return "; ".join([own, *(pair for pair in pairs if pair and pair.partition("=")[0].strip() not in taken)])


class PathTemplate:
    """A path in which no argument can add, remove or climb a segment."""

    def __init__(self, path: str, codec: str = "utf-8") -> None:
        path = path if path[:1] in ("", "/") else f"/{path}"
        segments = [Text(part, lambda text: quote(text, safe="%:@!$&'()*+,;=")) for part in path.split("/")]
        self._codec = codec
        self.names = frozenset(name for segment in segments for name in segment.names)
        self._template = ["" if segment.names else segment({}) for segment in segments]
        self._varying = [(at, segment) for at, segment in enumerate(segments) if segment.names]

    def _escape(self, name: str, value: Json) -> str:
        if isinstance(value, list):
            return ",".join(escape(name, item, self._codec) for item in value)
        return escape(name, value, self._codec)

    def __call__(self, params: JsonObject) -> str:
        segments = self._template.copy()
        for at, segment in self._varying:
            segments[at] = checked_segment(segment(params, self._escape), segment.names[0])
        return "/".join(segments)


def checked_segment(segment: str, name: str) -> str:
    """Many servers decode `%2F` before they resolve dots, so dots between encoded slashes are refused too."""
    if not segment or ("." in segment and re.search(r"(?:^|%2F|%5C)\.\.?(?:$|%2F|%5C|%3B)", segment)):
        raise Failure.invalid_field(name, "is part of a path, so it cannot be empty or a '.' or '..' segment")
    return segment


class ExchangeOverHttp(Exchange[HttpRequest, Reply]):
    """Subclasses make the body and read the reply."""

    def __init__(self, protocol: ProtocolOverHttp[OverHttpT, RequestT], request: RequestOverHttp) -> None:
        check_headers(request.headers, "headers")
        self.transport = protocol.transport
        self.codec = protocol.codec
        self.charset = protocol.settings.charset
        if is_url(request.path or ""):
            raise Mistake("a path has no host; that is the target's 'address'", "path")
        path, _, query_in_path = (request.path or "").partition("?")
        pairs = [pair for pair in query_in_path.split("&") if pair]
        query: JsonObject = dict(pair.partition("=")[::2] for pair in pairs if Text(pair).names)
        self._fixed_query = quote("&".join(pair for pair in pairs if not Text(pair).names), safe=_SAFE_IN_QUERY)
        self._path = PathTemplate(path, self.codec)
        self._query = Template(query | request.query) if query or request.query else None
        self._headers = Template(request.headers) if request.headers else None
        self.fixed_headers = CIMultiDict({"Host": "", "User-Agent": USER_AGENT, "Accept-Encoding": "gzip, deflate"})
        self.fixed_headers.update(protocol.settings.headers)
        self.path_names = self._path.names
        self.names = self._path.names.union(*(part.names for part in (self._query, self._headers) if part))

    def request(
        self,
        method: str,
        params: JsonObject,
        call: Call,
        ticket: Ticket,
        body: bytes = b"",
        content_type: str | None = None,
        more_query: JsonObject | None = None,
    ) -> HttpRequest:
        target, headers = self._path(params), self.fixed_headers.copy()
        query = {**(more_query or {}), **self._query.fill(params)} if self._query else more_query
        if query and (text := write_form(query, self.codec)):
            target = f"{target}?{text}"
        if self._fixed_query:
            target = with_query(target, self._fixed_query)
        if content_type:
            headers.setdefault("Content-Type", content_type)
        if call.idempotency_key:
            headers["Idempotency-Key"] = header_value("Idempotency-Key", call.idempotency_key)
        if call.traceparent:
            headers["traceparent"] = call.traceparent
        if self._headers:
            for name, value in self._headers.fill(params).items():
                if value is not None:
                    headers[name] = header_value(name, value)
        if ticket.headers:
            add_credentials(headers, ticket)
        return HttpRequest(method, target, headers, body)

    async def send(self, message: HttpRequest, attempt: Attempt) -> Reply:
        return await self.transport.fetch(message, attempt)

    def size(self, raw: Reply) -> int:
        return len(raw.body)

    def show(self, message: HttpRequest, endpoint: Endpoint) -> str:
        line = f"{message.method} {endpoint.url.scheme}://{endpoint.authority}{full_target(endpoint, message.target)}"
        return _shown(line, message.headers, message.body, self.charset)

    def show_reply(self, raw: Reply) -> str:
        return _shown(f"{raw.status} {raw.reason}", raw.headers, raw.body, self.charset)


def _shown(start_line: str, headers: CIMultiDict[str], body: bytes, charset: str | None) -> str:
    lines = shown_headers(header for header in headers.items() if header[0] != "Host")
    text = lenient_text(body[: 4 * SHOWN_CHARACTERS], headers, charset)
    return "\n".join([start_line, *lines, "", shorten(text, SHOWN_CHARACTERS)]).rstrip()
