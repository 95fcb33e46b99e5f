"""One route's call of one SOAP operation. Its types are compiled when it is first listed or called."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from multidict import MultiDict

from reach_proxy.call import Call, Failure, HttpRequest, Reply
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.template import Template
from reach_proxy.mapping.text import parse_content_type
from reach_proxy.protocols.base import Ticket
from reach_proxy.protocols.http.judging import answer_of, answer_of_error, lenient_text, unreadable_answer
from reach_proxy.protocols.soap.attachments import unpack
from reach_proxy.protocols.soap.body import Body
from reach_proxy.protocols.soap.envelope import (
    ENVELOPES,
    complaint_of,
    fault_in,
    open_envelope,
    read_fault,
    write_envelope,
)
from reach_proxy.protocols.soap.headers import Headers, write_addressing
from reach_proxy.protocols.soap.settings import SoapRequest
from reach_proxy.protocols.soap.wsdl import BoundOperation, Side
from reach_proxy.protocols.xml.document import ENC, ENC12, Element, namespace_of, parse_message
from reach_proxy.protocols.xml.encoded import References
from reach_proxy.protocols.xml.exchange import XmlExchange, without
from reach_proxy.protocols.xml.markup import Unfit
from reach_proxy.protocols.xml.reader import Reader
from reach_proxy.protocols.xml.writer import Writer
from reach_proxy.values import JsonObject

if TYPE_CHECKING:
    from reach_proxy.protocols.soap.protocol import Soap

ATTACHMENTS = "_attachments"


class SoapCall(XmlExchange):
    def __init__(self, protocol: Soap, request: SoapRequest, operation: BoundOperation) -> None:
        if path := protocol.path_of(operation.port):
            request = request.model_copy(update={"path": path + (request.path or "")})
        given_headers = protocol.settings.soap_headers | request.soap_headers
        self._soap_headers = Template(given_headers) if given_headers else None
        super().__init__(protocol, request, request.body, self._soap_headers.names if self._soap_headers else ())
        self._protocol = protocol
        self._schemas = protocol.schemas
        self._operation = operation
        self._version = operation.port.version
        self._encoding = (ENC if self._version == "1.1" else ENC12) if operation.input.is_encoded else None
        self._addressing = protocol.addressing_at(operation.port)
        for name in request.soap_headers:
            self._header_writer.check(name)
        action = operation.addressing_action if self._addressing and operation.soap_action else operation.soap_action
        action = "".join(action.split()).strip('"')
        if self._version == "1.1":
            self._content_type = f"text/xml; charset={self.charset_name}"
            self.fixed_headers.setdefault("SOAPAction", f'"{action}"')
        else:
            self._content_type = f"application/soap+xml; charset={self.charset_name}"
            self._content_type += f'; action="{action}"' if action else ""

    @cached_property
    def _input(self) -> Body:
        return Body(self._operation, self._operation.input, self._schemas)

    @cached_property
    def _output(self) -> Body:
        return Body(self._operation, self._operation.output or Side(), self._schemas)

    @cached_property
    def _header_writer(self) -> Headers:
        return Headers(self._operation, self._schemas)

    @cached_property
    def content_schema(self) -> JsonObject:
        return self._input.schema()

    def input_schema(self) -> JsonObject | None:
        schema, auth = super().input_schema(), self._protocol.settings.auth
        return without(schema, auth.login.param) if schema and auth and auth.login and auth.login.param else schema

    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> HttpRequest:
        writer, security = Writer(self._schemas, self._encoding), self._protocol.security_for(call)
        style = ""
        if self._encoding:
            style = writer.attribute(ENVELOPES[self._version] + "encodingStyle", namespace_of(self._encoding))
        try:
            headers = security.header(writer, self._version) if security else ""
            headers += self._write_headers(writer, params, ticket)
            body = self._input.write(writer, self.content(params, call, ticket), style)
        except Unfit as unfit:
            raise Failure.invalid(unfit.faults) from None
        document = write_envelope(writer, self._version, headers, body)
        if security and security.signer:
            document = security.signer.sign(document)
        return self.request("POST", params, call, ticket, self.encode(document), self._content_type)

    def _write_headers(self, writer: Writer, params: JsonObject, ticket: Ticket) -> str:
        written = ""
        if self._addressing:
            address = str(self._protocol.url_of(self._operation.port))
            written = write_addressing(writer, self._addressing, self._operation, address)
        given = (self._soap_headers.fill(params) if self._soap_headers else {}) | ticket.soap_headers
        return written + self._header_writer.write(writer, given) if given else written

    def read(self, raw: Reply) -> Answer:
        if not raw.body or raw.body.isspace():
            is_due = self._operation.output and self._operation.output.parts and raw.status == 200
            return unreadable_answer(raw, self.charset, "it is empty") if is_due else answer_of(raw, {})
        try:
            envelope, attachments = self._parse(raw)
            header, body = open_envelope(envelope)
        except ValueError as error:
            return answer_of_error(error, raw, self.charset)
        is_encoded = (self._operation.output or self._operation.input).is_encoded or _has_references(body)
        reader = Reader(self._schemas, References(envelope, len(raw.body)) if is_encoded else None)
        if (fault := fault_in(body)) is not None:
            facts = read_fault(reader, fault)
            answer = Answer(facts, raw.status, raw.headers, "rejected", complaint_of(facts))
        else:
            content = self._output.read(reader, body)
            answer = answer_of(raw, content | {ATTACHMENTS: attachments} if attachments else content)
        if header is not None and len(header):
            answer.headers = MultiDict([*raw.headers.items(), *reader.children(header).items()])
        return answer

    def _parse(self, raw: Reply) -> tuple[Element, list[JsonObject]]:
        content_type = raw.headers.get("Content-Type", "")
        if parse_content_type(content_type)[0].startswith("multipart/"):
            return unpack(raw.body, content_type, self.charset)
        try:
            return self.parse(raw), []
        except ValueError:
            if raw.status < 400:
                raise
            # A fault with a wrong byte in its text is still a refusal, which must not be retried.
            return parse_message(lenient_text(raw.body, raw.headers, self.charset).encode(), "utf-8"), []


def _has_references(body: Element) -> bool:
    """Axis uses them even where its WSDL says `literal`."""
    return len(body) > 1 and body[-1].get(ENC + "root") is not None
