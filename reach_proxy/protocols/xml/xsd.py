"""Compiles a schema's declarations into tables, each when an operation first needs it.

A reference to something undefined is noted in `problems` and read as open content, so that the rest still serves.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from threading import RLock

from reach_proxy.protocols.xml.builtins import BUILT_IN, STRING, list_of
from reach_proxy.protocols.xml.complex import Filling
from reach_proxy.protocols.xml.document import (
    ENC,
    ENC12,
    XS,
    Element,
    documentation,
    in_full,
    is_true,
    local_name,
    namespace_of,
    qualified,
)
from reach_proxy.protocols.xml.identity import identities_in
from reach_proxy.protocols.xml.index import KNOWN_NAMESPACES, Index
from reach_proxy.protocols.xml.model import ANY_TYPE, DATASET, MAP, STRUCT, Array, Complex, Field, Simple, Type
from reach_proxy.protocols.xml.simple import restricted, union_of

_DIFFGRAM = "urn:schemas-microsoft-com:xml-diffgram-v1"
_RANK = re.compile(r"\[([^\]]*)\]")
_ARRAYS = (ENC + "Array", ENC12 + "Array", "{http://xml.apache.org/xml-soap}Vector")
_OPEN: dict[str, Type] = {"anyType": ANY_TYPE, "ur-type": ANY_TYPE, "Struct": STRUCT, "swaRef": STRING}
_ENCODED = {ENC + name: replace(each, name=ENC + name) for name, each in BUILT_IN.items()}
"""`soapenc:int` extends `xs:int`, so where the one is declared `xsi:type` cannot name the other."""


class Schemas:
    """Large replies are read in threads, so the public methods hand out only finished tables, under a lock."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self.problems: list[str] = []
        self._types: dict[Element, Type] = {}
        self._narrowed: dict[tuple[Element, frozenset[str]], Complex] = {}
        self._elements: dict[Element, Field] = {}
        self._unfilled: list[tuple[Complex, Element]] = []
        self._lock = RLock()

    def element(self, name: str, *, exactly: bool = True) -> Field | None:
        node = self.index.get("element", name) if exactly else self.index.find("element", name)
        if node is None:
            return None
        with self._lock:
            if node not in self._elements:
                self._elements[node] = self.field(node, "element")
                self._finish()
            return self._elements[node]

    def type(self, name: str, *, declared: bool = False) -> Type:
        """`declared` says that a description names it, not a message, so that its absence is a problem."""
        if not declared and self.index.get("type", name) is None:
            return _built_in(name) or ANY_TYPE
        with self._lock:
            made = self.type_named(name, None)
            self._finish()
            return made

    def label_of(self, name: str) -> str:
        """The shortest value of `_type` that `name_of` turns back into `name`."""
        return local_name(name) if self.name_of(local_name(name)) == name else in_full(name)

    def name_of(self, label: str) -> str:
        if label[:1] == "{":
            return label.removeprefix("{}")
        if label in BUILT_IN or label == "Struct":
            return (XS if label in BUILT_IN else ENC) + label
        return next(iter(self.index.named("type", label)), label)

    def _finish(self) -> None:
        while self._unfilled:
            made, node = self._unfilled.pop()
            try:
                Filling(self, made).fill(node)
            except RecursionError:
                self.problems.append(f"the type {made.name} is defined in terms of itself")

    def declaration(self, kind: str, name: str, scope: Element | None) -> Element | None:
        is_known = namespace_of(name) in KNOWN_NAMESPACES
        node = self.index.get(kind, name) if is_known else self.index.find(kind, name, scope)
        if node is None and not is_known:
            self.problems.append(f"the {kind} {name} is not defined")
        return node

    def field(self, node: Element, kind: str) -> Field:
        schema = self.index.schema_of(node)
        is_qualified = node.getparent() is schema or node.get("form", schema.get(f"{kind}FormDefault")) == "qualified"
        name = node.get("name", "").strip()
        return Field(
            name,
            qualified(self.index.namespace_at(node) if is_qualified else "", name),
            self._less_blocked(self._declared_type(node, kind), node),
            nillable=is_true(node.get("nillable")) and "fixed" not in node.attrib,
            description=documentation(node),
            default=node.get("fixed", node.get("default")),
            is_fixed="fixed" in node.attrib,
            identities=tuple(identities_in(node)) if len(node) else (),
        )

    def _less_blocked(self, type_: Type, element: Element) -> Type:
        """An element that blocks some of the derived types gets a table of its own, without them."""
        if not isinstance(type_, Complex) or not type_.derived or not type_.name:
            return type_
        node, blocked = self.index.get("type", type_.name), self.index.blocked_by(element)
        if node is None or blocked - {"substitution"} <= self.index.blocked_by(node):
            return type_
        if (node, blocked) not in self._narrowed:
            self._narrowed[node, blocked] = self._complex(node, type_.name, blocked)
        return self._narrowed[node, blocked]

    def _declared_type(self, node: Element, kind: str) -> Type:
        heads: list[Element] = []
        while (made := self.type_at(node, "type")) is None and (head := node.get("substitutionGroup")):
            heads.append(node)
            found = self.declaration(kind, self.index.name_in(head.split()[0], node), node)
            if found is None or found in heads:
                break
            node = found
        if kind == "element" and made in (None, BUILT_IN["anySimpleType"]):
            return ANY_TYPE
        return made or STRING

    def type_at(self, node: Element, attribute: str) -> Type | None:
        """The type that `attribute` names, or else the one that is written inside `node`."""
        if reference := node.get(attribute):
            return self.type_named(self.index.name_in(reference, node), node)
        inline = next(node.iterchildren(XS + "complexType", XS + "simpleType"), None)
        return None if inline is None else self._compile(inline)

    def type_named(self, name: str, scope: Element | None) -> Type:
        node = self.index.get("type", name)
        is_literal = node is not None and self.index.schema_of(node).get("elementFormDefault") == "qualified"
        if not is_literal and (made := _built_in(name)):
            return _ENCODED.get(name, made)
        if node is None and local_name(name) in BUILT_IN:
            return BUILT_IN[local_name(name)]
        node = self.declaration("type", name, scope)
        return ANY_TYPE if node is None else self._compile(node)

    def _compile(self, node: Element) -> Type:
        if node not in self._types:
            name = self.index.name_of(node) if node.get("name") else None
            # Stands in while the type is made, so that one that derives from itself comes to an end.
            self._types[node] = ANY_TYPE
            if node.tag == XS + "simpleType":
                self._types[node] = self._simple(node, name)
            elif _is_dataset(node):
                self._types[node] = DATASET
            else:
                self._types[node] = self._array(node, name) or self._complex(node, name)
        return self._types[node]

    def simple_at(self, node: Element, attribute: str) -> Simple:
        made = self.type_at(node, attribute)
        return made if isinstance(made, Simple) else STRING

    def _simple(self, node: Element, name: str | None) -> Simple:
        made = replace(STRING, name=name)
        for child in node.iterchildren(XS + "restriction", XS + "list", XS + "union"):
            if child.tag == XS + "restriction":
                made = restricted(name, self.simple_at(child, "base"), child)
            elif child.tag == XS + "list":
                made = list_of(name, self.simple_at(child, "itemType"))
            else:
                names = [self.index.name_in(each, child) for each in child.get("memberTypes", "").split()]
                members = [self.type_named(each, child) for each in names]
                members += map(self._compile, child.iterchildren(XS + "simpleType"))
                made = union_of(name, [each for each in members if isinstance(each, Simple)] or [STRING])
        if words := documentation(node):
            made.schema = made.schema | {"description": f"{words} {made.schema.get('description', '')}".rstrip()}
        return made

    def _complex(self, node: Element, name: str | None, blocked: frozenset[str] = frozenset()) -> Complex:
        made = Complex(name, documentation(node), is_true(node.get("abstract")))
        if name and (derived := self.index.derived_from(name, blocked | self.index.blocked_by(node))):
            counts = Counter(map(local_name, [name, *derived]))
            for each in [name, *derived]:
                if (found := self.index.get("type", each)) is not None and not is_true(found.get("abstract")):
                    made.derived[local_name(each) if counts[local_name(each)] == 1 else in_full(each)] = each
        self._unfilled.append((made, node))
        return made

    def _array(self, node: Element, name: str | None) -> Array | None:
        derivation = node.find(f"{XS}complexContent/*[@base]")
        if derivation is None or self.index.name_in(derivation.get("base", ""), derivation) not in _ARRAYS:
            return None
        made = self._types[node] = Array(name, ANY_TYPE)
        if (item := next(derivation.iter(XS + "element"), None)) is not None:
            made.item, made.item_tag = self.type_at(item, "type") or ANY_TYPE, item.get("name", "item")
            made.is_item_nillable = is_true(item.get("nillable"))
        for attribute in derivation.iter(XS + "attribute"):
            for key, text in attribute.items():
                if local_name(key) in ("arrayType", "itemType"):
                    item_type = self.type_named(self.index.name_in(text.partition("[")[0], attribute), attribute)
                    declared = array_of(item_type, text)
                    made.item, made.dimensions = declared.item, declared.dimensions
        return made


def array_of(innermost: Type, array_type: str) -> Array:
    """For `xs:int[][,]`, a table of arrays of integers: the last brackets are the array's own."""
    *inner, own = _RANK.findall(array_type) or [""]
    for rank in inner[:10]:
        innermost = Array(None, innermost, rank.count(",") + 1)
    return Array(None, innermost, own.count(",") + 1)


def _built_in(name: str) -> Type | None:
    if name in _ARRAYS:
        return Array(name, ANY_TYPE)
    if name == MAP.name:
        return MAP
    if namespace_of(name) in KNOWN_NAMESPACES:
        return BUILT_IN.get(local_name(name)) or _OPEN.get(local_name(name))
    return None


def _is_dataset(node: Element) -> bool:
    """.NET describes a DataSet as a schema followed by anything, and a DataTable by the diffgram's namespace."""
    members = node.findall(f"{XS}sequence/*")
    if len(members) != 2 or members[1].tag != XS + "any":
        return False
    return members[0].get("ref", "").endswith(":schema") or members[1].get("namespace") == _DIFFGRAM
