"""Writes the body of an operation that takes only XML, as its schema's `xml` keys say."""

from __future__ import annotations

from lxml import etree

from reach_proxy.call import Failure
from reach_proxy.protocols.openapi.document import text_of
from reach_proxy.protocols.openapi.schemas import opened
from reach_proxy.values import Json, JsonObject, as_text


def write_xml(value: Json, schema: JsonObject, codec: str) -> bytes:
    holder = etree.Element("holder")
    try:
        _add(holder, schema["$ref"].name if "$ref" in schema else "body", value, opened(schema), is_root=True)
    except ValueError as error:
        raise Failure.invalid_field("", f"cannot be written as XML ({error})") from error
    return etree.tostring(holder[0], encoding=codec, xml_declaration=True)


def _add(parent: etree._Element, name: str, value: Json, schema: JsonObject, is_root: bool = False) -> None:
    hints = schema.get("xml", {})
    own, namespace = text_of(hints.get("name")) or name, text_of(hints.get("namespace"))
    if isinstance(value, list) and not (is_root or hints.get("wrapped") is True):
        element, own = parent, name
    elif hints.get("attribute") is True and not is_root:
        parent.set(etree.QName(namespace or None, own), as_text(value))
        return
    else:
        prefixes = {text_of(hints.get("prefix")) or None: namespace} if namespace else None
        tag = etree.QName(namespace or parent.nsmap.get(None), own)
        element = etree.SubElement(parent, tag, nsmap=prefixes)
    if isinstance(value, list):
        children = [(own, item, schema.get("items", {})) for item in value]
    elif isinstance(value, dict):
        declared = schema.get("properties", {})
        order = [*(key for key in declared if key in value), *(key for key in value if key not in declared)]
        children = [(key, value[key], declared.get(key, {})) for key in order]
    else:
        element.text, children = as_text(value), []
    for key, item, inner in children:
        if item is not None:
            _add(element, key, item, opened(inner))
