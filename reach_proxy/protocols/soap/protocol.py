"""`protocol: soap`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from pydantic import Field
from yarl import URL

from reach_proxy.call import Call, Failure, HttpRequest, Reply
from reach_proxy.config.fields import FilePath, JsonValue, Location
from reach_proxy.config.problems import Mistake, under
from reach_proxy.config.routes import RouteSettings
from reach_proxy.config.tree import suggest
from reach_proxy.mapping.params import ParamSchema
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.template import Template
from reach_proxy.mapping.text import parse_content_type
from reach_proxy.protocols.base import Context, Exchange, Operation, Ticket
from reach_proxy.protocols.http.base import ExchangeOverHttp, ProtocolOverHttp, answer_of, unreadable_answer
from reach_proxy.protocols.http.settings import OverHttp, RequestOverHttp
from reach_proxy.protocols.soap.envelope import body_of, fault_in, write_envelope
from reach_proxy.protocols.soap.wsdl import BoundOperation, Wsdl
from reach_proxy.protocols.xml import model
from reach_proxy.protocols.xml.document import Element, parse_message, resolve
from reach_proxy.protocols.xml.json_schema import schema_of
from reach_proxy.protocols.xml.reader import read
from reach_proxy.protocols.xml.sources import Documents
from reach_proxy.protocols.xml.untyped import read_untyped
from reach_proxy.protocols.xml.writer import Writer
from reach_proxy.protocols.xml.xsd import Undefined
from reach_proxy.values import JsonObject


class SoapSettings(OverHttp):
    """A SOAP service. `address`, if given, replaces the WSDL's."""

    wsdl: Location
    """The service's description."""
    catalog: dict[str, FilePath] = Field(default_factory=dict)
    """Files that stand in for the locations that the WSDL imports."""


class SoapRequest(RequestOverHttp):
    """A call of one operation."""

    operation: str
    """Its name in the WSDL."""
    body: JsonValue = None
    """A template of its content, or one JMESPath string over the params. Default: the params."""


class Soap(ProtocolOverHttp[SoapSettings, SoapRequest]):
    Settings = SoapSettings
    Request = SoapRequest

    def __init__(self, name: str, settings: SoapSettings, context: Context) -> None:
        super().__init__(name, settings, context)
        with under("wsdl"):
            self.wsdl = Wsdl(settings.wsdl, Documents(context, settings.catalog))

    def addresses(self) -> Sequence[URL]:
        if self.settings.address or not self.wsdl.address:
            return super().addresses()
        return [self.parse_address(self.wsdl.address)]

    def operations(self) -> Mapping[str, Operation]:
        return {name: Operation(name, each.description) for name, each in self.wsdl.operations.items()}

    def compile(self, request: SoapRequest, route: RouteSettings) -> Exchange[Any, Any]:
        if request.operation not in self.wsdl.operations:
            hint = suggest(request.operation, self.wsdl.operations)
            raise Mistake(f"the WSDL has no operation {request.operation!r}{hint}", "operation")
        return SoapCall(self, request, self.wsdl.operations[request.operation])


class SoapCall(ExchangeOverHttp):
    def __init__(self, protocol: Soap, request: SoapRequest, operation: BoundOperation) -> None:
        super().__init__(protocol, request)
        self._schemas = protocol.wsdl.schemas
        self._operation = operation
        self._body = None if request.body is None else Template.of_body(request.body, "body")
        self.names |= self._body.names if self._body else set()
        charset = self.charset or "utf-8"
        self._declaration = f'<?xml version="1.0" encoding="{charset}"?>'
        if operation.version == "1.1":
            self._content_type = f"text/xml; charset={charset}"
            self.fixed_headers.setdefault("SOAPAction", f'"{operation.action}"')
        else:
            self._content_type = f'application/soap+xml; charset={charset}; action="{operation.action}"'

    def _element(self, parts: list[Element]) -> model.Field | None:
        try:
            return self._schemas.element(resolve(parts[0].get("element", ""), parts[0])) if parts else None
        except Undefined as error:
            raise Failure("internal", f"The WSDL's operation {self._operation.name} is broken: {error}.") from error

    @cached_property
    def _input(self) -> model.Field | None:
        return self._element(self._operation.input)

    @cached_property
    def _output(self) -> model.Field | None:
        return self._element(self._operation.output)

    @cached_property
    def _params(self) -> ParamSchema:
        type_ = self._input.type if self._input else model.Complex(None)
        return ParamSchema(
            schema_of(type_ if isinstance(type_, model.Complex) else model.Complex(None, text=type_)), written=False
        )

    def input_schema(self) -> JsonObject | None:
        return None if self._body else self._params.schema

    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> HttpRequest:
        content = self._params.clean(
            self._body.fill(params) if self._body else params, reject_unknown=bool(self._body)
        ).checked()
        writer, body = Writer(), ""
        if root := self._input:
            body = writer.element(
                root.tag, root.type, content.get(model.VALUE) if isinstance(root.type, model.Simple) else content
            )
        document = self._declaration + write_envelope(writer, self._operation.version, body)
        return self.request(
            "POST", params, call, ticket, document.encode(self.codec, "xmlcharrefreplace"), self._content_type
        )

    def read(self, raw: Reply) -> Answer:
        try:
            body = body_of(
                parse_message(raw.body, self.charset, parse_content_type(raw.headers.get("Content-Type", ""))[1])
            )
        except ValueError as error:
            return unreadable_answer(raw, self.charset, str(error))
        if fault := fault_in(body):
            return Answer(fault, raw.status, raw.headers, "rejected", f"{fault['message']} ({fault['code']})")
        if not len(body):
            return answer_of(raw, {})
        value = read(body[0], self._output.type) if self._output else read_untyped(body[0])
        return answer_of(raw, value if isinstance(value, dict) else {model.VALUE: value})
