"""Reads YAML into the tree, with line numbers, repeated keys and `${...}` references dealt with."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from reach_proxy.config.files import Files
from reach_proxy.config.problems import Mistake, Problems
from reach_proxy.config.tree import Items, Place, Scalar, Section
from reach_proxy.values import MAX_DEPTH

MAX_ALIASED_NODES = 1_000_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_REFERENCE = re.compile(r"\$(\$?)\{(?:file:([^}]+)|([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?)\}")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|PWD|CREDENTIAL", re.IGNORECASE)
_QUOTE_IT = 'a value with {name} or ${NAME} in it, or that starts with *, ! or [, needs quotes: "{name}"'


class References:
    """Fills in `${NAME}`, `${NAME:-default}` and `${file:PATH}`. `$${NAME}` stands for itself."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self.secrets: set[str] = set()

    def fill(self, text: str, folder: Path) -> str:
        return _REFERENCE.sub(lambda match: self._value(match, folder), text)

    def _value(self, match: re.Match[str], folder: Path) -> str:
        escaped, file, name, default = match.groups()
        if escaped:
            return match[0][1:]
        if file:
            try:
                value = self._files.read(folder / file).decode("utf-8-sig").rstrip("\r\n")
            except UnicodeDecodeError:
                raise Mistake(f"{folder / file} is not UTF-8 text") from None
        elif default is not None and not os.environ.get(name):
            return default
        elif name in os.environ:
            value = os.environ[name]
        else:
            raise Mistake(f"the environment variable {name} is not set; set it, or write ${{{name}:-default}}")
        if file or _SECRET_NAME.search(name):
            self.secrets.add(value)
        return value


def read_yaml(
    content: bytes, path: Path, problems: Problems, fill: Callable[[str, Path], str] | None = None
) -> list[Any]:
    """The documents in one file. What is wrong with them goes to `problems`."""
    builder = _Builder(yaml.parse(content, _LOADER), path, problems, fill)
    try:
        return builder.documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        problems.add(Place(str(path), line), f"{error.problem} ({error.context or 'YAML'}){_hint(content, line)}")
    except yaml.YAMLError as error:
        line = content.count(b"\n", 0, getattr(error, "position", 0)) + 1
        problems.add(Place(str(path), line), f"{getattr(error, 'reason', error)}; save the file as UTF-8")
    except Mistake as mistake:
        problems.add(builder.place, str(mistake))
    return []


def is_api_description(content: bytes) -> bool:
    """Whether `openapi` or `swagger` is a key at the top level."""
    if not re.search(rb"openapi|swagger", content.replace(b"\0", b"")):
        return False
    depth, is_key = 0, True
    with suppress(yaml.YAMLError):
        for event in yaml.parse(content, _LOADER):
            if depth == 1 and isinstance(event, yaml.NodeEvent):
                if is_key and getattr(event, "value", None) in ("openapi", "swagger"):
                    return True
                is_key = not is_key
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
    return False


def _hint(content: bytes, line: int) -> str:
    text = b"".join(content.split(b"\n")[line - 1 : line]).replace(b"\0", b"")
    if text.startswith(b"```"):
        return "; remove the Markdown fence"
    if b"\xc2\xa0" in content:
        first = content.count(b"\n", 0, content.index(b"\xc2\xa0")) + 1
        return f"; line {first} has a no-break space, as text copied from a web page often does"
    if re.match(rb" *\t", text):
        return "; indent with spaces, not tabs"
    return f"; {_QUOTE_IT}" if re.search(rb"""\{[\w.:-]+\}(?!["'])|[:,\[] *[*!]|: *\[::""", text) else ""


class _Builder:
    def __init__(
        self, events: Iterator[Any], path: Path, problems: Problems, fill: Callable[[str, Path], str] | None
    ) -> None:
        self._events = events
        self._file = str(path)
        self._folder = path.absolute().parent
        self._problems = problems
        self._fill = fill
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._nodes = self._aliased_nodes = 0
        self.place = Place(self._file, 0)

    def documents(self) -> list[Any]:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        return [self._node(next(self._events), 0) for _ in starts]

    def _place_of(self, event: Any) -> Place:
        return Place(self._file, event.start_mark.line + 1)

    def _node(self, event: Any, depth: int) -> Any:
        self.place = self._place_of(event)
        if depth + isinstance(event, yaml.CollectionStartEvent) > MAX_DEPTH:
            raise Mistake(f"this nests deeper than {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor))
        if event.tag and not event.tag.startswith("tag:yaml.org"):
            self._problems.add(self.place, _QUOTE_IT)
        before = self._nodes
        self._nodes += 1
        node: Any
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self._items(depth)
        else:
            node = self._section(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = node, self._nodes - before
        return node

    def _alias(self, anchor: str) -> Any:
        if anchor not in self._anchors:
            raise Mistake(f"no anchor is named {anchor!r}; {_QUOTE_IT}")
        node, size = self._anchors[anchor]
        self._nodes += size
        self._aliased_nodes += size
        if self._aliased_nodes > MAX_ALIASED_NODES:
            raise Mistake(f"aliases expand to more than {MAX_ALIASED_NODES} values")
        return node

    def _scalar(self, event: yaml.ScalarEvent) -> Scalar | None:
        text, bare = event.value, not event.style and event.tag != "tag:yaml.org,2002:str"
        if bare and text in _NULLS:
            return None
        if self._fill and "${" in text:
            bare = False
            try:
                text = self._fill(text, self._folder)
            except Mistake as mistake:
                self._problems.add(self.place, str(mistake))
        scalar = Scalar(text)
        scalar.bare, scalar.folder = bare, self._folder
        return scalar

    def _items(self, depth: int) -> Items:
        items = Items(self.place)
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.places[len(items)] = self._place_of(event)
            items.append(self._node(event, depth + 1))
        return items

    def _section(self, start: Any, depth: int) -> Section | Scalar:
        section, inherited = Section(self.place), []
        placeholder = None
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise Mistake(f"a key must be plain text; {_QUOTE_IT}")
            key, place, value_event = event.value, self._place_of(event), next(self._events)
            value = self._node(value_event, depth + 1)
            if start.flow_style and value is None and getattr(value_event, "value", None) == "":
                placeholder = f"{{{key}}}"
            if key == "<<":
                inherited += value if isinstance(value, list) else [value]
            elif key in section:
                self._problems.add(place, f"{key!r} is repeated; it first appears on line {section.places[key].line}")
            else:
                section[key], section.places[key] = value, place
        if placeholder and len(section) == 1:
            self._problems.add(section.place, f'YAML reads {placeholder} as a mapping; quote it: "{placeholder}"')
            return Scalar(placeholder)
        for parent in inherited:
            if not isinstance(parent, Section):
                raise Mistake("<< takes a mapping or a list of mappings")
            for key in parent:
                section.setdefault(key, parent[key])
                section.places.setdefault(key, parent.places[key])
        return section
