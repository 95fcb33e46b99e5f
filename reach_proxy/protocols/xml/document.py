"""Parses XML without fetching anything, and resolves the names inside it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Literal, TypeAlias

from lxml import etree

from reach_proxy.mapping.text import to_utf8

if TYPE_CHECKING:
    Element: TypeAlias = etree._Element
else:
    Element = etree._Element

XS = "{http://www.w3.org/2001/XMLSchema}"
XSI = "{http://www.w3.org/2001/XMLSchema-instance}"
XSI_NIL, XSI_TYPE = XSI + "nil", XSI + "type"
ENC = "{http://schemas.xmlsoap.org/soap/encoding/}"
ENC12 = "{http://www.w3.org/2003/05/soap-encoding}"
XML_NAMESPACE = "http://www.w3.org/XML/1998/namespace"

# A declaration that can be read as ASCII is not in UTF-16, though .NET's StringWriter makes it say so.
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]{0,100}encoding\s*=\s*["'](?!(?i:utf-?16))([\w.:-]+)""")
_DRAFT_SCHEMA = re.compile(rb"""(xmlns(?::[\w.-]+)?\s*=\s*["']http://www\.w3\.org/)(?:1999|2000/10)(/XMLSchema)""")
_STRAY = bytes(set(range(32)) - set(b"\t\n\r"))
_STRAY_REFERENCE = re.compile(
    rb"(<!\[CDATA\[.*?(?:\]\]>|\Z))|\xef\xbf[\xbe\xbf]"
    rb"|&#(?:x0*(?i:[0-8bcef]|1[0-9a-f]|fff[ef])|0*(?:[0-8]|1[124-9]|2[0-9]|3[01]|6553[45]));",
    re.DOTALL,
)
_BEFORE_THE_START = b" \t\r\n\xef\xbb\xbf"


def parse_message(content: bytes, *charsets: str | None) -> Element:
    """`charsets` outrank the XML declaration. Raises `ValueError`, also for a message that uses entities."""
    root = _parse(content, charsets, entities=False)
    dtd = root.getroottree().docinfo.internalDTD
    if dtd is not None and (dtd.entities() or next(root.iter(etree.Entity), None) is not None):
        raise ValueError("it uses DTD entities, which are never expanded")
    return root


def parse_description(content: bytes) -> Element:
    """A WSDL or schema. Some of the W3C's own use entities, so those that the file itself defines are expanded."""
    return _parse(content, (), entities="internal")


def _parse(content: bytes, charsets: tuple[str | None, ...], entities: Literal[False, "internal"]) -> Element:
    declared = _DECLARED_ENCODING.match(content)
    utf8 = to_utf8(content, *charsets, declared[1].decode() if declared else None)
    if _DRAFT_SCHEMA.search(utf8, 0, 2000):
        utf8 = _DRAFT_SCHEMA.sub(rb"\g<1>2001\2", utf8)
    parser = etree.XMLParser(
        encoding="utf-8",
        resolve_entities=entities,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
        huge_tree=True,
    )
    try:
        return etree.fromstring(utf8, parser)
    except etree.XMLSyntaxError:
        utf8 = _STRAY_REFERENCE.sub(rb"\1", utf8.translate(None, _STRAY)).lstrip(_BEFORE_THE_START)
    try:
        return etree.fromstring(utf8, parser)
    except etree.XMLSyntaxError as error:
        raise ValueError(f"it is not well-formed XML: {error.msg}") from error


def tag_of(element: Element) -> str:
    return str(element.tag)


def local_name(name: str) -> str:
    return name.rpartition("}")[2]


def name_of(element: Element) -> str:
    return local_name(str(element.tag))


def namespace_of(name: str) -> str:
    return name[1:].rpartition("}")[0] if name[:1] == "{" else ""


def qualified(namespace: str | None, name: str) -> str:
    return f"{{{namespace}}}{name}" if namespace else name


def in_full(name: str) -> str:
    """With braces even for no namespace, so that it cannot be taken for a local name."""
    return name if name[:1] == "{" else "{}" + name


def resolve(prefixed: str, scope: Element) -> str:
    """`p:name` → `{namespace}name`."""
    prefix, _, name = prefixed.strip().rpartition(":")
    return qualified(XML_NAMESPACE if prefix == "xml" else scope.nsmap.get(prefix or None), name)


def is_true(text: str | None) -> bool:
    return text is not None and text.strip() in ("true", "1")


def is_nil(element: Element) -> bool:
    return is_true(element.get(XSI_NIL) or element.get(XSI + "null"))


def documentation(node: Element) -> str:
    """Of a declaration in a schema or a WSDL, as one line."""
    for child in node.iterchildren(XS + "annotation", "{*}documentation"):
        texts = (text for each in child.iter("{*}documentation") for text in each.itertext())
        return " ".join(" ".join(texts).split())
    return ""
