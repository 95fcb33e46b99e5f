"""Saves a WSDL with all that it imports, for `reach import`."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from lxml import etree

from reach_proxy.protocols.soap.wsdl import Wsdl
from reach_proxy.protocols.xml.document import XS
from reach_proxy.protocols.xml.model import free_key
from reach_proxy.protocols.xml.sources import Documents


def save_wsdl(location: str, read: Callable[[str], bytes], folder: Path, name: str) -> dict[str, Any]:
    """Writes `NAME.wsdl`, and its imports under `NAME/`, with each reference changed to the saved file's path.

    Nothing is written unless all could be read. Returns the target's keys, with paths relative to `folder`.
    """
    contents: dict[str, bytes] = {}
    documents = Documents(lambda each: contents.setdefault(each, read(each)))
    Wsdl(location, documents).ports()
    paths, stems = {location: f"{name}.wsdl"}, set[str]()
    for each, root in documents.roots.items():
        if each != location:
            stems.add(stem := free_key(_stem(each), stems))
            paths[each] = f"{name}/{stem}{'.xsd' if root.tag == XS + 'schema' else '.wsdl'}"
    changed = set()
    for node, attribute, target in documents.references:
        changed.add(root := node.getroottree().getroot())
        is_in_entry = root is documents.roots[location]
        sibling = f"../{paths[target]}" if target == location else paths[target].removeprefix(f"{name}/")
        node.set(attribute, paths[target] if is_in_entry else sibling)
    for each, root in documents.roots.items():
        path = folder / paths[each]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            etree.tostring(root, encoding="utf-8", xml_declaration=True) if root in changed else contents[each]
        )
    return {"wsdl": paths[location]}


def _stem(location: str) -> str:
    """`Service.svc?xsd=xsd0` → `xsd0`, and `types/common.xsd` → `common`."""
    parts = urlsplit(location)
    in_query = re.search(r"(?:^|&)(?:xsd|wsdl)=([^&]+)", parts.query, re.IGNORECASE)
    return re.sub(r"[^a-z0-9_-]+", "_", Path(in_query[1] if in_query else parts.path).stem.lower())[:60] or "import"
