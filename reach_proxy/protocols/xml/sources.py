"""Finds the documents that a WSDL or schema refers to."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from reach_proxy.config.fields import is_url
from reach_proxy.config.problems import Mistake
from reach_proxy.protocols.documents import locate, shown
from reach_proxy.protocols.xml.document import Element, parse_description


class Documents:
    """Only a document that came from a URL may refer to a URL, and only one on disk to a file."""

    def __init__(self, read: Callable[[str], bytes], catalog: Mapping[str, Path] | None = None) -> None:
        self._read = read
        self.catalog = catalog or {}
        self.roots: dict[str, Element] = {}
        self.references: list[tuple[Element, str, str]] = []
        """Each node and attribute that named a document, and where that was found."""

    def load(self, location: str) -> Element:
        if location not in self.roots:
            content = self._read(location)
            try:
                self.roots[location] = parse_description(content)
            except ValueError as error:
                raise Mistake(f"{shown(location)} cannot be read: {error}") from error
        return self.roots[location]

    def follow(self, node: Element, attribute: str, base: str) -> tuple[Element, str]:
        """The root of the document that an attribute names, and its location, the base for its own references."""
        location = self._locate(node.get(attribute, "").strip(), base)
        self.references.append((node, attribute, location))
        return self.load(location), location

    def _locate(self, reference: str, base: str) -> str:
        if stand_in := self.catalog.get(reference):
            return os.path.normpath(stand_in)
        if is_url(reference) and not is_url(base):
            raise Mistake(
                f"{base} imports {shown(reference)}, and a document on disk never reaches for the network; save that "
                "file and name it under 'catalog', or run 'reach import' on the service's URL"
            )
        location = locate(reference.replace("\\", "/"), base)
        return os.path.normpath(self.catalog[location]) if location in self.catalog else location
