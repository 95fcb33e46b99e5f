"""Finds the documents that a WSDL or schema refers to."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from reach_proxy.config.fields import is_url
from reach_proxy.config.problems import Mistake
from reach_proxy.protocols.base import Context
from reach_proxy.protocols.xml.document import Element, parse_message


class Documents:
    def __init__(self, context: Context, catalog: Mapping[str, Path]) -> None:
        self._context = context
        self._catalog = catalog
        self._loaded: dict[str, Element] = {}

    def load(self, reference: str, base: str = "") -> tuple[Element, str]:
        """The document's root, and its location, which is the base for its own references."""
        if reference in self._catalog:
            location = str(self._catalog[reference])
        elif is_url(reference):
            raise Mistake(f"{reference} is not fetched; save it and name the file under 'catalog'")
        else:
            location = os.path.normpath(Path(base).parent / reference)
        if location not in self._loaded:
            try:
                self._loaded[location] = parse_message(self._context.files.read(Path(location)))
            except Mistake:
                raise
            except ValueError as error:
                raise Mistake(f"{location} cannot be read: {error}") from error
        return self._loaded[location], location
