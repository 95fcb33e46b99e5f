"""Indexes the global declarations of schema documents, with all that they import and include."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy

from reach_proxy.protocols.xml.document import (
    ENC,
    ENC12,
    XML_NAMESPACE,
    XS,
    Element,
    is_name,
    is_true,
    local_name,
    name_of,
    namespace_of,
    qualified,
    resolve,
)
from reach_proxy.protocols.xml.sources import Documents

XMIME = ("http://www.w3.org/2005/05/xmlmime", "http://www.w3.org/2004/11/xmlmime")
SWA = "http://ws-i.org/profiles/basic/1.1/xsd"
KNOWN_NAMESPACES = frozenset(
    {XML_NAMESPACE, *XMIME, SWA, "http://schemas.xmlsoap.org/wsdl/", *map(namespace_of, (XS, ENC, ENC12))}
)
"""Their schemas are never loaded: what services use of them is built in."""


class Index:
    def __init__(self, documents: Documents | None = None) -> None:
        self._documents = documents
        self._added: set[tuple[Element, str]] = set()
        self._namespaces: dict[Element, str] = {}
        self._globals: dict[tuple[str, str], Element] = {}
        self._by_local_name: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._redefined: dict[Element, Element] = {}
        self._derived: dict[str, list[str]] = defaultdict(list)
        self._elements_in: dict[str, list[str]] = defaultdict(list)
        self._substitutes: dict[str, list[str]] = defaultdict(list)

    def add(self, schema: Element, location: str = "", including: str = "") -> None:
        namespace = schema.get("targetNamespace") or including
        if (schema, namespace) in self._added:
            return
        self._added.add((schema, namespace))
        if schema in self._namespaces:
            # A document with no namespace of its own takes that of each schema that includes it.
            schema = deepcopy(schema)
        self._namespaces[schema] = namespace
        for node in schema.iterchildren(XS + "*"):
            if node.get("name"):
                self._declare(node, namespace)
            elif self._documents and name_of(node) in ("import", "include", "redefine", "override"):
                self._follow(self._documents, node, location, namespace)

    def _follow(self, documents: Documents, node: Element, location: str, namespace: str) -> None:
        if node.get("namespace") in KNOWN_NAMESPACES:
            return
        including = "" if name_of(node) == "import" else namespace
        if node.get("schemaLocation", "").strip():
            root, found_at = documents.follow(node, "schemaLocation", location)
        elif node.get("namespace") in documents.catalog:
            root, found_at = documents.follow(node, "namespace", location)
        else:
            return
        for schema in root.iter(XS + "schema"):
            self.add(schema, found_at, including)
        for replacement in node.iterchildren(XS + "*"):
            key = (_kind_of(replacement), qualified(namespace, replacement.get("name", "")))
            if key in self._globals:
                self._redefined[replacement], self._globals[key] = self._globals[key], replacement

    def _declare(self, node: Element, namespace: str) -> None:
        kind, name = _kind_of(node), qualified(namespace, node.get("name", "").strip())
        is_unfit = kind in ("element", "attribute") and not is_name(node.get("name", "").strip())
        if is_unfit or self._globals.setdefault((kind, name), node) is not node:
            return
        self._by_local_name[kind, local_name(name)].append(name)
        if kind == "element" and not is_true(node.get("abstract")):
            self._elements_in[namespace].append(name)
        for head in node.get("substitutionGroup", "").split():
            self._substitutes[self.name_in(head, node)].append(name)
        if node.tag == XS + "complexType" and (derivation := _derivation_in(node)) is not None:
            self._derived[self.name_in(derivation.get("base", ""), derivation)].append(name)

    def schema_of(self, node: Element) -> Element:
        return next(node.iterancestors(XS + "schema"))

    def namespace_at(self, node: Element) -> str:
        return self._namespaces[self.schema_of(node)]

    def name_in(self, reference: str, scope: Element) -> str:
        name = resolve(reference, scope)
        if name[:1] != "{" and not (schema := self.schema_of(scope)).get("targetNamespace"):
            return qualified(self._namespaces[schema], name)
        return name

    def get(self, kind: str, name: str) -> Element | None:
        return self._globals.get((kind, name))

    def named(self, kind: str, local: str) -> list[str]:
        return self._by_local_name.get((kind, local), [])

    def find(self, kind: str, name: str, scope: Element | None = None) -> Element | None:
        """Hand-written documents get prefixes wrong, so a local name that is unique will do."""
        node = self.get(kind, name)
        if node is None and len(same := self.named(kind, local_name(name))) == 1:
            node = self.get(kind, same[0])
        if node is None or node not in self._redefined or scope is None or scope.get("type"):
            return node
        # A redefinition builds on its old self, but an element inside it has the new type.
        return self._redefined[node] if node in scope.iterancestors() else node

    def name_of(self, node: Element) -> str:
        return qualified(self.namespace_at(node), node.get("name", "").strip())

    @property
    def elements(self) -> Mapping[str, list[str]]:
        """The global elements that are not abstract, by namespace."""
        return self._elements_in

    def blocked_by(self, node: Element) -> frozenset[str]:
        """The ways of standing in for an element or type that its declaration forbids."""
        words = node.get("block", self.schema_of(node).get("blockDefault", ""))
        return frozenset(words.replace("#all", "extension restriction substitution").split())

    def derived_from(self, name: str, blocked: frozenset[str] = frozenset()) -> list[str]:
        derived = _descendants(self._derived, name)
        return [each for each in derived if not blocked or blocked.isdisjoint(self._methods(each, name))]

    def substitutes_for(self, name: str) -> list[str]:
        members, head = _descendants(self._substitutes, name), self.get("element", name)
        if not members or head is None or not (blocked := self.blocked_by(head)):
            return members
        base = self._type_name(head)
        types = ((each, self._type_name(self._globals["element", each])) for each in members)
        return [each for each, own in types if blocked.isdisjoint({"substitution", *self._methods(own, base)})]

    def _type_name(self, element: Element) -> str:
        return self.name_in(reference, element) if (reference := element.get("type")) else ""

    def _methods(self, name: str, ancestor: str) -> list[str]:
        """`extension` or `restriction` for each step between two named types."""
        steps: dict[str, str] = {}
        while name and ancestor and name != ancestor and name not in steps:
            if (node := self.get("type", name)) is None or (derivation := _derivation_in(node)) is None:
                return [*steps.values(), "restriction"]
            steps[name] = name_of(derivation)
            name = self.name_in(derivation.get("base", ""), derivation)
        return list(steps.values())


def _derivation_in(type_: Element) -> Element | None:
    content = next(type_.iterchildren(XS + "complexContent", XS + "simpleContent"), type_)
    return next(content.iterchildren(XS + "extension", XS + "restriction"), None)


def _kind_of(node: Element) -> str:
    return "type" if name_of(node).endswith("Type") else name_of(node)


def _descendants(children: dict[str, list[str]], name: str) -> list[str]:
    found = [name]
    seen = {name}
    for each in found:
        found += [child for child in children.get(each, ()) if child not in seen]
        seen.update(children.get(each, ()))
    return found[1:]
