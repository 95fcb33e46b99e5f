"""Reads a document with all the files that it refers to, and ties each `$ref` to what it names."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path, PurePosixPath

from reach_proxy.config.problems import ConfigError, Mistake, Problems
from reach_proxy.config.reader import read_yaml
from reach_proxy.config.tree import as_json
from reach_proxy.mapping.pointers import key_of, pointed_at
from reach_proxy.mapping.text import read_json, to_utf8
from reach_proxy.protocols.documents import locate, shown
from reach_proxy.values import Json, JsonObject, as_text

_HOLD_DATA = frozenset({"example", "examples", "default", "enum", "const"})
_HOLD_NAMES = frozenset({"properties", "schemas", "definitions", "$defs", "parameters", "responses", "requestBodies"})
_SURROGATE_PAIR = re.compile(rb"\\u[Dd][89ABab][0-9A-Fa-f]{2}\\u[Dd][C-Fc-f][0-9A-Fa-f]{2}")
_CONTROL = re.compile(rb"[\x01-\x08\x0b\x0c\x0e-\x1f\x7f]|\xc2[\x80-\x9f]")


class Link:
    """Stands in place of the text of a `$ref`."""

    __slots__ = ("location", "pointer", "target")

    def __init__(self, location: str, pointer: str, target: Json) -> None:
        self.location = location
        self.pointer = pointer
        self.target = target
        """None if there is nothing there."""

    @property
    def name(self) -> str:
        return key_of(self.pointer.rpartition("/")[2]) or PurePosixPath(self.location).stem


def mapping(node: Json) -> JsonObject:
    """Documents are written by hand, and what should be a mapping may be anything."""
    return node if isinstance(node, dict) else {}


def listed(node: Json) -> list[Json]:
    return node if isinstance(node, list) else [] if node is None else [node]


def text_of(node: Json) -> str:
    return "" if node is None or isinstance(node, (dict, list, Link)) else as_text(node).strip()


def link_in(node: Json) -> Link | None:
    link = mapping(node).get("$ref")
    return link if isinstance(link, Link) else None


def followed(node: Json) -> JsonObject:
    """What a chain of references leads to, under the keys that are written beside them."""
    found, seen = mapping(node), set()
    while (link := link_in(found)) and link not in seen:
        seen.add(link)
        found = mapping(link.target) | {key: value for key, value in found.items() if key != "$ref"}
    return found


class Document:
    def __init__(self, location: str, read: Callable[[str], bytes], locate: Callable[[str, str], str] = locate) -> None:
        self.location = location
        self._read, self._locate = read, locate
        self.root: JsonObject = mapping(_parse(read(location), location))
        self.files: dict[str, Json] = {location: self.root}
        self.dangling: dict[str, None] = {}
        """Why references lead nowhere, each reason once."""
        version = text_of(self.root.get("openapi") or self.root.get("swagger"))
        if version.partition(".")[0] not in ("2", "3"):
            raise Mistake(f"{shown(location)} is not an OpenAPI document: it needs 'openapi: 3.x' or 'swagger: 2.0'")
        self.is_swagger = version.startswith("2")
        self._named_at = "/definitions" if self.is_swagger else "/components/schemas"
        self._link_all()

    def _link_all(self) -> None:
        pending: list[tuple[Json, str, bool]] = [(self.root, self.location, False)]
        seen: set[int] = set()
        while pending:
            node, base, holds_names = pending.pop()
            if not isinstance(node, (dict, list)) or id(node) in seen:
                continue
            seen.add(id(node))
            if isinstance(node, list):
                pending += [(item, base, False) for item in node]
                continue
            pending += [(link.target, link.location, False) for link in self._link_here(node, base)]
            for key, value in node.items():
                is_data = not holds_names and (key in _HOLD_DATA or key.startswith("x-"))
                if isinstance(value, (dict, list)) and not is_data:
                    pending.append((value, base, not holds_names and key in _HOLD_NAMES))

    def _link_here(self, node: JsonObject, base: str) -> list[Link]:
        links = []
        if isinstance(node.get("$ref"), str):
            node["$ref"] = self._link(node["$ref"], base)
            links.append(node["$ref"])
        choices = mapping(mapping(node.get("discriminator")).get("mapping"))
        for value, name in choices.items():
            if isinstance(name, str):
                choices[value] = self._link(name, base)
                links.append(choices[value])
        return links

    def _link(self, reference: str, base: str) -> Link:
        if reference in self._named and not reference.endswith((".json", ".yaml", ".yml")):
            # A discriminator may give a schema's bare name, and older Java tools write `$ref` so too.
            reference, base = f"#{self._named_at}/{reference}", self.location
        file, _, pointer = reference.partition("#")
        if "/" in pointer and not pointer.startswith("/"):
            pointer = f"/{pointer}"
        link = Link(base, pointer, None)
        try:
            if file:
                link.location = self._locate(file, base)
            if link.location not in self.files:
                self.files[link.location] = None
                self.files[link.location] = _parse(self._read(link.location), link.location)
        except ValueError as error:
            self.dangling[str(error)] = None
            link.location = file
            return link
        link.target = _at(self.files[link.location], pointer)
        if link.target is None and self.files[link.location] is not None:
            self.dangling[f"{shown(link.location)} has nothing at #{pointer}"] = None
        return link

    @cached_property
    def _named(self) -> JsonObject:
        return mapping(_at(self.root, self._named_at))

    @cached_property
    def heirs(self) -> dict[int, list[Link]]:
        """By the `id` of a schema: the named schemas that extend it with `allOf`."""
        found: dict[int, list[Link]] = {}
        for name, schema in self._named.items():
            for parent in filter(None, map(link_in, listed(followed(schema).get("allOf")))):
                found.setdefault(id(parent.target), []).append(Link(self.location, f"/{name}", schema))
        return found


def _parse(content: bytes, location: str) -> Json:
    try:
        utf8 = to_utf8(content)
        return read_json(utf8)
    except UnicodeError as error:
        raise Mistake(f"{shown(location)} cannot be read ({error}); save it as UTF-8") from error
    except ValueError:
        pass
    # YAML's reader also takes JSON with a trailing comma, and can name the line of a mistake.
    problems = Problems()
    documents = read_yaml(_for_libyaml(utf8), Path(location), problems)
    try:
        if not documents:
            problems.raise_if_any()
    except ConfigError as error:
        raise Mistake(error.problems[-1].replace(str(Path(location)), shown(location))) from error
    return next((as_json(each) for each in documents if each is not None), None)


def _for_libyaml(utf8: bytes) -> bytes:
    """It refuses a whole file over a control character, or over an emoji escaped as Java and .NET write it."""
    joined = _SURROGATE_PAIR.sub(lambda pair: b"\\U%08X" % ord(json.loads(b'"%s"' % pair[0])), utf8)
    return _CONTROL.sub(b" ", joined)


def _at(node: Json, pointer: str) -> Json:
    if pointer and not pointer.startswith("/"):
        return _anchored(node, pointer)
    return pointed_at(node, pointer.rstrip("/"))


def _anchored(node: Json, anchor: str) -> Json:
    if mapping(node).get("$anchor") == anchor:
        return node
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return next(filter(None, (_anchored(child, anchor) for child in children)), None)
