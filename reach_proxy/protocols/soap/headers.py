"""SOAP headers: those that the configuration gives by name, and WS-Addressing's."""

from __future__ import annotations

from uuid import uuid4

from reach_proxy.config.problems import Mistake
from reach_proxy.config.tree import suggest
from reach_proxy.protocols.soap.body import field_of
from reach_proxy.protocols.soap.envelope import ENVELOPES
from reach_proxy.protocols.soap.wsdl import BoundOperation, Port, Wsdl
from reach_proxy.protocols.xml import wildcards
from reach_proxy.protocols.xml.document import local_name, name_of, namespace_of, qualified, tag_of
from reach_proxy.protocols.xml.markup import Unfit, escape
from reach_proxy.protocols.xml.model import Field, Simple
from reach_proxy.protocols.xml.writer import Writer
from reach_proxy.protocols.xml.xsd import Schemas
from reach_proxy.values import Json, JsonObject

ADDRESSING = "{http://www.w3.org/2005/08/addressing}"
_OLD_ADDRESSING = "{http://schemas.xmlsoap.org/ws/2004/08/addressing}"
_ANONYMOUS = {ADDRESSING: "/anonymous", _OLD_ADDRESSING: "/role/anonymous"}


class Headers:
    """A header is named by its element or its part, or as `{namespace}name` if the WSDL does not describe it."""

    def __init__(self, operation: BoundOperation, schemas: Schemas) -> None:
        self._schemas = schemas
        self._namespace = operation.input.namespace
        fields = [field_of(part, schemas, self._namespace) for part in operation.input.headers]
        self._declared = {name: field for field in fields for name in (field.key, local_name(field.tag))}

    def _field(self, name: str) -> Field | None:
        return self._declared.get(name) or self._schemas.element(name, exactly=name.startswith("{"))

    def check(self, name: str) -> None:
        """Catches a misspelling of a declared header; any other name may be one that the WSDL leaves out."""
        if not name.startswith("{") and not self._field(name) and "mean" in (hint := suggest(name, self._declared)):
            raise Mistake(f"the operation has no header {name!r}{hint}", "soap_headers", name)

    def write(self, writer: Writer, given: JsonObject) -> str:
        return "".join(self._one(writer, name, content) for name, content in given.items())

    def _one(self, writer: Writer, name: str, content: Json) -> str:
        try:
            if (field := self._field(name)) is None:
                tag = writer.checked(name if name.startswith("{") else qualified(self._namespace, name))
                return wildcards.write(writer, tag, content)
            if isinstance(field.type, Simple):
                return writer.root(field, content)
            return writer.element(field.tag, field.type, content)
        except Unfit as unfit:
            raise unfit.under(name) from None


def addressing_of(wsdl: Wsdl, port: Port) -> str | None:
    """The namespace of WS-Addressing, if the port, its binding or a policy that they refer to asks for it."""
    own = [*port.binding, *port.node]
    wanted = {each.get("URI", "").lstrip("#") for each in own if name_of(each) == "PolicyReference"}
    policies = (policy for root in wsdl.roots for policy in root.iterchildren("{*}Policy"))
    holders = [each for each in policies if not wanted.isdisjoint(each.values())]
    holders += (each for each in own if name_of(each) in ("Policy", "UsingAddressing"))
    for node in (node for holder in holders for node in holder.iter()):
        if name_of(node) in ("UsingAddressing", "Addressing"):
            return _OLD_ADDRESSING if "/2004/08/" in namespace_of(tag_of(node)) else ADDRESSING
    return None


def write_addressing(writer: Writer, namespace: str, operation: BoundOperation, address: str) -> str:
    must_understand = writer.attribute(ENVELOPES[operation.port.version] + "mustUnderstand", "1")
    anonymous = writer.wrap(namespace + "Address", namespace_of(namespace) + _ANONYMOUS[namespace])
    return "".join(
        [
            writer.wrap(namespace + "Action", escape(operation.addressing_action), must_understand),
            writer.wrap(namespace + "MessageID", uuid4().urn),
            writer.wrap(namespace + "ReplyTo", anonymous) if operation.output else "",
            writer.wrap(namespace + "To", escape(address), must_understand),
        ]
    )
