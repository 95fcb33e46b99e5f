"""XML → JSON by the tables. Tolerant: order does not matter, and what the schema does not know is kept."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from reach_proxy.protocols.xml import dataset, encoded, wildcards
from reach_proxy.protocols.xml.content import allows, arrange
from reach_proxy.protocols.xml.document import XSI_TYPE, Element, is_nil, local_name, name_of, resolve, tag_of
from reach_proxy.protocols.xml.model import (
    ANY,
    ATTRIBUTES,
    DATASET,
    MAP,
    NIL,
    ORDER,
    TEXT,
    TYPE,
    VALUE,
    Array,
    Complex,
    Field,
    Simple,
    Type,
    free_key,
)
from reach_proxy.protocols.xml.simple import parse_in
from reach_proxy.protocols.xml.untyped import is_data, read_untyped
from reach_proxy.values import Json, JsonObject

if TYPE_CHECKING:
    from reach_proxy.protocols.xml.xsd import Schemas


class Reader:
    """Reads one message. `references` is given for one in SOAP encoding."""

    def __init__(self, schemas: Schemas, references: encoded.References | None = None) -> None:
        self.schemas = schemas
        self.references = references

    def root(self, element: Element, field: Field) -> JsonObject:
        """An element's content as an object: what is no object itself stands under `value`."""
        value = self.field(element, field)
        if value is None and isinstance(field.type, Complex):
            return {NIL: True}
        return value if isinstance(value, dict) else {VALUE: value}

    def field(self, element: Element, field: Field) -> Json:
        if field.default is not None and not element.text and not len(element):
            element.text = field.default
        return self.value(element, field.type)

    def value(self, element: Element, type_: Type) -> Json:
        attributes = element.items()
        if attributes:
            if self.references and (referred := self.references.target_of(element)) is not None:
                return self.references.follow(referred, lambda: self.value(referred, type_))
            if is_nil(element):
                return self._nil(element, type_, attributes)
        if isinstance(type_, Complex):
            return self._object(element, type_, attributes)
        if isinstance(type_, Simple):
            return self._untyped(element) if len(element) else parse_in(type_, element.text or "", element)
        if isinstance(type_, Array):
            return encoded.read_array(self, element, type_)
        if type_ is MAP:
            return encoded.read_map(self, element)
        if self.references and type_ is not DATASET:
            return encoded.read_open(self, element)
        if dataset.is_dataset(element):
            return dataset.read(self, element)
        return wildcards.read(self, element, is_typed_by_value=True)

    def unknown(self, element: Element) -> Json:
        """An element that its parent's type does not declare."""
        if field := self.schemas.element(tag_of(element)):
            return self.field(element, field)
        return self._untyped(element)

    def _untyped(self, element: Element) -> Json:
        return encoded.read_open(self, element) if self.references else read_untyped(element)

    def children(self, parent: Element) -> JsonObject:
        """By name, for a parent that has no type, such as a fault's detail."""
        fields: JsonObject = {}
        self._keep_unknown(list(parent), fields, Complex(None))
        return fields

    def _nil(self, element: Element, type_: Type, attributes: list[tuple[str, str]]) -> Json:
        if not isinstance(type_, Complex) or self.references:
            return None
        fields: JsonObject = {}
        self._attributes(element, self._actual(element, type_, fields), attributes, fields)
        return fields | {NIL: True} if fields else None

    def _object(self, element: Element, type_: Complex, attributes: list[tuple[str, str]]) -> Json:
        fields: JsonObject = {}
        if attributes:
            if self.references and encoded.is_collection(element, type_):
                return encoded.read_open(self, element)
            type_ = self._actual(element, type_, fields)
            self._attributes(element, type_, attributes, fields)
        if not len(element):
            self._text(element, type_, fields)
        elif type_.is_plain:
            self._elements(element, type_, fields)
        elif dataset.is_dataset(element):
            return dataset.read(self, element)
        else:
            self._ordered_elements(element, type_, fields)
        return fields

    def _actual(self, element: Element, declared: Complex, fields: JsonObject) -> Complex:
        if not declared.derived or not (given := element.get(XSI_TYPE)):
            return declared
        label = given.strip().rpartition(":")[2]
        if label not in declared.derived:
            label = resolve(given, element)
        actual = self.schemas.type(declared.derived[label]) if label in declared.derived else declared
        if actual is declared or not isinstance(actual, Complex):
            return declared
        fields[TYPE] = label
        return actual

    def _attributes(
        self, element: Element, type_: Complex, attributes: list[tuple[str, str]], fields: JsonObject
    ) -> None:
        others = []
        for tag, text in attributes:
            if (field := type_.attributes.get(tag)) and isinstance(field.type, Simple):
                fields[field.key] = parse_in(field.type, text, element)
            elif field:
                fields[field.key] = text
            elif is_data(tag, is_encoded=self.references is not None):
                others.append((tag, text))
        if others and type_.any_attribute:
            fields[ATTRIBUTES] = wildcards.read_attributes(others)
        elif others:
            for tag, text in others:
                fields[free_key(local_name(tag), fields.keys() | type_.content.bounds.keys())] = text

    def _text(self, element: Element, type_: Complex, fields: JsonObject) -> None:
        text = element.text or ""
        if type_.text:
            if (value := parse_in(type_.text, text, element)) is not None:
                fields[VALUE] = value
        elif text.strip() or (text and type_.mixed):
            is_free = VALUE not in fields and VALUE not in type_.content.bounds
            fields |= {VALUE: text} if is_free else {TEXT: [text]}

    def _elements(self, element: Element, type_: Complex, fields: JsonObject) -> None:
        """Most of a large reply passes through this loop, so a leaf costs no call but its parser's."""
        declared, unknown = type_.elements, []
        for child in element:
            field = declared.get(child.tag) or type_.by_local_name.get(name_of(child))  # type: ignore[arg-type]
            if field is None:
                unknown.append(child)
                continue
            parse, key = field.parse, field.key
            if parse and (text := child.text) and not len(child):
                value = text if parse is str else parse(text)
            elif type(inner := field.type) is Complex and inner.is_plain and len(child) and not child.keys():
                self._elements(child, inner, value := {})
            else:
                value = self.field(child, field)
            if key not in fields:
                fields[key] = value if field.most == 1 else [value]
            elif field.most > 1:
                fields[key].append(value)
            else:
                unknown.append(child)
        if unknown:
            self._keep_unknown(unknown, fields, type_)

    def _ordered_elements(self, element: Element, type_: Complex, fields: JsonObject) -> None:
        order, others = [], []
        counts: Counter[str] = Counter()
        for child in element:
            field = type_.elements.get(tag_of(child))
            if field is None and type_.wildcard is None:
                field = type_.by_local_name.get(name_of(child))
            if field is None or (counts[field.key] >= field.most and (field.most == 1 or type_.wildcard is not None)):
                others.append(child)
                key = ANY
            elif field.most > 1:
                fields.setdefault(key := field.key, []).append(self.field(child, field))
            else:
                fields[key := field.key] = self.field(child, field)
            order.append(key)
            counts[key] += 1
        if type_.wildcard is None:
            self._keep_unknown(others, fields, type_)
        elif others:
            fields[ANY] = wildcards.read_elements(self, others, type_.wildcard.namespace)
        if type_.interleaves and len(counts) > 1 and _needs_stating(type_, order, counts):
            fields[ORDER] = order
        if type_.mixed:
            fields |= wildcards.texts_between(element)

    def _keep_unknown(self, children: list[Element], fields: JsonObject, type_: Complex) -> None:
        """An element that repeats though it should not becomes a list."""
        groups: dict[str, list[Json]] = {}
        for child in children:
            field = type_.elements.get(tag_of(child)) or type_.by_local_name.get(name_of(child))
            value = self.field(child, field) if field else self.unknown(child)
            groups.setdefault(field.key if field else name_of(child), []).append(value)
        for key, values in groups.items():
            if key in fields and key in type_.content.bounds:
                fields[key] = [fields[key], *values]
            else:
                fields[free_key(key, fields)] = values if len(values) > 1 else values[0]


def _needs_stating(type_: Complex, order: list[str], counts: Counter[str]) -> bool:
    return order != arrange(type_.content, counts) and allows(type_.content, order)
