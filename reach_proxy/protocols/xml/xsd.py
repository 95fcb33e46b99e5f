"""Indexes schema documents at load, and compiles each type into tables when an operation first needs it."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace

from reach_proxy.protocols.xml.builtins import built_in, restricted
from reach_proxy.protocols.xml.document import XS, Element, local_name, qualified, resolve
from reach_proxy.protocols.xml.model import ANY, Complex, Field, Particle, Simple, Type
from reach_proxy.protocols.xml.sources import Documents

_GROUPS = ("sequence", "choice", "all", "group")


class Undefined(ValueError):
    """A schema refers to something that no document defines."""


def documentation(node: Element) -> str:
    found = node.find(f"{XS}annotation/{XS}documentation")
    found = node.find("{*}documentation") if found is None else found
    return "" if found is None else " ".join("".join(found.itertext()).split())


class Schemas:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._namespace_of: dict[Element, str] = {}
        self._globals: dict[tuple[str, str], Element] = {}
        self._derived: dict[str, list[str]] = defaultdict(list)
        self._types: dict[Element, Type] = {}

    def add(self, schema: Element, location: str, including: str = "") -> None:
        if schema in self._namespace_of:
            return
        self._namespace_of[schema] = namespace = schema.get("targetNamespace") or including
        for node in schema.iterchildren(XS + "*"):
            kind = local_name(str(node.tag))
            if kind in ("import", "include") and (reference := node.get("schemaLocation")):
                self.add(*self._documents.load(reference, location), namespace if kind == "include" else "")
            elif name := node.get("name"):
                kind = "type" if kind.endswith("Type") else kind
                self._globals.setdefault((kind, qualified(namespace, name)), node)
                if (derivation := node.find(f"{XS}complexContent/*[@base]")) is not None:
                    self._derived[resolve(derivation.get("base", ""), derivation)].append(qualified(namespace, name))

    def _global(self, kind: str, name: str) -> Element:
        if (kind, name) not in self._globals:
            raise Undefined(f"the {kind} {name} is not defined")
        return self._globals[kind, name]

    def _tag(self, node: Element, kind: str) -> str:
        schema = next(node.iterancestors(XS + "schema"))
        is_qualified = node.getparent() is schema or node.get("form", schema.get(f"{kind}FormDefault")) == "qualified"
        return qualified(self._namespace_of[schema] if is_qualified else "", node.get("name", ""))

    def element(self, name: str) -> Field:
        return self._field(self._global("element", name), "element")

    def type(self, name: str) -> Type:
        if name == XS + "anyType":
            return Complex(name, has_wildcard=True, content=Particle("key", 0, math.inf, ANY))
        return built_in(name) if name.startswith(XS) else self._compile(self._global("type", name), name)

    def _field(self, node: Element, kind: str) -> Field:
        if reference := node.get("ref"):
            node = self._global(kind, resolve(reference, node))
        type_ = self._type_of(node, "type", XS + ("anyType" if kind == "element" else "string"))
        nillable = node.get("nillable") in ("true", "1")
        return Field(
            node.get("name", ""), self._tag(node, kind), type_, nillable=nillable, description=documentation(node)
        )

    def _type_of(self, node: Element, attribute: str, default: str) -> Type:
        inline = next(node.iterchildren(XS + "complexType", XS + "simpleType"), None)
        if name := node.get(attribute):
            return self.type(resolve(name, node))
        return self.type(default) if inline is None else self._compile(inline, None)

    def _compile(self, node: Element, name: str | None) -> Type:
        if node not in self._types:
            if node.tag == XS + "simpleType":
                self._types[node] = self._simple(node, name)
            else:
                self._types[node] = made = Complex(name, documentation(node), node.get("abstract") in ("true", "1"))
                made.content = self._fill(made, node)
                for child in map(self.type, self._derived.get(name or "", ())):
                    if isinstance(child, Complex):
                        made.derived |= {local_name(child.name or ""): child, **child.derived}
        return self._types[node]

    def _simple(self, node: Element, name: str | None) -> Simple:
        restriction = node.find(XS + "restriction")
        base = None if restriction is None else self._type_of(restriction, "base", XS + "string")
        if restriction is None or not isinstance(base, Simple):
            return replace(built_in(XS + "string"), name=name)
        return restricted(name, base, [(local_name(str(each.tag)), each.get("value", "")) for each in restriction])

    def _fill(self, made: Complex, node: Element) -> Particle:
        """Adds what `node` declares, its base's declarations first."""
        content = Particle("sequence", 1, 1)
        for child in node.iterchildren(XS + "*"):
            kind = local_name(str(child.tag))
            if kind in ("complexContent", "simpleContent"):
                content.members.append(self._fill(made, child))
            elif kind in ("extension", "restriction"):
                base = resolve(child.get("base", ""), child)
                declared = None if base.startswith(XS) else self._global("type", base)
                if declared is not None and declared.tag == XS + "complexType":
                    inherited = self._fill(made, declared)
                    if kind == "extension":
                        content.members.append(inherited)
                    else:
                        made.elements.clear()
                elif isinstance(simple := self.type(base), Simple):
                    made.text = simple
                content.members.append(self._fill(made, child))
            elif kind in _GROUPS:
                content.members.append(self._particle(made, child, required=True, repeats=False))
            elif kind == "attributeGroup":
                self._fill(made, self._global(kind, resolve(child.get("ref", ""), child)))
            elif kind == "attribute" and child.get("use") != "prohibited":
                field = self._field(child, kind)
                field.required = child.get("use") == "required"
                made.attributes[field.tag] = field
        return content

    def _particle(self, made: Complex, node: Element, required: bool, repeats: bool) -> Particle:
        kind, least, limit = local_name(str(node.tag)), int(node.get("minOccurs", 1)), node.get("maxOccurs", "1")
        most = math.inf if limit == "unbounded" else int(limit)
        required, repeats = required and least > 0, repeats or most > 1
        if kind == "any":
            made.has_wildcard = True
            return Particle("key", least, most, ANY)
        if kind == "element":
            field = self._field(node, kind)
            known = made.elements.setdefault(field.tag, field)
            known.required, known.repeats = known.required or required, repeats or known is not field
            made.interleaves |= known is not field
            return Particle("key", least, most, known.key)
        holder = self._global(kind, resolve(node.get("ref", ""), node)) if kind == "group" else node
        nodes = list(holder.iterchildren(*(XS + name for name in (*_GROUPS, "element", "any"))))
        made.interleaves |= repeats and len(nodes) > 1
        required = required and (kind != "choice" or len(nodes) == 1)
        members = [self._particle(made, member, required, repeats) for member in nodes]
        return Particle("choice" if kind == "choice" else "sequence", least, most, members=members)
