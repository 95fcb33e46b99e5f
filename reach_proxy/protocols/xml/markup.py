"""Spells XML: names, escapes and namespace declarations. Text from a caller can only ever be text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import zip_longest

from lxml import etree

from reach_proxy.protocols.xml.document import ENC, ENC12, XML_NAMESPACE, XS, XSI, local_name, namespace_of
from reach_proxy.values import Json, JsonObject, shorten

_SPECIAL = re.compile('[&<>"\x00-\x1f\ud800-\udfff\ufffe\uffff]')
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_IN_TEXT = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_IN_ATTRIBUTE = _IN_TEXT | {'"': "&quot;", "\n": "&#10;", "\t": "&#9;"}
_CUSTOMARY_PREFIXES = {
    namespace_of(XS): "xsd",
    namespace_of(XSI): "xsi",
    namespace_of(ENC): "soapenc",
    namespace_of(ENC12): "enc",
    "http://schemas.xmlsoap.org/soap/envelope/": "soap",
    "http://www.w3.org/2003/05/soap-envelope": "env",
}


class Unfit(Exception):
    """A value that cannot be written. Each level that it passes on the way out adds itself to the fields' paths."""

    def __init__(self, faults: list[JsonObject]) -> None:
        self.faults = faults

    @classmethod
    def because(cls, problem: str, got: Json = None) -> Unfit:
        shown = {"got": shorten(got, 200)} if isinstance(got, str) else {}
        return cls([{"field": "", "problem": problem, **shown}])

    def under(self, step: str) -> Unfit:
        for fault in self.faults:
            rest = fault["field"]
            fault["field"] = f"{step}{'.' if rest and rest[0] != '[' else ''}{rest}"
        return self


def escape(text: str, escapes: dict[str, str] = _IN_TEXT) -> str:
    if not _SPECIAL.search(text):
        return text
    if _FORBIDDEN.search(text):
        raise Unfit.because("holds a control character, which XML cannot carry")
    for special, escaped in escapes.items():
        text = text.replace(special, escaped)
    return text


def weave(elements: list[str], texts: Json) -> str:
    """Mixed content: a text before each element, and one after the last."""
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise Unfit.because("must be a list of texts").under("_text")
    return "".join(escape(text) + element for text, element in zip_longest(texts, elements, fillvalue=""))


class Markup:
    """One document. Every namespace gets a prefix, and all are declared on the root."""

    def __init__(self) -> None:
        self._prefixes: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def name(self, tag: str) -> str:
        if tag not in self._names:
            namespace, name = namespace_of(tag), local_name(tag)
            if namespace == XML_NAMESPACE:
                name = f"xml:{name}"
            elif namespace:
                fresh = _CUSTOMARY_PREFIXES.get(namespace) or f"ns{len(self._prefixes)}"
                name = f"{self._prefixes.setdefault(namespace, fresh)}:{name}"
            self._names[tag] = name
        return self._names[tag]

    def checked(self, tag: Json) -> str:
        """For a tag that a caller gave."""
        try:
            if not isinstance(tag, str) or tag.removeprefix("{}") == "xmlns" or "/2000/xmlns/" in tag:
                raise ValueError
            return str(etree.Element(tag).tag)
        except ValueError:
            raise Unfit.because("is not a name that XML allows", tag) from None

    def checked_name(self, tag: Json) -> str:
        return self.name(self.checked(tag))

    def attribute(self, tag: str, text: str) -> str:
        return f' {self.name(tag)}="{escape(text, _IN_ATTRIBUTE)}"'

    def wrap(self, tag: str, content: str, attributes: str = "") -> str:
        name = self._names.get(tag) or self.name(tag)
        return f"<{name}{attributes}>{content}</{name}>" if content else f"<{name}{attributes}/>"

    def each(self, items: Iterable[Json], write: Callable[[Json], str]) -> list[str]:
        written: list[str] = []
        try:
            for item in items:
                written.append(write(item))  # noqa: PERF401
        except Unfit as unfit:
            raise unfit.under(f"[{len(written)}]") from None
        return written

    def declared(self, root: str) -> str:
        """The finished root element, with the declarations of all the prefixes in it."""
        end = re.split(r"[ />]", root, maxsplit=1)[0]
        declarations = (f' xmlns:{prefix}="{escape(uri, _IN_ATTRIBUTE)}"' for uri, prefix in self._prefixes.items())
        return f"{end}{''.join(declarations)}{root[len(end) :]}"
