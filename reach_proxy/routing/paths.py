"""Path patterns, a tree that finds those that match, and the spellings under which a server may read a path."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar
from urllib.parse import unquote

from reach_proxy.config.problems import Mistake
from reach_proxy.values import readable

T = TypeVar("T")

_PLACEHOLDER = re.compile(r"\{([^\W\d][\w.-]*)\}")
_PLAIN = re.compile(r"(?:/[\w~@:,=+-]+(?:\.[\w-]+)*)+", re.ASCII)
_LITERAL, _MIXED, _PARAM, _END, _REST = range(5)


def segments_of(path: str) -> list[str]:
    segments = readable(path).split("/")[1:]
    return [unquote(segment) for segment in segments] if "%" in path else segments


class Pattern:
    """`/orders/{id}`, `/files/{name}.json` or the prefix `/orders/*`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.is_prefix = text.endswith("/*")
        self.segments = segments_of(text.removesuffix("/*"))
        self.names = tuple(_PLACEHOLDER.findall(text))
        if re.search(r"[{}*?]", _PLACEHOLDER.sub("", text.removesuffix("/*"))):
            raise Mistake("a path may hold {name} placeholders and end in /*; it takes no other *, ? or brace")
        if len(set(self.names)) < len(self.names):
            raise Mistake("a placeholder is repeated in the path")
        self.rank = (*map(_kind, self.segments), _REST if self.is_prefix else _END)
        """Lower is more specific."""
        self._captures = [(at, _regex(text), _PLACEHOLDER.findall(text)) for at, text in enumerate(self.segments)]

    def match(self, segments: Sequence[str]) -> dict[str, str] | None:
        if len(segments) < len(self.segments) or (len(segments) > len(self.segments) and not self.is_prefix):
            return None
        params: dict[str, str] = {}
        for at, regex, names in self._captures:
            if regex is None:
                if segments[at] != self.segments[at]:
                    return None
            elif found := regex.fullmatch(segments[at]):
                params.update(zip(names, found.groups(), strict=True))
            else:
                return None
        return params


def _kind(segment: str) -> int:
    return _PARAM if _PLACEHOLDER.fullmatch(segment) else _MIXED if "{" in segment else _LITERAL


def _regex(segment: str) -> re.Pattern[str] | None:
    """A placeholder that another follows ends at the first separator, so matching takes linear time."""
    if "{" not in segment:
        return None
    first, *middle, last = map(re.escape, _PLACEHOLDER.split(segment)[::2])
    return re.compile(first + "".join(f"(?>(.+?){text})" for text in middle) + f"(.+){last}", re.DOTALL)


EVERYTHING = Pattern("/*")


class Tree(Generic[T]):
    def __init__(self) -> None:
        self._literal: dict[str, Tree[T]] = {}
        self._varying: dict[str, tuple[re.Pattern[str] | None, Tree[T]]] = {}
        self._here: list[T] = []
        self._below: list[T] = []

    def place_for(self, segments: Sequence[str], is_prefix: bool) -> list[T]:
        """The list of what a pattern leads to, in the order in which it is tried."""
        node = self
        for segment in segments:
            if _kind(segment) == _LITERAL:
                node = node._literal.setdefault(segment, Tree())
                continue
            shape = _PLACEHOLDER.sub("{x}", segment)
            if shape not in node._varying:
                node._varying[shape] = None if shape == "{x}" else _regex(shape), Tree()
                node._varying = dict(sorted(node._varying.items(), key=lambda item: -len(item[0])))
            node = node._varying[shape][1]
        return node._below if is_prefix else node._here

    def find(self, segments: Sequence[str], at: int = 0) -> list[T]:
        """Most specific first."""
        if at == len(segments):
            return self._here + self._below
        segment, found = segments[at], []
        if child := self._literal.get(segment):
            found = child.find(segments, at + 1)
        for regex, child in self._varying.values():
            if regex.fullmatch(segment) if regex else segment:
                found += child.find(segments, at + 1)
        return found + self._below


def loosely(segments: Sequence[str]) -> list[str]:
    return [segment.casefold() for segment in segments if segment]


def readings(path: str) -> Iterator[list[str] | None]:
    """Each way that a lenient server might read `path`, in lower case. None is one that climbs above the root."""
    if _PLAIN.fullmatch(path):
        yield path.lower().split("/")[1:]
        return
    path = path.partition("#")[0]
    yield _resolved([_decoded(segment) for segment in path.split("/")])
    yield _resolved(re.split(r"[/\\]", _decoded(path)))
    yield loosely(re.split(r"[/\\]", _decoded(path)))


def has_dot_segment(path: str) -> bool:
    return not _PLAIN.fullmatch(path) and any(_bare(part) == ".." for part in re.split(r"[/\\]", _decoded(path)))


def _decoded(text: str) -> str:
    return unicodedata.normalize("NFKC", unquote(unquote(unquote(text))))


def _bare(segment: str) -> str:
    return re.split(r"[;?#\x00]", segment)[0].strip()


def _resolved(segments: Sequence[str]) -> list[str] | None:
    resolved: list[str] = []
    for segment in map(_bare, segments):
        if segment == "..":
            if not resolved:
                return None
            resolved.pop()
        elif segment := segment.rstrip(". "):
            resolved.append(segment.casefold())
    return resolved
