"""Reads a WSDL 1.1 document and its imports: the ports, and how each operation is bound. No type is compiled here."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from reach_proxy.config.problems import Mistake
from reach_proxy.config.tree import suggest
from reach_proxy.protocols.documents import shown
from reach_proxy.protocols.xml.document import (
    XS,
    Element,
    documentation,
    is_name,
    local_name,
    name_of,
    qualified,
    resolve,
)
from reach_proxy.protocols.xml.index import KNOWN_NAMESPACES, Index
from reach_proxy.protocols.xml.model import free_key
from reach_proxy.protocols.xml.sources import Documents

WSDL = "{http://schemas.xmlsoap.org/wsdl/}"
_MIME_CONTENT = "{http://schemas.xmlsoap.org/wsdl/mime/}content"

Version = Literal["1.1", "1.2"]
_BINDINGS: dict[str, Version] = {
    "{http://schemas.xmlsoap.org/wsdl/soap/}binding": "1.1",
    "{http://schemas.xmlsoap.org/wsdl/soap12/}binding": "1.2",
}


@dataclass(frozen=True, slots=True)
class Port:
    service: str
    name: str
    node: Element
    binding: Element
    version: Version
    style: str
    address: str | None


@dataclass(frozen=True, slots=True)
class Side:
    """An operation's input or output."""

    parts: list[Element] = field(default_factory=list)
    """Those that go in the body."""
    headers: list[Element] = field(default_factory=list)
    namespace: str = ""
    is_encoded: bool = False


@dataclass(frozen=True, slots=True)
class BoundOperation:
    name: str
    description: str
    port: Port
    is_rpc: bool
    soap_action: str
    addressing_action: str
    input: Side
    output: Side | None
    """None for a one-way operation."""


class Wsdl:
    def __init__(self, location: str, documents: Documents) -> None:
        self.index = Index(documents)
        self.problems: list[str] = []
        self._documents = documents
        self._named: dict[tuple[str, str], Element] = {}
        self._by_local_name: dict[tuple[str, str], Element] = {}
        self.roots: list[Element] = []
        self._add(documents.load(location), location)
        if not self.roots:
            raise Mistake(f"{shown(location)} is a schema, not a WSDL; for plain XML use 'protocol: xml' with 'xsd'")

    def _add(self, root: Element, location: str) -> None:
        if root.tag == XS + "schema":
            self.index.add(root, location)
        elif root.tag != WSDL + "definitions":
            raise Mistake(f"{shown(location)} is not a WSDL 1.1 document; its root is <{name_of(root)}>")
        elif root not in self.roots:
            self.roots.append(root)
            for node in root.iterchildren(WSDL + "*"):
                self._add_child(node, root.get("targetNamespace"), location)

    def _add_child(self, node: Element, namespace: str | None, location: str) -> None:
        kind = name_of(node)
        if kind == "import" and node.get("location") and node.get("namespace") not in KNOWN_NAMESPACES:
            self._add(*self._documents.follow(node, "location", location))
        elif kind == "types":
            for schema in node.iterchildren(XS + "schema"):
                self.index.add(schema, location)
        elif (name := node.get("name")) is not None:
            self._named.setdefault((kind, qualified(namespace, name)), node)
            self._by_local_name.setdefault((kind, name), node)

    def _find(self, kind: str, node: Element, attribute: str) -> Element | None:
        name = resolve(node.get(attribute, ""), node)
        return self._named.get((kind, name), self._by_local_name.get((kind, local_name(name))))

    def _all(self, kind: str) -> list[Element]:
        return [node for (each, _), node in self._named.items() if each == kind]

    def ports(self, service: str | None = None, port: str | None = None) -> list[Port]:
        """Those with a SOAP binding. A binding that no service names counts as a port with no address."""
        found = list(self._ports())
        if not found:
            raise Mistake("the WSDL has no SOAP binding", "wsdl")
        for key, wanted, attribute in (("service", service, "service"), ("port", port, "name")):
            names = {getattr(each, attribute) for each in found}
            if wanted is not None and wanted not in names:
                raise Mistake(f"the WSDL has no SOAP {key} {wanted!r}{suggest(wanted, names - {''})}", key)
            found = [each for each in found if wanted in (None, getattr(each, attribute))]
        return found

    def _ports(self) -> Iterator[Port]:
        places = [
            (service.get("name", ""), port, self._find("binding", port, "binding"))
            for service in self._all("service")
            for port in service.iterchildren(WSDL + "port")
        ]
        in_use = {binding for *_, binding in places}
        places += [("", binding, binding) for binding in self._all("binding") if binding not in in_use]
        for service, port, binding in places:
            if binding is not None and (soap := next(binding.iterchildren(*_BINDINGS), None)) is not None:
                address = _attribute(port, "{*}address", "location").strip() or None
                version, style = _BINDINGS[str(soap.tag)], soap.get("style", "document")
                yield Port(service, port.get("name", ""), port, binding, version, style, address)

    def operations(self, ports: list[Port]) -> dict[str, BoundOperation]:
        """Each from the first port that offers it. An operation that cannot be sent is left out, in `problems`."""
        operations: dict[str, BoundOperation] = {}
        seen: set[Element] = set()
        for port in sorted(ports, key=lambda port: not (port.address or "").lower().startswith("http")):
            for abstract, bound in self._pairs(port.binding):
                if abstract not in seen:
                    seen.add(abstract)
                    name = abstract.get("name", "")
                    try:
                        operations[free_key(name, operations)] = self._bind(port, abstract, bound)
                    except Mistake as mistake:
                        self.problems.append(f"the operation {name} is left out: {mistake}")
        return operations

    def _pairs(self, binding: Element) -> Iterator[tuple[Element, Element]]:
        """Each operation's declaration and binding. Overloads are told apart by their inputs' names, else by order."""
        port_type = self._find("portType", binding, "type")
        declared: dict[str | None, list[Element]] = {}
        for abstract in () if port_type is None else port_type.iterchildren(WSDL + "operation"):
            declared.setdefault(abstract.get("name"), []).append(abstract)
        for bound in binding.iterchildren(WSDL + "operation"):
            if not (overloads := declared.get(bound.get("name"))):
                self.problems.append(f"the operation {bound.get('name')} is left out: no port type declares it")
                continue
            input_name = _attribute(bound, WSDL + "input", "name") if len(overloads) > 1 else None
            named = (
                each for each in overloads if input_name and _attribute(each, WSDL + "input", "name") == input_name
            )
            abstract = next(named, overloads[0])
            if len(overloads) > 1:
                overloads.remove(abstract)
            yield abstract, bound

    def _bind(self, port: Port, abstract: Element, bound: Element) -> BoundOperation:
        request = self._side(abstract, bound, "input")
        if request is None:
            raise Mistake("it has no input, so only the service can start it")
        is_rpc = (_attribute(bound, "{*}operation", "style") or port.style) == "rpc"
        if is_rpc:
            _check_name(abstract.get("name", ""))
        for part in request.parts:
            if not part.get("element"):
                _check_name(part.get("name", "").strip())
            elif self.index.find("element", name := resolve(part.get("element", ""), part)) is None:
                raise Mistake(f"the element {name} is not defined")
        action = _attribute(bound, "{*}operation", "soapAction")
        return BoundOperation(
            name=abstract.get("name", ""),
            description=documentation(abstract) or documentation(bound) or self._element_documentation(request),
            port=port,
            is_rpc=is_rpc,
            soap_action=action,
            addressing_action=_stated_action(abstract) or action or _default_action(abstract),
            input=request,
            output=self._side(abstract, bound, "output"),
        )

    def _element_documentation(self, side: Side) -> str:
        elements = (self.index.find("element", resolve(part.get("element", ""), part)) for part in side.parts[:1])
        return next((documentation(each) for each in elements if each is not None), "")

    def _side(self, abstract: Element, bound: Element, direction: str) -> Side | None:
        declared = abstract.find(WSDL + direction)
        if declared is None:
            return None
        message = self._find("message", declared, "message")
        if message is None and declared.get("message") and direction == "input":
            raise Mistake(f"the message {declared.get('message')} is not defined")
        details = [node for holder in bound.iterchildren(WSDL + direction) for node in holder.iter()]
        body = next((dict(node.items()) for node in details if name_of(node) == "body"), {})
        headers = [
            part
            for node in details
            if name_of(node) == "header"
            for part in _parts(self._find("message", node, "message"))
            if part.get("name") == node.get("part")
        ]
        if "parts" in body:
            parts = [part for part in _parts(message) if part.get("name") in body["parts"].split()]
        else:
            parts = [part for part in _parts(message) if part not in headers]
        if direction == "output" and body.get("use") != "encoded":
            # Nothing in a literal body stands for a part that travels as an attachment.
            attached = {node.get("part") for node in details if node.tag == _MIME_CONTENT}
            parts = [part for part in parts if part.get("name") not in attached]
        namespace = body.get("namespace", abstract.getroottree().getroot().get("targetNamespace", ""))
        return Side(parts, headers, namespace, body.get("use") == "encoded")


def _check_name(name: str) -> None:
    if not is_name(name):
        raise Mistake(f"it needs an element named {name!r}, which XML does not allow")


def _parts(message: Element | None) -> list[Element]:
    return [] if message is None else list(message.iterchildren(WSDL + "part"))


def _attribute(parent: Element, tag: str, name: str) -> str:
    return next((child.get(name, "") for child in parent.iterchildren(tag)), "")


def _stated_action(abstract: Element) -> str:
    attributes = (pair for node in abstract.iterchildren(WSDL + "input") for pair in node.items())
    return next((value for key, value in attributes if local_name(key) == "Action"), "")


def _default_action(abstract: Element) -> str:
    """WS-Addressing's pattern for an operation that states none."""
    port_type = next(abstract.iterancestors())
    namespace = abstract.getroottree().getroot().get("targetNamespace", "")
    suffix = "" if abstract.find(WSDL + "output") is None else "Request"
    message = _attribute(abstract, WSDL + "input", "name") or abstract.get("name", "") + suffix
    return (":" if namespace.startswith("urn:") else "/").join(
        [namespace.rstrip("/"), port_type.get("name", ""), message]
    )
