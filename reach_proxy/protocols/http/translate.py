"""Params → an HTTP request with a JSON, form or query payload."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator

from reach_proxy.call import READ_METHODS, Call, Failure, HttpRequest
from reach_proxy.config.fields import JsonValue
from reach_proxy.config.problems import Mistake
from reach_proxy.config.routes import RouteSettings
from reach_proxy.mapping.forms import FORM_TYPE, outside_charset, write_form
from reach_proxy.mapping.template import ABSENT, Template, unused
from reach_proxy.mapping.text import parse_content_type
from reach_proxy.protocols.base import Ticket
from reach_proxy.protocols.http.exchange import HttpExchange
from reach_proxy.protocols.http.settings import RequestOverHttp
from reach_proxy.values import Json, JsonObject, encode

if TYPE_CHECKING:
    from reach_proxy.protocols.http.protocol import Http

_WITHOUT_BODY = READ_METHODS | {"DELETE"}
_CHANGING = frozenset({"PUT", "PATCH", "DELETE"})


def _method(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z-]+", value):
        raise ValueError("should be an HTTP method, such as GET or POST")
    return value.upper()


class HttpRequestSettings(RequestOverHttp):
    """With neither `body` nor `form`, the params that no placeholder takes go in the query or as a JSON body."""

    operation: str | None = None
    """An operation of the target's `openapi` document."""
    method: Annotated[str, AfterValidator(_method)] | None = None
    """Default: the first of `match.methods`, else POST, or GET for a read that has a `path` and no body."""
    body: JsonValue = None
    """A JSON template, or one JMESPath string over the params. Under a form's `Content-Type` it goes as a form."""
    form: dict[str, str | list[str]] | None = None
    """The fields of a form body."""


def path_of_match(route: RouteSettings) -> str:
    path = (route.match.path or "").removesuffix("*")
    return path.removeprefix((route.strip_prefix or "").rstrip("/"))


def _default_method(request: HttpRequestSettings, route: RouteSettings, has_body: bool) -> str:
    matched = route.match.methods
    if route.request is not None and len(set(matched)) > 1 and not _CHANGING.isdisjoint(matched):
        raise Mistake(
            f"the route serves {' and '.join(matched)}, and all would be sent as one method; "
            "give 'request.method', or write a route for each"
        )
    methods = [method for method in matched if not (has_body and method in _WITHOUT_BODY)]
    is_plain_read = route.effect == "read" and request.path is not None and not has_body
    return next(iter(methods), "GET" if is_plain_read else "POST")


def _media_type_in(headers: Mapping[str, str]) -> str:
    return next((parse_content_type(value)[0] for name, value in headers.items() if name.lower() == "content-type"), "")


def _sends_form(request: HttpRequestSettings, of_target: str) -> bool:
    """A body must be what its Content-Type says."""
    own = _media_type_in(request.headers)
    if request.form is not None:
        if own not in ("", FORM_TYPE):
            raise Mistake(f"'form' is sent as {FORM_TYPE}, so its Content-Type cannot be {own}", "form")
        return True
    media_type = own or of_target
    if request.body is not None and (media_type.startswith("multipart/") or media_type.endswith(("/xml", "+xml"))):
        cure = "an operation of an 'openapi' document can be"
        raise Mistake(f"'body' is sent as JSON or a form, so its Content-Type cannot be {media_type}; {cure}", "body")
    return media_type == FORM_TYPE


class Translation(HttpExchange):
    def __init__(self, protocol: Http, request: HttpRequestSettings, route: RouteSettings) -> None:
        has_body = request.body is not None or request.form is not None
        self._method = request.method or _default_method(request, route, has_body)
        if not request.model_fields_set:
            request = request.model_copy(update={"path": path_of_match(route)})
        super().__init__(protocol, request, route)
        self.reads = self._method in READ_METHODS
        of_target = _media_type_in(protocol.settings.headers)
        self._is_form = _sends_form(request, of_target)
        if self._is_form and of_target != FORM_TYPE:
            self.fixed_headers.popall("Content-Type", None)
        written = request.body if request.form is None else request.form
        self._payload = Template.of_body(written, "body") if has_body else None
        self.names |= self._payload.names if self._payload else set()
        self.fixed_headers.setdefault("Accept", "application/json, */*;q=0.8")
        self._label = f"; charset={self.charset}" if self.charset else ""

    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> HttpRequest:
        if self._payload:
            payload = self._payload.fill(params)
            if ticket.params and isinstance(payload, dict):
                payload |= unused(ticket.params, self.names)
        elif self._method in _WITHOUT_BODY:
            return self.request(self._method, params, call, ticket, more_query=unused(params, self.names))
        else:
            payload = unused(params, self.names)
        if payload is ABSENT:
            return self.request(self._method, params, call, ticket)
        if self._is_form:
            if not isinstance(payload, dict):
                raise Failure.invalid_field("", "must give an object, because they are sent as a form")
            body, media_type = write_form(payload, self.codec).encode(), FORM_TYPE
        else:
            body, media_type = encode_json(payload, self.codec), "application/json"
        return self.request(self._method, params, call, ticket, body, media_type + self._label)


def encode_json(value: Json, codec: str) -> bytes:
    try:
        return encode(value) if codec == "utf-8" else encode(value).decode().encode(codec)
    except UnicodeEncodeError:
        raise outside_charset(codec) from None
