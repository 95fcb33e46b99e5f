"""The SOAP envelope and its faults. Either version is read, whichever was sent."""

from __future__ import annotations

from reach_proxy.protocols.soap.wsdl import Version
from reach_proxy.protocols.xml.document import Element, local_name
from reach_proxy.protocols.xml.untyped import read_untyped
from reach_proxy.protocols.xml.writer import Writer
from reach_proxy.values import JsonObject

_NAMESPACES = {"1.1": "{http://schemas.xmlsoap.org/soap/envelope/}", "1.2": "{http://www.w3.org/2003/05/soap-envelope}"}


def write_envelope(writer: Writer, version: Version, body: str) -> str:
    namespace = _NAMESPACES[version]
    return writer.root(namespace + "Envelope", writer.wrap(namespace + "Body", body))


def body_of(root: Element) -> Element:
    body = root.find("{*}Body")
    if body is None or local_name(str(root.tag)) != "Envelope":
        raise ValueError(f"it is not a SOAP envelope; its root is <{local_name(str(root.tag))}>")
    return body


def fault_in(body: Element) -> JsonObject | None:
    fault = body.find("{*}Fault")
    if fault is None:
        return None
    detail = next(fault.iterchildren("{*}detail", "{*}Detail"), None)
    return {
        "code": (fault.findtext("{*}faultcode") or fault.findtext("{*}Code/{*}Value") or "").strip(),
        "message": (fault.findtext("{*}faultstring") or fault.findtext("{*}Reason/{*}Text") or "").strip(),
        "detail": None if detail is None else read_untyped(detail),
    }
