"""One target's document: the operations that it offers, and where they are."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from reach_proxy.config.fields import is_url
from reach_proxy.config.problems import Mistake
from reach_proxy.config.tree import suggest
from reach_proxy.protocols.base import Operation
from reach_proxy.protocols.documents import Fetcher
from reach_proxy.protocols.openapi.assembly import assembled
from reach_proxy.protocols.openapi.catalogue import Entry, entries_of, servers_of
from reach_proxy.protocols.openapi.document import Document
from reach_proxy.protocols.openapi.inputs import body_of, parameters_of, reply_schema_of
from reach_proxy.protocols.openapi.schemas import Converter
from reach_proxy.protocols.openapi.signature import Signature
from reach_proxy.values import JsonObject

if TYPE_CHECKING:
    from reach_proxy.protocols.base import Context
    from reach_proxy.protocols.http.protocol import HttpSettings

MAX_WARNINGS = 20
MOST_SUBSCHEMAS = 3000
FEWEST_SUBSCHEMAS = 300
SUBSCHEMAS_IN_ALL = 500_000
"""Shared among a document's tools, because in some documents every type leads to every other."""


class Api:
    def __init__(self, location: str, settings: HttpSettings, context: Context) -> None:
        fetcher = Fetcher(settings, context)
        self.document = document = Document(location, fetcher.read)
        self._requests, self._replies = Converter(document, "readOnly"), Converter(document, "writeOnly")
        self._settings = settings
        self._entries = entries_of(document)
        self.server = default_server(document)
        """The default `address`."""
        self.operations = {
            name: Operation(name, entry.description)
            for name, entry in self._entries.items()
            if self.base_path(entry) is not None
        }
        self.warnings = [*fetcher.warnings, *islice(self._warnings(), MAX_WARNINGS)]

    def _warnings(self) -> Iterator[str]:
        if not self._entries:
            yield "the document has no operations"
        for reason in self.document.dangling:
            yield f"{reason}; a schema that refers there takes any value, and a parameter is left out"
        for name in self._entries:
            if name not in self.operations:
                yield self._why_elsewhere(name)

    def _why_elsewhere(self, name: str) -> str:
        server = servers_of(self.document, self._entries[name])[0]
        return f"{name} is served by {server}, so it needs a target of its own with that 'address'"

    def entry(self, name: str) -> Entry:
        if name not in self._entries:
            raise Mistake(f"the document has no operation {name!r}{suggest(name, self.operations)}", "operation")
        if name not in self.operations:
            raise Mistake(self._why_elsewhere(name), "operation")
        return self._entries[name]

    def base_path(self, entry: Entry) -> str | None:
        """What goes between the address and the operation's path. None if the address does not lead there."""
        settings, servers = self._settings, servers_of(self.document, entry)
        if settings.base_path is not None:
            return f"/{settings.base_path.strip('/')}".rstrip("/")
        if settings.address:
            return "" if _path_of(settings.address[0]) else _path_of(servers[0])
        if not self.server or settings.discovery != "static":
            return _path_of(servers[0])
        own_path = _path_of(self.server)
        for server in servers:
            is_same_host = not is_url(server) or _origin_of(server) == _origin_of(self.server)
            if is_same_host and f"{_path_of(server)}/".startswith(f"{own_path}/"):
                return _path_of(server).removeprefix(own_path)
        return None

    def default_address(self) -> str:
        if self.server is None:
            cure = "the target needs an 'address' (`reach import --address` writes one)"
            raise Mistake(f"the document names no server, so {cure}", "openapi")
        return self.server if self._settings.base_path is None else _origin_of(self.server)

    def inspect(self) -> Iterator[str]:
        for name in self.operations:
            try:
                self.signature(self._entries[name], frozenset())
            except Mistake as error:
                yield f"{name} cannot be called: {error}"

    def signature(self, entry: Entry, supplied: frozenset[tuple[str, str]]) -> Signature:
        """Raises `Mistake` for an operation that cannot be made sense of."""
        room = max(FEWEST_SUBSCHEMAS, min(MOST_SUBSCHEMAS, SUBSCHEMAS_IN_ALL // len(self._entries)))
        try:
            return Signature(parameters_of(entry), body_of(self.document, entry), self._requests, supplied, room)
        except RecursionError as error:
            raise Mistake("its schemas nest too deeply, or one is made of nothing but itself") from error
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            # No document is validated first, and a shape that nobody foresaw must not break the list of tools.
            raise Mistake(f"it is written in a way that cannot be read ({error!r})") from error

    def reply_schema(self, entry: Entry) -> JsonObject | None:
        try:
            return assembled(self._replies.convert(reply_schema_of(self.document, entry)), FEWEST_SUBSCHEMAS) or None
        except RecursionError:
            return None


def default_server(document: Document) -> str | None:
    """The document's first server that has a host; in a document that names none, its first operation's."""
    servers = servers_of(document)
    if not document.root.get("servers"):
        servers = [each for entry in entries_of(document).values() for each in servers_of(document, entry)] or servers
    return next(filter(is_url, servers), None)


def _origin_of(url: str) -> str:
    return re.split(r"(?<![:/])[/?]|^/", url)[0]


def _path_of(url: str) -> str:
    return url.removeprefix(_origin_of(url)).partition("?")[0].rstrip("/")
