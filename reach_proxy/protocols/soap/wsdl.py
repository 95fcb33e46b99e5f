"""Reads a WSDL 1.1 document and its imports: where the service is, and how each operation is bound."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from reach_proxy.config.problems import Mistake
from reach_proxy.protocols.xml.document import XS, Element, local_name
from reach_proxy.protocols.xml.sources import Documents
from reach_proxy.protocols.xml.xsd import Schemas, documentation

WSDL = "{http://schemas.xmlsoap.org/wsdl/}"

Version = Literal["1.1", "1.2"]
_BINDINGS: dict[str, Version] = {
    "{http://schemas.xmlsoap.org/wsdl/soap/}binding": "1.1",
    "{http://schemas.xmlsoap.org/wsdl/soap12/}binding": "1.2",
}


@dataclass(frozen=True, slots=True)
class BoundOperation:
    name: str
    description: str
    version: Version
    action: str
    input: list[Element]
    """The parts that go in the body."""
    output: list[Element]


class Wsdl:
    def __init__(self, location: str, documents: Documents) -> None:
        self.schemas = Schemas(documents)
        self._documents = documents
        self._named: dict[tuple[str, str], Element] = {}
        self._seen: set[Element] = set()
        self._add(*documents.load(location))
        self.address: str | None = None
        self.operations: dict[str, BoundOperation] = {}
        ports = [
            port for (kind, _), node in self._named.items() if kind == "service" for port in node.iter(WSDL + "port")
        ]
        bindings = [(self._find("binding", port.get("binding")), port.find("{*}address")) for port in ports]
        bindings += [(node, None) for (kind, _), node in self._named.items() if kind == "binding"]
        for binding, address in bindings:
            if binding is not None and (soap := next(binding.iterchildren(*_BINDINGS), None)) is not None:
                self.address = self.address or (None if address is None else address.get("location"))
                for operation in binding.iterchildren(WSDL + "operation"):
                    self._bind(binding, operation, _BINDINGS[str(soap.tag)])
        if not self.operations:
            raise Mistake(f"{location} has no operation with a SOAP binding")

    def _add(self, root: Element, location: str) -> None:
        if root.tag == XS + "schema":
            return self.schemas.add(root, location)
        if root.tag != WSDL + "definitions":
            raise Mistake(f"{location} is not a WSDL 1.1 document; its root is <{local_name(str(root.tag))}>")
        if root in self._seen:
            return None
        self._seen.add(root)
        for node in root.iterchildren(WSDL + "*"):
            if node.tag == WSDL + "import":
                self._add(*self._documents.load(node.get("location", ""), location))
            for schema in node.iterchildren(XS + "schema"):
                self.schemas.add(schema, location)
            self._named.setdefault((local_name(str(node.tag)), node.get("name", "")), node)
        return None

    def _find(self, kind: str, reference: str | None) -> Element | None:
        return self._named.get((kind, (reference or "").rpartition(":")[2]))

    def _bind(self, binding: Element, bound: Element, version: Version) -> None:
        name, port_type = bound.get("name", ""), self._find("portType", binding.get("type"))
        declared = () if port_type is None else port_type.iterchildren(WSDL + "operation")
        abstract = next((each for each in declared if each.get("name") == name), None)
        if abstract is None or name in self.operations:
            return
        action = next((each.get("soapAction", "") for each in bound.iterchildren("{*}operation")), "")
        sides = (self._body_parts(abstract, bound, side) for side in ("input", "output"))
        self.operations[name] = BoundOperation(name, documentation(abstract), version, action, *sides)

    def _body_parts(self, abstract: Element, bound: Element, side: str) -> list[Element]:
        declared = abstract.find(WSDL + side)
        message = None if declared is None else self._find("message", declared.get("message"))
        parts = [] if message is None else list(message.iterchildren(WSDL + "part"))
        chosen = next((body.get("parts") for body in bound.iterfind(f"{WSDL}{side}//{{*}}body")), None)
        if chosen is not None:
            return [part for part in parts if part.get("name") in chosen.split()]
        in_header = {header.get("part") for header in bound.iterfind(f"{WSDL}{side}//{{*}}header")}
        return [part for part in parts if part.get("name") not in in_header] or parts[: len(parts) == 1]
