"""`protocol: xmlrpc`. The standard library's codec rounds numbers and expands entities, so it is not used."""

from __future__ import annotations

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from reach_proxy.call import Call, Failure, HttpRequest, Reply
from reach_proxy.config.fields import JsonValue
from reach_proxy.config.routes import RouteSettings
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.template import ABSENT, Template
from reach_proxy.protocols.base import Exchange, Ticket
from reach_proxy.protocols.http.base import ProtocolOverHttp
from reach_proxy.protocols.http.judging import answer_of, answer_of_error
from reach_proxy.protocols.http.settings import OverHttp, RequestOverHttp
from reach_proxy.protocols.xml.builtins import BUILT_IN
from reach_proxy.protocols.xml.document import Element, name_of
from reach_proxy.protocols.xml.exchange import XmlExchange
from reach_proxy.protocols.xml.markup import Unfit, escape
from reach_proxy.values import Json, JsonObject, as_text

_SCALARS: dict[str, Callable[[str], Json]] = {
    **dict.fromkeys(("int", "i1", "i2", "i4", "i8", "biginteger"), BUILT_IN["integer"].parse),
    **dict.fromkeys(("double", "float", "bigdecimal"), BUILT_IN["decimal"].parse),
    "boolean": BUILT_IN["boolean"].parse,
    "base64": BUILT_IN["base64"].parse,
    "dateTime.iso8601": lambda text: re.sub(r"^(\d{4})(\d\d)(\d\d)T", r"\1-\2-\3T", text.strip()),
    "nil": lambda _: None,
}


class XmlRpcRequest(RequestOverHttp):
    """A call of one method."""

    operation: str
    """The method's name."""
    body: JsonValue = None
    """A template of the list of arguments. Default: the params as one struct, or no argument if there are none."""


class XmlRpc(ProtocolOverHttp[OverHttp, XmlRpcRequest]):
    Settings = OverHttp
    Request = XmlRpcRequest

    def compile(self, request: XmlRpcRequest, route: RouteSettings) -> Exchange[Any, Any]:
        return XmlRpcCall(self, request)


class XmlRpcCall(XmlExchange):
    def __init__(self, protocol: XmlRpc, request: XmlRpcRequest) -> None:
        super().__init__(protocol, request, request.body)
        self._method = request.operation
        self._positions = list(map(Template, request.body)) if isinstance(request.body, list) else []

    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> HttpRequest:
        content = self.content(params, call, ticket)
        arguments = content if isinstance(content, list) else [] if content == {} else [content]
        self._check_positions(params, len(arguments))
        try:
            written = "".join(f"<param>{_write(argument)}</param>" for argument in arguments)
            root = f"<methodCall><methodName>{escape(self._method)}</methodName><params>{written}</params></methodCall>"
        except Unfit as unfit:
            raise Failure.invalid(unfit.faults) from None
        return self.request("POST", params, call, ticket, self.encode(root), f"text/xml; charset={self.charset_name}")

    def _check_positions(self, params: JsonObject, count: int) -> None:
        """Only the last arguments may be absent, or those after them would move up."""
        for template in self._positions[:count]:
            if template.fill(params) is ABSENT:
                raise Failure.invalid_field(min(template.names), "is required, because other arguments follow it")

    def read(self, raw: Reply) -> Answer:
        try:
            root = self.parse(raw)
            if root.tag != "methodResponse":
                raise ValueError(f"it is not an XML-RPC response; its root is <{name_of(root)}>")
        except ValueError as error:
            return answer_of_error(error, raw, self.charset)
        if (fault := root.find("fault")) is None:
            return answer_of(raw, _read(root.find("params/param/value")))
        facts = _read(fault.find("value"))
        facts = facts if isinstance(facts, dict) else {"faultString": facts}
        code, message = facts.pop("faultCode", None), facts.pop("faultString", "")
        detail = {"code": code, "message": message, **facts}
        return Answer(detail, raw.status, raw.headers, "rejected", f"{message} ({code})")


def _write(value: Json) -> str:
    return f"<value>{_typed(value)}</value>"


def _typed(value: Json) -> str:
    if isinstance(value, list):
        return f"<array><data>{''.join(map(_write, value))}</data></array>"
    if isinstance(value, dict):
        return _struct(value)
    if value is None:
        return "<nil/>"
    if isinstance(value, bool):
        return f"<boolean>{int(value)}</boolean>"
    if isinstance(value, int):
        return f"<int>{value}</int>" if -(2**31) <= value < 2**31 else f"<i8>{value}</i8>"
    if isinstance(value, Decimal):
        return f"<double>{as_text(value)}</double>"
    return f"<string>{escape(value)}</string>"


def _struct(fields: JsonObject) -> str:
    """JSON has no bytes or times, so `{_type: base64 | dateTime, value: TEXT}` stands for them."""
    if fields.keys() == {"_type", "value"} and fields["_type"] in ("base64", "dateTime"):
        text = escape(as_text(fields["value"]))
        if fields["_type"] == "base64":
            return f"<base64>{text}</base64>"
        compact = re.sub(r"^(\d{4})-(\d\d)-(\d\d)", r"\1\2\3", text)
        return f"<dateTime.iso8601>{compact}</dateTime.iso8601>"
    members = (f"<member><name>{escape(key)}</name>{_write(item)}</member>" for key, item in fields.items())
    return f"<struct>{''.join(members)}</struct>"


def _read(value: Element | None) -> Json:
    if value is None:
        return None
    if not len(value):
        return value.text or ""
    kind = name_of(typed := value[0])
    if kind == "array":
        return [_read(item) for item in typed.iterfind("data/value")]
    if kind == "struct":
        return {member.findtext("name", ""): _read(member.find("value")) for member in typed}
    return _SCALARS.get(kind, str)(typed.text or "")
