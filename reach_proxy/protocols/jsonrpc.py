"""`protocol: jsonrpc`: JSON-RPC 2.0 over HTTP."""

from __future__ import annotations

from typing import Any

from pydantic import AliasChoices, Field

from reach_proxy.call import Call, Failure, HttpRequest, Reply
from reach_proxy.config.fields import JsonValue
from reach_proxy.config.routes import RouteSettings
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.template import ABSENT, Template
from reach_proxy.mapping.text import parse_content_type, read_json, to_utf8
from reach_proxy.protocols.base import Exchange, Ticket
from reach_proxy.protocols.http.base import ExchangeOverHttp, ProtocolOverHttp
from reach_proxy.protocols.http.judging import answer_of, answer_of_error
from reach_proxy.protocols.http.replies import read_reply
from reach_proxy.protocols.http.settings import OverHttp, RequestOverHttp
from reach_proxy.protocols.http.translate import encode_json
from reach_proxy.protocols.payloads import Payload
from reach_proxy.values import Json, JsonObject, as_text

_ID = 1
"""HTTP already pairs each reply with its request."""


class JsonRpcSettings(OverHttp):
    """A JSON-RPC 2.0 server."""


class JsonRpcRequest(RequestOverHttp):
    """A call of one method."""

    method: str | None = Field(None, validation_alias=AliasChoices("method", "operation"))
    """Its name. Default: the route's id."""
    params: JsonValue = Field(None, validation_alias=AliasChoices("params", "body"))
    """A template of an object or a list, or one JMESPath string. Default: the params, by name."""


class JsonRpc(ProtocolOverHttp[JsonRpcSettings, JsonRpcRequest]):
    Settings = JsonRpcSettings
    Request = JsonRpcRequest

    def compile(self, request: JsonRpcRequest, route: RouteSettings) -> Exchange[Any, Any]:
        return JsonRpcCall(self, request, request.method or route.id)


class JsonRpcCall(ExchangeOverHttp):
    def __init__(self, protocol: JsonRpc, request: JsonRpcRequest, method: str) -> None:
        super().__init__(protocol, request)
        self._envelope = {"jsonrpc": "2.0", "id": _ID, "method": method}
        self._by_position = _ByPosition(request.params) if isinstance(request.params, list) else None
        self._params = Payload(request.params, "params", self.names)
        self.names = self._params.names
        self._content_type = f"application/json; charset={self.charset}" if self.charset else "application/json"
        self.fixed_headers.setdefault("Accept", "application/json")

    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> HttpRequest:
        arguments = self._by_position(params) if self._by_position else self._params(params)
        if not isinstance(arguments, (dict, list, type(None))):
            raise Failure.invalid_field("", "must make an object or a list")
        message = self._envelope if arguments in (None, {}) else {**self._envelope, "params": arguments}
        return self.request("POST", params, call, ticket, encode_json(message, self.codec), self._content_type)

    def read(self, raw: Reply) -> Answer:
        declared = parse_content_type(raw.headers.get("Content-Type", ""))[1]
        try:
            message = read_json(to_utf8(raw.body, self.charset, declared))
        except ValueError as error:
            return answer_of_error(error, raw, self.charset)
        if _is_error(message):
            answer, fault = answer_of(raw, message["error"]), message["error"]
            # Many servers send their errors with the status 500.
            if raw.status <= 500 and answer.verdict != "unavailable":
                answer.verdict = "rejected"
            answer.complaint = _words(fault)
            return answer
        if raw.status >= 300:
            return read_reply(raw, self.charset)
        if not isinstance(message, dict) or "result" not in message:
            raise ValueError("it is not a JSON-RPC response")
        if as_text(message.get("id")) != str(_ID):
            raise ValueError("its id is not the request's")
        return answer_of(raw, message["result"])


class _ByPosition:
    """An absent param is null, so that it does not shift the ones after it. At the end it is left out."""

    def __init__(self, items: list[Json]) -> None:
        self._items = [Template(item).fill for item in items]

    def __call__(self, params: JsonObject) -> list[Json]:
        values = [fill(params) for fill in self._items]
        while values and values[-1] is ABSENT:
            values.pop()
        return [None if value is ABSENT else value for value in values]


def _is_error(message: Json) -> bool:
    """An `error` key alone may be a web framework's, which says nothing of whether the method ran."""
    return isinstance(message, dict) and message.get("error") is not None and ("jsonrpc" in message or "id" in message)


def _words(fault: Json) -> str:
    if isinstance(fault, dict) and "message" in fault:
        return f"{as_text(fault['message'])} ({as_text(fault.get('code'))})"
    return as_text(fault)
