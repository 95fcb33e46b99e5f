"""The configuration that a base URL, a WSDL or an OpenAPI document stands for when it is served by itself."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from reach_proxy.config.fields import is_url
from reach_proxy.config.loader import Source
from reach_proxy.config.problems import ConfigError
from reach_proxy.config.tree import Place, Section

_WSDL = re.compile(r"(?:\.wsdl|\.xml|[?&/](?:single)?wsdl(?:=[^&]*)?)$", re.IGNORECASE)
_USUAL_PATHS = r"api-docs(?:/[\w.-]+)?|openapi|swagger|api/schema|(?:api|docs)-(?:json|yaml)"
_OPENAPI = re.compile(rf"(?:\.json|\.ya?ml|/(?:{_USUAL_PATHS})/?)(?:\?.*)?$", re.IGNORECASE)


def kind_of(location: str) -> Literal["wsdl", "openapi", "address"]:
    if _WSDL.search(location):
        return "wsdl"
    if _OPENAPI.search(location):
        return "openapi"
    if is_url(location):
        return "address"
    raise ConfigError(
        [f"{location}: expected a URL, a .wsdl file or an OpenAPI document; a configuration goes after --config"]
    )


def name_of(location: str) -> str:
    """A target's name: the document's file name, else the host's first label."""
    parts = urlsplit(location)
    stem = Path(parts.path if is_url(location) else location).stem or (parts.hostname or "").partition(".")[0]
    name = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
    return name if name[:1].isalpha() else "api"


def source_for(location: str) -> Source:
    tree, kind = Section(Place(location, 0)), kind_of(location)
    if kind == "address":
        tree["targets"] = {"upstream": {"address": location}}
        tree["routes"] = [{"id": "upstream", "target": "upstream", "match": {"path": "/*"}}]
    else:
        tree["targets"] = {name_of(location): {kind: location, "expose": ["*"]}}
    return Source(tree)
