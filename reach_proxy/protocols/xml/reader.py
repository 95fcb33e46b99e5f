"""XML → JSON by the tables. Tolerant: order does not matter, and what the schema does not know is kept."""

from __future__ import annotations

from collections import Counter

from lxml import etree

from reach_proxy.protocols.xml.document import XSI, Element, is_nil, local_name
from reach_proxy.protocols.xml.model import ANY, ORDER, TYPE, VALUE, Complex, Simple, Type, arrange
from reach_proxy.protocols.xml.untyped import read_untyped
from reach_proxy.values import Json, JsonObject


def read(element: Element, type_: Type) -> Json:
    attributes = element.items()
    if attributes and is_nil(element):
        return None
    if isinstance(type_, Simple):
        return read_untyped(element) if len(element) else type_.parse(element.text or "")
    fields: JsonObject = {}
    if attributes:
        name = element.get(XSI + "type", "").rpartition(":")[2]
        if name in type_.derived:
            fields[TYPE], type_ = name, type_.derived[name]
        for tag, text in attributes:
            if (field := type_.attributes.get(tag)) and isinstance(field.type, Simple):
                fields[field.key] = field.type.parse(text)
            elif not tag.startswith(XSI):
                fields[local_name(tag)] = text
    if type_.text:
        fields[VALUE] = type_.text.parse(element.text or "")
    _read_children(element, type_, fields)
    return fields


def _read_children(element: Element, type_: Complex, fields: JsonObject) -> None:
    order, unknown = [], dict[str, list[Json]]()
    for child in element.iterchildren("*"):
        tag = str(child.tag)
        field = type_.elements.get(tag)
        if field is None and not type_.has_wildcard:
            field = next((each for each in type_.elements.values() if each.key == local_name(tag)), None)
        if field and (field.repeats or field.key not in fields):
            value = read(child, field.type)
            if field.repeats:
                fields.setdefault(field.key, []).append(value)
            else:
                fields[field.key] = value
            order.append(field.key)
        elif type_.has_wildcard:
            fields.setdefault(ANY, []).append(etree.tostring(child, encoding="unicode", with_tail=False))
            order.append(ANY)
        else:
            unknown.setdefault(local_name(tag), []).append(read(child, field.type) if field else read_untyped(child))
    for key, values in unknown.items():
        fields[key] = [fields[key], *values] if key in fields else values if len(values) > 1 else values[0]
    if type_.interleaves and order != arrange(type_.content, Counter(order)):
        fields[ORDER] = order
