"""JSON Pointers, as they stand after the `#` of a `$ref`."""

from __future__ import annotations

from urllib.parse import unquote

from reach_proxy.values import Json


def key_of(step: str) -> str:
    return unquote(step).replace("~1", "/").replace("~0", "~")


def pointed_at(node: Json, pointer: str) -> Json:
    """None if nothing is there."""
    for key in map(key_of, pointer.split("/")[1:]):
        if isinstance(node, list):
            node = node[int(key)] if key.isdecimal() and int(key) < len(node) else None
        else:
            node = node.get(key) if isinstance(node, dict) else None
    return node
