"""JSON → XML by the tables. Strict: the value has already been held to the type's JSON Schema."""

from __future__ import annotations

import re
from collections import Counter

from lxml import etree

from reach_proxy.call import Failure
from reach_proxy.protocols.xml.document import XML_NAMESPACE, XSI, local_name, namespace_of, parse_message
from reach_proxy.protocols.xml.model import ANY, ORDER, TYPE, VALUE, Complex, Simple, Type, arrange
from reach_proxy.values import Json, JsonObject, as_text

_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_IN_TEXT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_IN_ATTRIBUTE = _IN_TEXT | str.maketrans({'"': "&quot;", "\n": "&#10;", "\t": "&#9;"})


class Writer:
    """Writes one document. Every namespace gets a prefix, and all are declared on the root."""

    def __init__(self) -> None:
        self._prefixes: dict[str, str] = {}

    def name(self, tag: str) -> str:
        namespace = namespace_of(tag)
        if not namespace:
            return tag
        prefix = (
            "xml" if namespace == XML_NAMESPACE else self._prefixes.setdefault(namespace, f"n{len(self._prefixes)}")
        )
        return f"{prefix}:{local_name(tag)}"

    def root(self, tag: str, content: str) -> str:
        name = self.name(tag)
        declarations = (f' xmlns:{prefix}="{uri.translate(_IN_ATTRIBUTE)}"' for uri, prefix in self._prefixes.items())
        return f"<{name}{''.join(declarations)}>{content}</{name}>"

    def wrap(self, tag: str, content: str) -> str:
        return f"<{self.name(tag)}>{content}</{self.name(tag)}>"

    def element(self, tag: str, type_: Type, value: Json) -> str:
        name = self.name(tag)
        if value is None:
            return f'<{name} {self.name(XSI + "nil")}="true"/>'
        if isinstance(type_, Simple):
            return f"<{name}>{_text(tag, value, _IN_TEXT)}</{name}>"
        attributes = ""
        if value.get(TYPE) in type_.derived:
            type_ = type_.derived[value[TYPE]]
            attributes = f' {self.name(XSI + "type")}="{self.name(type_.name or "")}"'
        for field in type_.attributes.values():
            if value.get(field.key) is not None:
                attributes += f' {self.name(field.tag)}="{_text(field.tag, value[field.key], _IN_ATTRIBUTE)}"'
        return f"<{name}{attributes}>{self.content(tag, type_, value)}</{name}>"

    def content(self, tag: str, type_: Complex, value: JsonObject) -> str:
        if type_.text:
            return _text(tag, value.get(VALUE, ""), _IN_TEXT)
        written = {ANY: [_foreign(text) for text in value.get(ANY, ())]}
        for field in type_.elements.values():
            if field.key in value:
                items = value[field.key] if field.repeats else [value[field.key]]
                written[field.key] = [self.element(field.tag, field.type, item) for item in items]
        left = Counter({key: len(items) for key, items in written.items()})
        order = value.get(ORDER) or arrange(type_.content, dict(left))
        if Counter(order) != left:
            names = ", ".join((left - Counter(order)) or Counter(order) - left)
            raise Failure.invalid_field(names, f"cannot stand in {local_name(tag)} beside the other fields")
        queues = {key: iter(items) for key, items in written.items()}
        return "".join(next(queues[key]) for key in order)


def _text(tag: str, value: Json, escapes: dict[int, str]) -> str:
    text = as_text(value)
    if _FORBIDDEN.search(text):
        raise Failure.invalid_field(local_name(tag), "holds a control character, which XML cannot carry")
    return text.translate(escapes)


def _foreign(text: str) -> str:
    try:
        return etree.tostring(parse_message(text.encode(), "utf-8"), encoding="unicode")
    except ValueError as error:
        raise Failure.invalid_field(ANY, f"must hold XML elements: {error}") from error
