"""XML that no schema describes."""

from __future__ import annotations

from collections.abc import Collection

from reach_proxy.protocols.xml.document import ENC, ENC12, XSI, Element, is_nil, local_name
from reach_proxy.values import Json, JsonObject

_PLUMBING = (
    XSI,
    ENC,
    ENC12,
    "{http://schemas.xmlsoap.org/soap/envelope/}",
    "{http://www.w3.org/2003/05/soap-envelope}",
    "{urn:schemas-microsoft-com:xml-diffgram-v1}",
    "{urn:schemas-microsoft-com:xml-msdata}rowOrder",
)


def is_data(attribute: str, *, is_encoded: bool = False) -> bool:
    """False for the attributes that only say how the message is written."""
    return not attribute.startswith(_PLUMBING) and not (is_encoded and attribute == "id")


def read_untyped(element: Element, lists: Collection[str] = ()) -> Json:
    """An element's content. Values stay text; a name that repeats, or is in `lists`, gives a list."""
    if is_nil(element):
        return None
    fields: JsonObject = {local_name(key): text for key, text in element.items() if is_data(key)}
    if not fields and not len(element):
        return element.text or ""
    groups: dict[str, list[Json]] = {}
    for child in element.iterchildren("*"):
        groups.setdefault(local_name(str(child.tag)), []).append(read_untyped(child, lists))
    for name, values in groups.items():
        fields[f"{name}_element" if name in fields else name] = (
            values if len(values) > 1 or name in lists else values[0]
        )
    text = "".join(filter(None, [element.text, *(child.tail for child in element)]))
    if text.strip():
        fields["_text" if "value" in fields else "value"] = text
    return fields
