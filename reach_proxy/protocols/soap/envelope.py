"""The SOAP envelope and its faults. Either version is read, whichever was sent."""

from __future__ import annotations

from reach_proxy.protocols.soap.wsdl import Version
from reach_proxy.protocols.xml.document import Element, name_of, namespace_of, tag_of
from reach_proxy.protocols.xml.reader import Reader
from reach_proxy.protocols.xml.wildcards import texts_between
from reach_proxy.protocols.xml.writer import Writer
from reach_proxy.values import Json, JsonObject

ENVELOPES = {"1.1": "{http://schemas.xmlsoap.org/soap/envelope/}", "1.2": "{http://www.w3.org/2003/05/soap-envelope}"}


def write_envelope(writer: Writer, version: Version, headers: str, body: str) -> str:
    namespace = ENVELOPES[version]
    header = writer.wrap(namespace + "Header", headers) if headers else ""
    return writer.declared(writer.wrap(namespace + "Envelope", header + writer.wrap(namespace + "Body", body)))


def open_envelope(root: Element) -> tuple[Element | None, Element]:
    """The header and the body."""
    body = _child(root, "Body")
    if body is None or name_of(root) != "Envelope":
        raise ValueError(f"it is not a SOAP envelope; its root is <{name_of(root)}>")
    return _child(root, "Header"), body


def _child(parent: Element | None, *names: str) -> Element | None:
    return None if parent is None else next(parent.iterchildren(*(f"{{*}}{name}" for name in names)), None)


def _text(element: Element | None) -> str:
    return "" if element is None else "".join(element.itertext()).strip()


def fault_in(body: Element) -> Element | None:
    """Some servers give the fault a name or namespace of their own. A service's own `Fault` element is data."""
    for child in body:
        if name_of(child).endswith("Fault"):
            is_soap = namespace_of(tag_of(child)) in (namespace_of(tag_of(body)), "")
            if is_soap or _child(child, "faultcode", "faultstring", "Reason") is not None:
                return child
    return None


def read_fault(reader: Reader, fault: Element) -> JsonObject:
    codes, level = [], _child(fault, "Code")
    while level is not None:
        codes.append(_text(_child(level, "Value")))
        level = _child(level, "Subcode")
    texts = [] if (reason := _child(fault, "Reason")) is None else list(reason) or [reason]
    english = [text for text in texts if any(value.startswith("en") for value in text.values())]
    facts = {
        "code": _text(_child(fault, "faultcode")) or next(iter(codes), ""),
        "message": _text(_child(fault, "faultstring")) or _text(next(iter(english or texts), None)),
        "detail": _read_detail(reader, _child(fault, "detail", "Detail")),
    }
    extras = {"subcodes": codes[1:], "actor": _text(_child(fault, "faultactor", "Role", "Node"))}
    return facts | {key: value for key, value in extras.items() if value}


def _read_detail(reader: Reader, detail: Element | None) -> Json:
    if detail is None or not len(detail):
        return _text(detail) or None
    return reader.children(detail) | texts_between(detail)


def complaint_of(fault: JsonObject) -> str:
    codes = ", ".join(filter(None, [fault["code"], *fault.get("subcodes", ())]))
    return f"{fault['message'] or 'a SOAP fault'}{f' ({codes})' if codes else ''}"
