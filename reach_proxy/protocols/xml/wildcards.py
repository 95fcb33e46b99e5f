"""Content that a schema leaves open, as plain JSON that loses nothing.

Elements go by their local names, and a name that repeats gives a list. `_names` has the full name of each key that
is not simply in the surrounding namespace. `_attributes`, `_order`, `_text` and `_type` appear only when needed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable
from itertools import groupby
from typing import TYPE_CHECKING

from reach_proxy.protocols.xml.builtins import STRING, natural_type
from reach_proxy.protocols.xml.document import (
    XSI,
    XSI_NIL,
    XSI_TYPE,
    Element,
    in_full,
    is_nil,
    local_name,
    namespace_of,
    qualified,
    resolve,
    tag_of,
)
from reach_proxy.protocols.xml.markup import Unfit, escape, weave
from reach_proxy.protocols.xml.model import (
    ATTRIBUTES,
    NAMES,
    NIL,
    ORDER,
    RESERVED,
    TEXT,
    TYPE,
    VALUE,
    Complex,
    Open,
    Simple,
    free_key,
)
from reach_proxy.protocols.xml.simple import parse_in
from reach_proxy.protocols.xml.untyped import is_data
from reach_proxy.values import Json, JsonObject

if TYPE_CHECKING:
    from reach_proxy.protocols.xml.reader import Reader
    from reach_proxy.protocols.xml.writer import Writer


def read(reader: Reader, element: Element, *, is_typed_by_value: bool = False) -> Json:
    """`is_typed_by_value` is for `xs:anyType`, where the writer names the type that a JSON value suggests."""
    fields: JsonObject = {}
    type_ = None
    if given := element.get(XSI_TYPE):
        name = resolve(given, element)
        fields[TYPE], type_ = reader.schemas.label_of(name), reader.schemas.type(name)
        if not isinstance(type_, (Simple, Open)):
            value = reader.value(element, type_)
            return fields | (value if isinstance(value, dict) else {NIL: True} if value is None else {VALUE: value})
    if attributes := [(tag, text) for tag, text in element.items() if is_data(tag)]:
        fields[ATTRIBUTES] = read_attributes(attributes)
    if is_nil(element):
        return fields | {NIL: True} if fields else None
    if len(element):
        children = read_elements(reader, element, namespace_of(tag_of(element)))
        if children.keys() == {VALUE}:
            children[NAMES] = {VALUE: in_full(tag_of(element[0]))}
        return fields | children | texts_between(element)
    text = element.text or ""
    value = parse_in(type_, text, element) if isinstance(type_, Simple) else text
    is_plain = not fields or (is_typed_by_value and not attributes and natural_type(value) is type_)
    return value if is_plain else fields | {VALUE: value}


def texts_between(element: Element) -> JsonObject:
    texts = [element.text or "", *(child.tail or "" for child in element)]
    return {TEXT: texts} if any(text.strip() for text in texts) else {}


def _keys_for(tags: Iterable[str], namespace: str) -> tuple[dict[str, str], JsonObject]:
    """The key of each tag, and `_names` if any needs it."""
    keys: dict[str, str] = {}
    taken: set[str] = set()
    for tag in dict.fromkeys(tags):
        keys[tag] = free_key(local_name(tag), taken)
        taken.add(keys[tag])
    names = {key: in_full(tag) for tag, key in keys.items() if tag != qualified(namespace, key)}
    return keys, {NAMES: names} if names else {}


def read_attributes(attributes: list[tuple[str, str]]) -> JsonObject:
    keys, names = _keys_for((tag for tag, _ in attributes), "")
    return {keys[tag]: text for tag, text in attributes} | names


def read_elements(reader: Reader, children: Iterable[Element], namespace: str) -> JsonObject:
    tags = []
    groups: dict[str, list[Json]] = {}
    for child in children:
        tags.append(tag := tag_of(child))
        field = reader.schemas.element(tag)
        groups.setdefault(tag, []).append(reader.field(child, field) if field else read(reader, child))
    keys, extras = _keys_for(groups, namespace)
    if sum(1 for _ in groupby(tags)) > len(groups):
        extras[ORDER] = [keys[tag] for tag in tags]
    fields = {
        keys[tag]: values if len(values) > 1 or isinstance(values[0], list) else values[0]
        for tag, values in groups.items()
    }
    return fields | extras


def write(writer: Writer, tag: str, value: Json, *, is_typed_by_value: bool = False) -> str:
    if isinstance(value, list):
        raise Unfit.because("must be a single value or an object, not a list")
    if not isinstance(value, dict):
        write_value = writer.typed if is_typed_by_value and value not in (None, "") else writer.element
        return write_value(tag, natural_type(value), value)
    value, attributes, text_type = _without_marks(value), "", STRING
    if TYPE in value:
        name = writer.checked(writer.schemas.name_of(str(value[TYPE])))
        type_ = writer.schemas.type(name)
        if isinstance(type_, Complex):
            return writer.typed(tag, type_, {key: item for key, item in value.items() if key != TYPE})
        if not isinstance(type_, (Simple, Open)):
            return writer.element(tag, type_, value.get(VALUE))
        attributes, text_type = writer.type_attribute(name), type_ if isinstance(type_, Simple) else STRING
    if ATTRIBUTES in value:
        attributes += write_attributes(writer, value[ATTRIBUTES])
    is_text = value.keys() - RESERVED == {VALUE} and NAMES not in value
    if value.get(NIL) or (is_text and value[VALUE] is None):
        return writer.wrap(tag, "", attributes + writer.attribute(XSI_NIL, "true"))
    if is_text and (text_type is not STRING or not isinstance(value[VALUE], (dict, list))):
        return writer.wrap(tag, escape(writer.text(text_type, value[VALUE])), attributes)
    return writer.wrap(tag, weave(write_elements(writer, value, namespace_of(tag)), value.get(TEXT, [])), attributes)


def _without_marks(fields: JsonObject) -> JsonObject:
    """Takes the common spellings `@name` for an attribute and `#text` for the text."""
    if not any(key[:1] in ("@", "#") for key in fields) or ATTRIBUTES in fields or {"#text", VALUE} <= fields.keys():
        return fields
    rest = {VALUE if key == "#text" else key: item for key, item in fields.items() if key[:1] != "@"}
    return rest | {ATTRIBUTES: {key[1:]: item for key, item in fields.items() if key[:1] == "@"}}


def _tagged(writer: Writer, fields: Json, namespace: str) -> Iterable[tuple[str, str, Json]]:
    if not isinstance(fields, dict) or not isinstance(names := fields.get(NAMES, {}), dict):
        raise Unfit.because("must be an object")
    for key, value in fields.items():
        if key not in RESERVED:
            try:
                tag = writer.checked(names.get(key) or (key if key[:1] == "{" else qualified(namespace, key)))
            except Unfit as unfit:
                raise unfit.under(key) from None
            yield key, tag, value


def write_attributes(writer: Writer, attributes: Json, declared: Container[str] = ()) -> str:
    written = {}
    for key, tag, value in _tagged(writer, attributes, ""):
        if tag in declared or tag in written or tag.startswith(XSI):
            raise Unfit.because("is an attribute that has a place of its own").under(key)
        written[tag] = writer.attribute(tag, writer.text(STRING, value))
    return "".join(written.values())


def write_elements(writer: Writer, fields: Json, namespace: str) -> list[str]:
    written = {}
    for key, tag, value in _tagged(writer, fields, namespace):
        try:
            written[key] = _write_all(writer, tag, value)
        except Unfit as unfit:
            raise unfit.under(key) from None
    order = fields.get(ORDER)
    if not order:
        return [item for items in written.values() for item in items]
    counts = Counter({key: len(items) for key, items in written.items()})
    if not isinstance(order, list) or Counter(map(str, order)) != counts:
        raise Unfit.because("must name each element once; or leave it out").under(ORDER)
    queues = {key: iter(items) for key, items in written.items()}
    return [next(queues[str(key)]) for key in order]


def _write_all(writer: Writer, tag: str, value: Json) -> list[str]:
    field = writer.schemas.element(tag)

    def write_one(item: Json) -> str:
        return writer.element(tag, field.type, item) if field else write(writer, tag, item)

    return writer.each(value, write_one) if isinstance(value, list) else [write_one(value)]
