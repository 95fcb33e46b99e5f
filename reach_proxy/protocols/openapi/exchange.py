"""A route's request for one operation, compiled on first use."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from reach_proxy.call import READ_METHODS, Call, Failure, HttpRequest
from reach_proxy.config.problems import Mistake
from reach_proxy.config.routes import RouteSettings
from reach_proxy.mapping.params import ParamSchema
from reach_proxy.mapping.template import ABSENT, Template, unused
from reach_proxy.protocols.base import Ticket
from reach_proxy.protocols.http.exchange import HttpExchange
from reach_proxy.protocols.http.translate import HttpRequestSettings
from reach_proxy.protocols.openapi import inputs
from reach_proxy.protocols.openapi.api import Api
from reach_proxy.protocols.openapi.signature import Signature
from reach_proxy.protocols.openapi.supplied import supplied_by
from reach_proxy.protocols.openapi.writer import Writer
from reach_proxy.values import JsonObject

if TYPE_CHECKING:
    from reach_proxy.protocols.http.protocol import Http


class OperationCall(HttpExchange):
    def __init__(self, protocol: Http, api: Api, request: HttpRequestSettings, route: RouteSettings) -> None:
        for key in ("method", "path"):
            if getattr(request, key) is not None:
                raise Mistake(f"the operation has its own {key}; give {key!r} or 'operation'", key)
        super().__init__(protocol, request, route)
        self._api, self._request, self._settings = api, request, protocol.settings
        self._entry = api.entry(request.operation or "")
        self.reads = self._entry.method in READ_METHODS
        self._selects = bool(route.response and route.response.select)
        self.fixed_headers.setdefault("Accept", inputs.accept_of(api.document, self._entry))
        self._in_request = self.names
        written = request.body if request.form is None else request.form
        self._template = None if written is None else Template.of_body(written, "body")
        if self._template:
            in_path = {param for param, each in self._signature.parameters.items() if each.place == "path"}
            self.path_names = frozenset(in_path - written.keys() if isinstance(written, dict) else ())
            self.names |= self._template.names | self.path_names
        self._is_cleaned = self._template is None and route.params is None and route.target == protocol.name
        """Whether the params arrive held to the operation's own schema."""

    @cached_property
    def _signature(self) -> Signature:
        return self._api.signature(self._entry, supplied_by(self._settings, self._request))

    @cached_property
    def _writer(self) -> Writer:
        path = f"{self._api.base_path(self._entry)}/{inputs.path_of(self._entry).lstrip('/')}"
        return Writer(path, self._signature, self.charset, self.codec)

    @cached_property
    def _schema(self) -> ParamSchema:
        return ParamSchema(self._signature.schema, written=False)

    @cached_property
    def _is_mislabelled(self) -> bool:
        """A Content-Type among the target's headers was not meant for its operations that take something else."""
        label, body = self.fixed_headers.get("Content-Type"), self._signature.body
        if not label or not body or any(name.lower() == "content-type" for name in self._request.headers):
            return False
        return body.kind == "multipart" or body.kind != inputs.kind_of(label)

    def input_schema(self) -> JsonObject | None:
        if self._template:
            return None
        try:
            schema = self._signature.schema
        except Mistake:
            return None
        placeholders: JsonObject = {name.partition(".")[0]: {} for name in sorted(self.names)}
        return schema | {"properties": placeholders | schema["properties"]}

    def aliases(self) -> Mapping[str, str]:
        return self._signature.aliases if self.input_schema() else {}

    def output_schema(self) -> JsonObject | None:
        return None if self._selects else self._api.reply_schema(self._entry)

    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> HttpRequest:
        try:
            signature = self._signature
        except Mistake as mistake:
            message = f"The document's operation {self._request.operation} cannot be called: {mistake}."
            raise Failure("no_route", f"{message} Tell an operator.") from mistake
        arguments, others = self._sorted(unused(params, frozenset(ticket.params)))
        if not self._is_cleaned:
            arguments = self._schema.clean(arguments, reject_unknown=True).checked()
        in_query = {}
        for name, token in ticket.params.items():
            if name in signature.field_schemas:
                others[name] = token
            else:
                in_query[name] = token
        parts = self._writer.write(arguments, others)
        request = self.request(self._entry.method, params, call, ticket, parts.body, parts.media_type, in_query)
        query = "&".join([*parts.query, request.query] if request.query else parts.query)
        request.target = f"{parts.path}?{query}" if query else parts.path
        request.headers.update(parts.headers)
        if parts.media_type and self._is_mislabelled:
            request.headers["Content-Type"] = parts.media_type
        if parts.cookies:
            request.headers["Cookie"] = "; ".join([*request.headers.getall("Cookie", ()), *parts.cookies])
        return request

    def _sorted(self, params: JsonObject) -> tuple[JsonObject, JsonObject]:
        """The operation's arguments, and the params that it does not declare."""
        signature, arguments, others = self._signature, {}, {}
        for name, value in (self._filled(self._template, params) if self._template else params).items():
            if name in signature.params:
                arguments[name] = value
            elif not self._is_cleaned and (param := signature.param_like(name)):
                arguments.setdefault(param, value)
            elif ("body", name) in signature.supplied or name in signature.field_schemas:
                raise Failure.invalid_field(name, "is not a param of this tool")
            elif self._template or name not in self._in_request:
                others[name] = value
        return arguments, others

    def _filled(self, template: Template, params: JsonObject) -> JsonObject:
        """A template gives the arguments. Parameters that it leaves out come from the params of the same name."""
        filled, whole = template.fill(params), self._signature.whole_body
        if filled is ABSENT:
            filled = {}
        elif whole and not (isinstance(filled, dict) and filled.keys() <= self._signature.params):
            filled = {whole: filled}
        elif not isinstance(filled, dict):
            raise Failure.invalid_field("", "must give an object, because the operation's arguments have names")
        return {name: value for name, value in params.items() if name in self._signature.parameters} | dict(filled)
