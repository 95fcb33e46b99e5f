"""XML that no schema describes."""

from __future__ import annotations

from collections.abc import Collection

from reach_proxy.protocols.xml.document import XSI, Element, is_nil, local_name
from reach_proxy.values import Json, JsonObject


def read_untyped(element: Element, lists: Collection[str] = ()) -> Json:
    """An element's content. Values stay text; a name that repeats, or is in `lists`, gives a list."""
    if is_nil(element):
        return None
    fields: JsonObject = {local_name(key): text for key, text in element.items() if not key.startswith(XSI)}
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
