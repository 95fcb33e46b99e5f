"""SOAP encoding: references between elements, arrays, Apache's maps, and values that name their own types."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from reach_proxy.protocols.xml.builtins import natural_type
from reach_proxy.protocols.xml.document import (
    ENC,
    ENC12,
    XS,
    XSI_TYPE,
    Element,
    is_nil,
    resolve,
    tag_of,
)
from reach_proxy.protocols.xml.markup import Unfit
from reach_proxy.protocols.xml.model import ANY_TYPE, MAP, STRUCT, TYPE, VALUE, Array, Complex, Open, Simple, Type
from reach_proxy.protocols.xml.xsd import array_of
from reach_proxy.values import MAX_DEPTH, Json, JsonObject, PastLimit, TooDeep, as_text

if TYPE_CHECKING:
    from reach_proxy.protocols.xml.reader import Reader
    from reach_proxy.protocols.xml.writer import Writer

MAX_GROWTH, MIN_ROOM = 20, 2_000_000
"""References and sparse arrays may make a message this many times its size, or this many bytes."""
_NODE_BYTES = 20
_SIZE = re.compile(r"\[([0-9, ]{0,100})\]\s*$")


class References:
    def __init__(self, envelope: Element, size: int) -> None:
        self._envelope = envelope
        self._room = max(MIN_ROOM, MAX_GROWTH * size)
        self._by_id: dict[str | None, Element] | None = None
        self._open: set[Element] = set()

    def target_of(self, element: Element) -> Element | None:
        reference = element.get("href") or element.get(ENC12 + "ref")
        if not reference or len(element):
            return None
        if self._by_id is None:
            self._by_id = {_id_of(node): node for node in self._envelope.iter()}
        return self._by_id.get(reference.removeprefix("#"))

    def follow(self, target: Element, read: Callable[[], Json]) -> Json:
        """JSON has no cycles, so a reference to an enclosing value stays a reference."""
        if target in self._open:
            return {"_ref": _id_of(target)}
        if len(self._open) == MAX_DEPTH:
            raise TooDeep
        self.spend(sum(_NODE_BYTES + len(node.text or "") for node in target.iter()))
        self._open.add(target)
        value = read()
        self._open.remove(target)
        return value

    def spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise PastLimit(f"its references or arrays make it more than {MAX_GROWTH} times as large")


def _id_of(element: Element) -> str | None:
    return element.get("id") or element.get(ENC12 + "id")


def _says_array(element: Element) -> bool:
    return any(element.get(key) for key in (ENC + "arrayType", ENC12 + "itemType", ENC12 + "arraySize"))


def is_collection(element: Element, declared: Complex) -> bool:
    """PHP sends an array or a map wherever the program gave it one, whatever the WSDL says."""
    if element.get(XSI_TYPE, "").endswith(":Map"):
        return resolve(element.get(XSI_TYPE, ""), element) == MAP.name
    return _says_array(element) and not any(field.most > 1 for field in declared.fields)


def read_open(reader: Reader, element: Element) -> Json:
    if is_nil(element):
        return None
    if reader.references and reader.references.target_of(element) is not None:
        return reader.value(element, ANY_TYPE)
    given = element.get(XSI_TYPE)
    name = resolve(given, element) if given else tag_of(element)
    type_ = reader.schemas.type(name) if given or name.startswith((ENC, ENC12)) else ANY_TYPE
    if isinstance(type_, Complex) and not is_collection(element, type_):
        return {TYPE: reader.schemas.label_of(name), **reader.value(element, type_)}
    if isinstance(type_, Array) or type_ is MAP or (isinstance(type_, Simple) and not len(element)):
        return reader.value(element, type_)
    if _says_array(element):
        return read_array(reader, element, Array(None, ANY_TYPE))
    if not len(element):
        return {} if type_ is STRUCT else element.text or ""
    return reader.children(element)


def read_map(reader: Reader, element: Element) -> Json:
    entries = [(item.find("{*}key"), item.find("{*}value")) for item in element]
    fields = {}
    for key, value in entries:
        if key is None:
            return reader.children(element)
        fields[as_text(read_open(reader, key))] = None if value is None else read_open(reader, value)
    return fields


def read_array(reader: Reader, element: Element, declared: Array) -> Json:
    if element.get(XSI_TYPE, "").endswith(":Map"):
        return read_map(reader, element)
    stated = element.get(ENC + "arrayType") or element.get(ENC12 + "itemType") or ""
    item = declared.item
    if item is ANY_TYPE and stated:
        item = array_of(reader.schemas.type(resolve(stated.partition("[")[0], element)), stated).item
    read_item = read_open if item is ANY_TYPE else lambda reader, child: reader.value(child, item)
    items = [read_item(reader, child) for child in element]
    sizes = _numbers(stated) or [int(each) for each in element.get(ENC12 + "arraySize", "").split() if each.isdecimal()]
    if items and reader.references and (element.get(ENC + "offset") or element[0].get(ENC + "position")):
        items = _placed(reader.references, element, items, sizes)
    if len(sizes) > 1 and items and math.prod(sizes) == len(items):
        for size in reversed(sizes[1:]):
            items = [items[at : at + size] for at in range(0, len(items), size)]
    return items


def _numbers(brackets: str) -> list[int]:
    match = _SIZE.search(brackets)
    return [int(each) for each in re.findall("[0-9]+", match[1])] if match else []


def _placed(references: References, element: Element, items: list[Json], sizes: list[int]) -> list[Json]:
    """A sparse or partly sent array, with null in the gaps."""
    placed, position = {}, _flat_position(element.get(ENC + "offset", ""), sizes)
    for child, item in zip(element, items, strict=True):
        if stated := child.get(ENC + "position"):
            position = _flat_position(stated, sizes)
        placed[position] = item
        position += 1
    length = max(math.prod(sizes), max(placed) + 1)
    references.spend(length * len("null,"))
    return [placed.get(at) for at in range(length)]


def _flat_position(brackets: str, sizes: list[int]) -> int:
    return sum(number * math.prod(sizes[axis + 1 :]) for axis, number in enumerate(_numbers(brackets)))


def write_array(writer: Writer, tag: str, type_: Array, value: Json) -> str:
    items, sizes = [value], []
    for _ in range(type_.dimensions):
        if not all(isinstance(row, list) and len(row) == len(items[0]) for row in items):
            raise Unfit.because("must be a list" if type_.dimensions == 1 else "must be lists of equal length")
        sizes.append(str(len(items[0])) if items else "0")
        items = [item for row in items for item in row]
    encoding = writer.encoding or ENC
    attributes = writer.type_attribute(type_.name or encoding + "Array")
    if encoding == ENC:
        attributes += writer.attribute(ENC + "arrayType", f"{_item_name(writer, type_.item)}[{','.join(sizes)}]")
    else:
        attributes += writer.attribute(ENC12 + "itemType", writer.name(type_.item.name or XS + "anyType"))
        attributes += writer.attribute(ENC12 + "arraySize", " ".join(sizes))
    written = writer.each(items, lambda item: writer.element(type_.item_tag, type_.item, item))
    return writer.wrap(tag, "".join(written), attributes)


def _item_name(writer: Writer, item: Type) -> str:
    if isinstance(item, Array) and not item.name:
        return f"{_item_name(writer, item.item)}[{',' * (item.dimensions - 1)}]"
    return writer.name(item.name or XS + "anyType")


def write_open(writer: Writer, tag: str, declared: Open, value: Json) -> str:
    """An object is sent as a map, which PHP reads as an array, unless `_type` or the schema says otherwise."""
    if isinstance(value, list):
        return write_array(writer, tag, Array(None, ANY_TYPE), value)
    if not isinstance(value, dict):
        return writer.typed(tag, natural_type(value), value)
    if declared is MAP or (declared is not STRUCT and TYPE not in value):
        return writer.wrap(tag, _members(writer, value, _entry), writer.type_attribute(MAP.name))
    name = writer.checked(writer.schemas.name_of(str(value.get(TYPE, "Struct"))))
    type_, fields = writer.schemas.type(name), {key: item for key, item in value.items() if key != TYPE}
    if isinstance(type_, Open):
        return writer.wrap(tag, _members(writer, fields, _accessor), writer.type_attribute(name))
    return writer.typed(tag, type_, fields if isinstance(type_, Complex) else fields.get(VALUE))


def _members(writer: Writer, fields: JsonObject, write: Callable[[Writer, str, Json], str]) -> str:
    written = []
    for key, value in fields.items():
        try:
            written.append(write(writer, key, value))
        except Unfit as unfit:
            raise unfit.under(key) from None
    return "".join(written)


def _entry(writer: Writer, key: str, value: Json) -> str:
    return writer.wrap("item", writer.element("key", ANY_TYPE, key) + writer.element("value", ANY_TYPE, value))


def _accessor(writer: Writer, key: str, value: Json) -> str:
    return writer.element(writer.checked(key), ANY_TYPE, value)
