"""Parses XML without expanding an entity or fetching anything, and resolves the names inside it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, TypeAlias

from lxml import etree

from reach_proxy.mapping.text import to_utf8

if TYPE_CHECKING:
    Element: TypeAlias = etree._Element
else:
    Element = etree._Element

XS = "{http://www.w3.org/2001/XMLSchema}"
XSI = "{http://www.w3.org/2001/XMLSchema-instance}"
XML_NAMESPACE = "http://www.w3.org/XML/1998/namespace"

_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]{0,100}encoding\s*=\s*["']([\w.:-]+)""")
_STRAY = bytes(set(range(32)) - set(b"\t\n\r"))


def parse_message(content: bytes, *charsets: str | None) -> Element:
    """`charsets` outrank the XML declaration. Raises `ValueError`."""
    declared = _DECLARED_ENCODING.match(content)
    utf8 = to_utf8(content, *charsets, declared[1].decode() if declared else None)
    parser = etree.XMLParser(
        encoding="utf-8", resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True, huge_tree=True
    )
    try:
        return etree.fromstring(utf8.translate(None, _STRAY).lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise ValueError(f"it is not well-formed XML: {error.msg}") from error


def local_name(name: str) -> str:
    return name.rpartition("}")[2]


def namespace_of(name: str) -> str:
    return name[1:].partition("}")[0] if name[:1] == "{" else ""


def qualified(namespace: str | None, name: str) -> str:
    return f"{{{namespace}}}{name}" if namespace else name


def resolve(prefixed: str, scope: Element) -> str:
    """`p:name` → `{namespace}name`."""
    prefix, _, name = prefixed.strip().rpartition(":")
    return qualified(XML_NAMESPACE if prefix == "xml" else scope.nsmap.get(prefix or None), name)


def is_nil(element: Element) -> bool:
    return element.get(XSI + "nil") in ("true", "1")
