"""Parses XML without fetching anything, and resolves the names inside it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Literal, TypeAlias

from lxml import etree

from reach_proxy.mapping.text import STRAY, to_utf8
from reach_proxy.values import MAX_DEPTH, PastLimit, TooDeep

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

MAX_ELEMENTS = 10_000_000
"""As many as libxml2's XPath holds at once."""

# A declaration that can be read as ASCII is not in UTF-16, though .NET's StringWriter makes it say so.
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]{0,100}encoding\s*=\s*["'](?!(?i:utf-?16))([\w.:-]+)""")
_DRAFT_SCHEMA = re.compile(rb"""(xmlns(?::[\w.-]+)?\s*=\s*["']http://www\.w3\.org/)(?:1999|2000/10)(/XMLSchema)""")
_TEXT_OR_DRAFT_SCHEMA = re.compile(rb"<!\[CDATA\[.*?(?:\]\]>|\Z)[^<]*|>[^<]+|" + _DRAFT_SCHEMA.pattern, re.DOTALL)
_STRAY_REFERENCE = re.compile(
    rb"(?P<cdata><!\[CDATA\[.*?(?:\]\]>|\Z))|\xef\xbf[\xbe\xbf]"
    rb"|(?P<halves>(?i:&#xd[89ab][0-9a-f]{2};&#xd[c-f][0-9a-f]{2};)|&#5[56][0-9]{3};&#5[67][0-9]{3};)"
    rb"|&#(?:x0*(?i:[0-8bcef]|1[0-9a-f]|fff[ef])|0*(?:[0-8]|1[124-9]|2[0-9]|3[01]|6553[45]));",
    re.DOTALL,
)
_MOST_LOGGED = 100
"""libxml2 stops reporting errors after so many, and one that it left out could be of any kind."""
_BEFORE_THE_START = b" \t\r\n\xef\xbb\xbf"
_IS_TOO_DEEP = f"boolean({'/*' * (MAX_DEPTH + 1)})"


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


def parse_written(document: str) -> Element:
    """One that the gateway wrote itself, which is not held to the limits of what it reads."""
    return _parse_tolerantly(document.encode(), entities=False)


def _parse(content: bytes, charsets: tuple[str | None, ...], entities: Literal[False, "internal"]) -> Element:
    declared = _DECLARED_ENCODING.match(content)
    utf8 = to_utf8(content, *charsets, declared[1].decode() if declared else None)
    if len(utf8) > MAX_ELEMENTS and utf8.count(b"<") - utf8.count(b"</") > MAX_ELEMENTS:
        raise PastLimit(f"it has more than {MAX_ELEMENTS} elements")
    if _DRAFT_SCHEMA.search(utf8, 0, 2000):
        utf8 = _TEXT_OR_DRAFT_SCHEMA.sub(lambda match: match[1] + b"2001" + match[2] if match[1] else match[0], utf8)
    root = _parse_tolerantly(utf8, entities)
    if len(utf8) > MAX_DEPTH * len("<a></a>") and root.xpath(_IS_TOO_DEEP):
        raise TooDeep
    return root


def _parse_tolerantly(utf8: bytes, entities: Literal[False, "internal"]) -> Element:
    try:
        return etree.fromstring(utf8, _parser(entities))
    except etree.XMLSyntaxError:
        utf8 = _STRAY_REFERENCE.sub(_mended, utf8.translate(None, STRAY)).lstrip(_BEFORE_THE_START)
    try:
        return etree.fromstring(utf8, parser := _parser(entities))
    except etree.XMLSyntaxError as error:
        if stopped_at_depth(parser):
            raise TooDeep from None
        faults = parser.error_log.filter_from_errors()
        if not 0 < len(faults) < _MOST_LOGGED or any(each.type_name != "WAR_NS_URI" for each in faults):
            raise ValueError(f"it is not well-formed XML: {error.msg}") from error
    # .NET and Java take any text as a namespace, and libxml2 only a URI.
    return etree.fromstring(utf8, _parser(entities, recover=True))


def stopped_at_depth(parser: etree.XMLParser | etree.HTMLParser) -> bool:
    """libxml2 reads no further than 2,048 levels."""
    return any(each.message.startswith("Excessive depth") for each in parser.error_log)


def _mended(match: re.Match[bytes]) -> bytes:
    """Axis writes a character beyond U+FFFF as a reference to each of its halves in UTF-16."""
    if not match["halves"]:
        return match["cdata"] or b""
    numbers = re.findall(rb"#(x?)(\w+)", match["halves"])
    halves = b"".join(int(digits, 16 if is_hex else 10).to_bytes(2) for is_hex, digits in numbers)
    return halves.decode("utf-16-be").encode()


def _parser(entities: Literal[False, "internal"], *, recover: bool = False) -> etree.XMLParser:
    return etree.XMLParser(
        encoding="utf-8",
        resolve_entities=entities,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
        huge_tree=True,
        recover=recover,
    )


def tag_of(element: Element) -> str:
    return str(element.tag)


def local_name(name: str) -> str:
    return name.rpartition("}")[2]


def name_of(element: Element) -> str:
    return local_name(str(element.tag))


def is_name(text: str) -> bool:
    """Whether an element or attribute can have it as its local name."""
    try:
        return etree.QName(None, text).localname == text
    except ValueError:
        return False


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
