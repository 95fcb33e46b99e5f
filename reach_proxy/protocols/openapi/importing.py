"""Saves an OpenAPI document with all that it refers to, for `reach import`."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path, PurePosixPath

import msgspec

from reach_proxy.config.fields import is_url
from reach_proxy.config.problems import Mistake
from reach_proxy.protocols.documents import locate
from reach_proxy.protocols.openapi.api import default_server
from reach_proxy.protocols.openapi.document import Document, Link
from reach_proxy.values import JsonObject

_BUNDLED = "x-bundled"


def save_openapi(location: str, read: Callable[[str], bytes], folder: Path, name: str) -> JsonObject:
    """One file is saved as it is, and several as one JSON file. Returns the target's keys."""
    read = cache(read)
    document = Document(location, read, lambda file, base: file if is_url(file) else locate(file, base))
    if None in document.files.values():
        raise Mistake("; ".join(document.dangling))
    content = read(location) if len(document.files) == 1 else _bundle(document)
    path = folder / f"{name}.openapi.{'json' if re.match(rb'[^!-~]*[{]', content) else 'yaml'}"
    path.write_bytes(content)
    server = default_server(document)
    # A server that is given relative to the document's URL is lost when the document moves to disk.
    is_lost = is_url(location) and server and server != default_server(Document(str(path), lambda _: content))
    return {"openapi": path.name, "address": server} if is_lost else {"openapi": path.name}


def _bundle(document: Document) -> bytes:
    others = [location for location in document.files if location != document.location]
    places = {
        location: (str(number), re.sub(r"\W", "_", PurePosixPath(location).stem, flags=re.ASCII) or "_")
        for number, location in enumerate(others)
    }

    def reference(link: Link) -> str:
        is_anchor = link.pointer[:1] not in ("", "/")
        prefix = "/".join(("", _BUNDLED, *places[link.location])) if link.location in places and not is_anchor else ""
        return f"#{prefix}{link.pointer}"

    bundled = {number: {stem: document.files[location]} for location, (number, stem) in places.items()}
    encoder = msgspec.json.Encoder(enc_hook=reference, decimal_format="number")
    return msgspec.json.format(encoder.encode(document.root | {_BUNDLED: bundled}))
