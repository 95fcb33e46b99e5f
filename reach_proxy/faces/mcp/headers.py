"""The HTTP headers in which a stateless request repeats parts of its body, for whatever routes it on the way."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator

from multidict import CIMultiDict

from reach_proxy.config.tree import number_in
from reach_proxy.faces.mcp.messages import HEADER_MISMATCH, VERSION_KEY, Message, ProtocolError
from reach_proxy.values import Json, JsonObject, as_text

VERSION_HEADER = "MCP-Protocol-Version"
SESSION_HEADER = "Mcp-Session-Id"

MirroredParams = dict[str, tuple[str, ...]]
"""Header → the path to the argument that it repeats."""

_ENCODED = re.compile(r"=\?base64\?(.*)\?=")


def mirrored_params(schema: JsonObject) -> MirroredParams:
    return dict(_marked(schema, ()))


def _marked(schema: JsonObject, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    for name, declared in schema.get("properties", {}).items():
        if isinstance(declared, dict):
            if "x-mcp-header" in declared:
                yield f"Mcp-Param-{declared['x-mcp-header']}", (*path, name)
            yield from _marked(declared, (*path, name))


def repeated(message: Message, mirrored: MirroredParams) -> JsonObject:
    """Header → the value that it must have, or None if it must be absent."""
    values = {VERSION_HEADER: message.meta.get(VERSION_KEY), "Mcp-Method": message.method}
    if message.method == "tools/call":
        values["Mcp-Name"] = message.params.get("name")
        for header, path in mirrored.items():
            value = message.params.get("arguments")
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            values[header] = None if isinstance(value, (dict, list)) else value
    return values


def check_repeated(headers: CIMultiDict[str], values: JsonObject) -> None:
    for header, value in values.items():
        given = headers.getall(header, ())
        if given == [value] and not value.startswith("=?"):
            continue
        if len(given) != (value is not None) or (given and not _spells(given[0].strip(), value)):
            raise ProtocolError(HEADER_MISMATCH, f"The header {header} is absent or differs from the body.")


def _spells(text: str, value: Json) -> bool:
    if encoded := _ENCODED.fullmatch(text):
        try:
            text = b64decode(encoded[1], validate=True).decode()
        except ValueError:
            return False
    return text == as_text(value) or (not isinstance(value, bool) and number_in(text) == value)


def header_text(value: Json) -> str:
    text = as_text(value)
    is_plain = text.isascii() and text.isprintable() and text == text.strip() and not _ENCODED.fullmatch(text)
    return text if is_plain else f"=?base64?{b64encode(text.encode()).decode()}?="
