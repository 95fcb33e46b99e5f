"""What the exchanges that carry XML share: the content to send, and the way between text and bytes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from reach_proxy.call import Call, Reply
from reach_proxy.mapping.template import ABSENT, Template
from reach_proxy.mapping.text import parse_content_type
from reach_proxy.protocols.base import Ticket
from reach_proxy.protocols.http.base import ExchangeOverHttp, ProtocolOverHttp
from reach_proxy.protocols.http.settings import RequestOverHttp
from reach_proxy.protocols.xml.document import Element, parse_message
from reach_proxy.values import Json, JsonObject, fold


class XmlExchange(ExchangeOverHttp):
    def __init__(
        self, protocol: ProtocolOverHttp[Any, Any], request: RequestOverHttp, body: Json, names: Iterable[str] = ()
    ) -> None:
        """`names` are the placeholders of the request's further templates."""
        super().__init__(protocol, request)
        self._used_elsewhere = frozenset(name.partition(".")[0] for name in self.names.union(names))
        self._body = None if body is None else Template.of_body(body, "body")
        self.names = self.names.union(names, self._body.names if self._body else ())
        self.charset_name = self.charset or "utf-8"

    @cached_property
    def content_schema(self) -> JsonObject | None:
        return None

    @cached_property
    def _declared(self) -> frozenset[str] | None:
        """The folded names that the content has, or None if any will do."""
        schema = self.content_schema
        if schema is None or schema.keys() & {"additionalProperties", "patternProperties"}:
            return None
        return frozenset(map(fold, schema["properties"]))

    def input_schema(self) -> JsonObject | None:
        if self._body or (schema := self.content_schema) is None:
            return None
        others: JsonObject = {name: {} for name in sorted(self._used_elsewhere - schema["properties"].keys())}
        return _uncounted(schema) | {"properties": schema["properties"] | others} if others else schema

    def content(self, params: JsonObject, call: Call, ticket: Ticket) -> Json:
        """With no `body`, the params. A read leaves out those that the schema lacks; a write is refused for them."""
        if self._body:
            content = self._body.fill(params)
            return {} if content is ABSENT else content
        declared = self._declared
        spare = frozenset(params) if declared is not None and call.effect == "read" else self._used_elsewhere
        if declared is not None and ticket.params:
            spare = spare.union(ticket.params)
        return {name: value for name, value in params.items() if name not in spare or fold(name) in (declared or ())}

    def encode(self, root: str) -> bytes:
        return f'<?xml version="1.0" encoding="{self.charset_name}"?>{root}'.encode(self.codec, "xmlcharrefreplace")

    def parse(self, raw: Reply) -> Element:
        return parse_message(raw.body, self.charset, parse_content_type(raw.headers.get("Content-Type", ""))[1])


def without(schema: JsonObject, param: str) -> JsonObject:
    """For a param that the gateway fills itself."""
    properties = {name: each for name, each in schema["properties"].items() if name != param}
    required = [each for each in schema.get("required", ()) if each != param]
    untied = {key: value for key, value in _uncounted(schema).items() if key not in ("dependentRequired", "if", "then")}
    return untied | {"properties": properties, "required": required}


def _uncounted(schema: JsonObject) -> JsonObject:
    """For params that are not just the content's keys."""
    return {key: value for key, value in schema.items() if key not in ("minProperties", "maxProperties")}
