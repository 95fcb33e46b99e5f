"""What stands in the body for one side of an operation: one element's content, or the parts by name."""

from __future__ import annotations

from dataclasses import replace

from reach_proxy.protocols.soap.wsdl import BoundOperation, Side
from reach_proxy.protocols.xml.content import Particle
from reach_proxy.protocols.xml.document import ENC, ENC12, Element, local_name, name_of, qualified, resolve
from reach_proxy.protocols.xml.json_schema import schema_of
from reach_proxy.protocols.xml.model import ANY_TYPE, VALUE, Complex, Field
from reach_proxy.protocols.xml.reader import Reader
from reach_proxy.protocols.xml.writer import Writer
from reach_proxy.protocols.xml.xsd import Schemas
from reach_proxy.values import Json, JsonObject

_RPC_RESULT = "{http://www.w3.org/2003/05/soap-rpc}result"


def field_of(part: Element, schemas: Schemas, namespace: str = "") -> Field:
    """Keyed by the part's name. A part that has a type and no element gets an element of that name."""
    key = part.get("name", "").strip() or VALUE
    if reference := part.get("element"):
        name = resolve(reference, part)
        declared = schemas.element(name, exactly=False) or Field(key, name, ANY_TYPE)
        return replace(declared, key=key, least=1)
    type_ = schemas.type(resolve(part.get("type", ""), part), declared=True) if part.get("type") else ANY_TYPE
    return Field(key, qualified(namespace, key), type_, least=1)


class Body:
    def __init__(self, operation: BoundOperation, side: Side, schemas: Schemas) -> None:
        self._schemas = schemas
        self._is_rpc = operation.is_rpc
        self._parts: Complex | None = None
        fields = [field_of(part, schemas) for part in side.parts]
        if not operation.is_rpc and len(fields) == 1 and side.parts[0].get("element"):
            self.root = fields[0]
            return
        for field in fields:
            field.nillable |= side.is_encoded
        content = Particle(members=[Particle(key=field.key) for field in fields])
        self._parts = Complex(None, elements={field.tag: field for field in fields}, content=content)
        self.root = Field("", qualified(side.namespace, operation.name), self._parts)

    def schema(self) -> JsonObject:
        return schema_of(self.root, self._schemas)

    def write(self, writer: Writer, content: Json, attributes: str) -> str:
        if self._parts and not self._is_rpc:
            return writer.parts(self._parts, content)
        return writer.root(self.root, content, attributes)

    def read(self, reader: Reader, body: Element) -> JsonObject:
        if not len(body):
            return {}
        if self._parts and not self._is_rpc:
            if not self._parts.elements and len(body) == 1:
                return reader.children(body[0]) if len(body[0]) else reader.children(body)
            return reader.root(body, self.root)
        root = next((child for child in body if not _is_only_referred_to(child)), body[0])
        if self._parts:
            _match_accessors(root, self._parts)
        content = reader.root(root, self.root)
        if len(body) > 1 and not reader.references:
            body.remove(root)
            content = reader.children(body) | content
        return content


def _is_only_referred_to(element: Element) -> bool:
    return element.get(ENC + "root") == "0" or (name_of(element) == "multiRef" or bool(element.get(ENC12 + "id")))


def _match_accessors(wrapper: Element, parts: Complex) -> None:
    """In an rpc reply the name of the return value does not matter, and servers choose their own."""
    for marker in wrapper.findall(_RPC_RESULT):
        wrapper.remove(marker)
    present = {name_of(child) for child in wrapper}
    absent = [tag for tag in parts.elements if local_name(tag) not in present]
    strangers = [child for child in wrapper if name_of(child) not in parts.by_local_name]
    if absent and len(strangers) == 1:
        strangers[0].tag = absent[0]
