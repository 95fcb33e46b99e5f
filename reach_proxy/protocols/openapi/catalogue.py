"""The operations of a document: their names, and the servers that they are on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urljoin, urlsplit

from reach_proxy.config.fields import is_url
from reach_proxy.protocols.openapi.document import Document, followed, listed, mapping, text_of
from reach_proxy.values import Json, JsonObject, shorten

MAX_DESCRIPTION_CHARACTERS = 1000

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch")


@dataclass(frozen=True, slots=True)
class Entry:
    """One operation as it is written."""

    method: str
    path: str
    node: JsonObject
    path_item: JsonObject

    @property
    def description(self) -> str:
        summary, text = (text_of(self.node.get(key) or self.path_item.get(key)) for key in ("summary", "description"))
        said = text if text.startswith(summary) else f"{summary}\n\n{text}".strip()
        prefix = "Deprecated. " if self.node.get("deprecated") is True else ""
        return shorten(prefix + (said or f"{self.method} {self.path}"), MAX_DESCRIPTION_CHARACTERS)

    @property
    def name_by_path(self) -> str:
        return "_".join([self.method.lower(), *re.findall(r"\w+", self.path)])


def entries_of(document: Document) -> dict[str, Entry]:
    """By `operationId`. Without one, or with one that is taken, the method and path make the name."""
    entries = list(_entries(document))
    owners = {text_of(entry.node.get("operationId")): entry for entry in reversed(entries)}
    named: dict[str, Entry] = {}
    for entry in entries:
        name = text_of(entry.node.get("operationId"))
        if not name or owners[name] is not entry:
            name = stem = f"{name}_{entry.name_by_path}".removeprefix("_")
            number = 1
            while name in named or name in owners:
                number += 1
                name = f"{stem}_{number}"
        named[name] = entry
    return named


def _entries(document: Document) -> Iterator[Entry]:
    for path, written in followed(document.root.get("paths")).items():
        item = {} if path.startswith("x-") else followed(written)
        for method, node in item.items():
            if method.lower() in _METHODS and isinstance(node, dict):
                yield Entry(method.upper(), path, followed(node), item)


def servers_of(document: Document, entry: Entry | None = None) -> list[str]:
    """URLs with no slash at the end. One whose host is unknown is only a path."""
    root, own = document.root, document.location if is_url(document.location) else ""
    if document.is_swagger:
        urls = [_swagger_server(root, own)]
    else:
        holders = [entry.node, entry.path_item, root] if entry else [root]
        written = next(filter(None, (listed(holder.get("servers")) for holder in holders)), ["/"])
        urls = [_filled(server) for server in written]
    return [_absolute(url, own).rstrip("/") for url in urls]


def _swagger_server(root: JsonObject, own: str) -> str:
    host, path = text_of(root.get("host")).rstrip("/"), "/" + text_of(root.get("basePath")).lstrip("/")
    if not host or is_url(host):
        return host + path
    offered = [scheme for scheme in ("https", "http") if scheme in listed(root.get("schemes"))]
    return f"{offered[0]}://{host}{path}" if offered else f"//{host}{path}"


def _filled(server: Json) -> str:
    if not isinstance(server, dict):
        return text_of(server)
    url = text_of(server.get("url"))
    for name, variable in mapping(server.get("variables")).items():
        url = url.replace(f"{{{name}}}", text_of(mapping(variable).get("default")))
    return url


def _absolute(url: str, own: str) -> str:
    if re.match(r"(?:[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}|localhost|[\d.]+(?=:))(?::\d+)?(?:/|$)", url):
        url = f"//{url}"
    if url.startswith("//"):
        is_local = re.match(r"//(?:localhost|127\.0\.0\.1)(?:[:/]|$)", url)
        url = f"{urlsplit(own).scheme or ('http' if is_local else 'https')}:{url}"
    if "{" in url or ("://" in url and not is_url(url)):
        # Only the part of the path that no open variable comes before or after can be trusted.
        path = re.sub(r"^[^/]*(?://[^/]*)?", "", url)
        return "" if "{" in path else path
    return url if is_url(url) else urljoin(own or "/", url or "/")
