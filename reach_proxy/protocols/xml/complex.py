"""Fills the table of one complex type from its declaration, its bases and its groups."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from reach_proxy.protocols.xml.builtins import STRING
from reach_proxy.protocols.xml.content import Particle
from reach_proxy.protocols.xml.document import (
    XS,
    Element,
    documentation,
    is_name,
    is_true,
    local_name,
    name_of,
    namespace_of,
)
from reach_proxy.protocols.xml.index import XMIME
from reach_proxy.protocols.xml.model import ANY, ANY_TYPE, VALUE, Complex, Field, Simple, Wildcard, free_key
from reach_proxy.protocols.xml.simple import restricted

if TYPE_CHECKING:
    from reach_proxy.protocols.xml.xsd import Schemas

_GROUPS = ("sequence", "choice", "all", "group")
_PARTICLES = tuple(XS + name for name in (*_GROUPS, "element", "any"))


class Filling:
    def __init__(self, schemas: Schemas, made: Complex) -> None:
        self._schemas = schemas
        self._index = schemas.index
        self._made = made
        self._keys: set[str] = set()

    def fill(self, node: Element) -> None:
        made = self._made
        made.content = self._add(node)
        if made.text or (made.mixed and VALUE not in self._keys):
            self._keys.add(VALUE)
        for field in made.elements.values():
            field.least, field.most = made.content.bounds[field.key]
        for field in made.attributes.values():
            field.key = free_key(f"{field.key}_attribute" if field.key in self._keys else field.key, self._keys)
            self._keys.add(field.key)
        made.interleaves = made.content.has_many_orders

    def _add(self, node: Element) -> Particle:
        """Adds what `node` declares, its base's declarations first."""
        made, content = self._made, Particle()
        made.mixed |= is_true(node.get("mixed"))
        for child in node.iterchildren(XS + "*"):
            kind = name_of(child)
            if kind in ("complexContent", "simpleContent"):
                content.members.append(self._add(child))
            elif kind in ("extension", "restriction"):
                content.members += [self._inherit(child), self._add(child)]
            elif kind in _GROUPS:
                content.members.append(self._particle(child) or Particle())
            elif kind == "attributeGroup":
                if (group := self._referred(child, kind)) is not None:
                    self._add(group)
            elif kind == "attribute" and self._has_name(child):
                self._attribute(child)
            elif kind in ("attribute", "anyAttribute"):
                made.any_attribute = True
        return content

    def _has_name(self, node: Element) -> bool:
        name = (node.get("ref", "").rpartition(":")[2] or node.get("name", "")).strip()
        if not (is_sound := is_name(name)):
            self._schemas.problems.append(f"the {name_of(node)} on line {node.sourceline} has no name that XML allows")
        return is_sound

    def _referred(self, node: Element, kind: str) -> Element | None:
        return self._schemas.declaration(kind, self._index.name_in(node.get("ref", ""), node), node)

    def _inherit(self, derivation: Element) -> Particle:
        made, inherited, was_mixed = self._made, Particle(), self._made.mixed
        name = self._index.name_in(derivation.get("base", ""), derivation)
        base = None if name.startswith(XS) else self._index.find("type", name, derivation)
        if base is not None and base.tag == XS + "complexType":
            inherited = self._add(base)
        elif isinstance(simple := self._schemas.type_named(name, derivation), Simple):
            made.text = simple
            if namespace_of(name) in XMIME:
                tag = f"{{{namespace_of(name)}}}contentType"
                made.attributes[tag] = Field("contentType", tag, STRING)
        elif name != XS + "anyType" or not len(derivation):
            made.wildcard, made.any_attribute, made.mixed = self._wildcard(derivation, is_strict=False), True, True
            inherited = Particle(0, math.inf, ANY)
        if name_of(derivation) == "extension":
            return inherited
        made.elements.clear()
        self._keys.clear()
        made.wildcard, made.any_attribute, made.mixed = None, False, was_mixed
        if next(derivation.iterancestors(XS + "simpleContent"), None) is not None:
            inline = self._schemas.type_at(derivation, "type")
            narrowed = inline if isinstance(inline, Simple) else made.text or STRING
            made.text, made.mixed = restricted(None, narrowed, derivation), False
        return Particle()

    def _attribute(self, node: Element) -> None:
        field = self._field(node, "attribute")
        if node.get("use") == "prohibited" or (_needs_dtd(field) and node.get("use") != "required"):
            self._made.attributes.pop(field.tag, None)
        else:
            field.least = int(node.get("use") == "required")
            self._made.attributes[field.tag] = field

    def _field(self, node: Element, kind: str) -> Field:
        if not node.get("ref"):
            return self._schemas.field(node, kind)
        if (declared := self._referred(node, kind)) is None:
            name = self._index.name_in(node.get("ref", ""), node)
            return Field(local_name(name), name, ANY_TYPE if kind == "element" else STRING)
        field = self._schemas.field(declared, kind)
        return replace(field, description=documentation(node) or field.description)

    def _particle(self, node: Element, *, is_branch: bool = False) -> Particle | None:
        """None for a branch of a choice that no message can take."""
        kind, (least, most) = name_of(node), _occurrences(node)
        if most == 0:
            return Particle()
        if kind == "any" or (kind == "element" and not self._has_name(node)):
            if self._made.wildcard is None or self._made.wildcard.needs_namespace:
                is_strict = kind == "any" and node.get("processContents", "strict") == "strict"
                self._made.wildcard = self._wildcard(node, is_strict=is_strict)
            return Particle(least, most, ANY)
        if kind == "element":
            fields = self._alternatives(node)
            possible = [field for field in fields if not _needs_dtd(field)]
            if not possible and (is_branch or not least):
                return None if least else Particle()
            keys = [self._key_for(field) for field in possible or fields]
            if len(keys) == 1:
                return Particle(least, most, keys[0])
            return Particle(least, most, members=[Particle(key=key) for key in keys], is_choice=True)
        holder = self._referred(node, kind) if kind == "group" else node
        nodes = () if holder is None else holder.iterchildren(*_PARTICLES)
        members = (self._particle(each, is_branch=kind == "choice") for each in nodes)
        return Particle(least, most, members=list(filter(None, members)), is_choice=kind == "choice")

    def _alternatives(self, node: Element) -> list[Field]:
        """The element and the members of its substitution group, less the abstract ones."""
        field = self._field(node, "element")
        if not node.get("ref") or not (names := self._index.substitutes_for(field.tag)):
            return [field]
        declared = (self._index.get("element", name) for name in (field.tag, *names))
        concrete = [each for each in declared if each is not None and not is_true(each.get("abstract"))]
        return [self._schemas.field(each, "element") for each in concrete] or [field]

    def _key_for(self, field: Field) -> str:
        known = self._made.elements.setdefault(field.tag, field)
        if known is field:
            field.key = free_key(field.key, self._keys)
            self._keys.add(field.key)
        known.nillable |= field.nillable
        return known.key

    def _wildcard(self, node: Element, *, is_strict: bool) -> Wildcard:
        own, allowed = self._index.namespace_at(node), node.get("namespace", "").split() or ["##any"]
        declared = self._index.elements if is_strict else {}
        if allowed == ["##other"]:
            other = next((each for each in declared if each not in (own, "")), "")
            return Wildcard(other, is_strict, needs_namespace=not other)
        if allowed == ["##any"]:
            is_qualified = self._index.schema_of(node).get("elementFormDefault") == "qualified"
            namespaces = [own if is_qualified else "", own, *declared]
        else:
            namespaces = [{"##targetNamespace": own, "##local": ""}.get(each, each) for each in allowed]
        return Wildcard(next((each for each in namespaces if each in declared), namespaces[0]), is_strict)


def _needs_dtd(field: Field) -> bool:
    return isinstance(field.type, Simple) and field.type.needs_dtd


def _occurrences(node: Element) -> tuple[int, float]:
    least, most = node.get("minOccurs", "1").strip(), node.get("maxOccurs", "1").strip()
    fewest = int(least) if least.isdecimal() else 0
    if not most.isdecimal():
        return fewest, math.inf
    return fewest, max(int(most), fewest) if int(most) else 0
