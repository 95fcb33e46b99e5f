"""Finds the `:name` params of a statement, outside its strings, quoted names and comments."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum, auto

from reach_proxy.call import Failure
from reach_proxy.config.problems import Mistake
from reach_proxy.values import Json, JsonObject

MAX_VALUES = 32_000
"""Just under what PostgreSQL and SQLite can bind to one statement."""

_NAME = r"[^\W\d]\w*"
_BACKSLASHED = r"'(?:[^'\\]|\\.)*'"
_COMMENTS = {"postgresql": r"--[^\n]*", "mysql": r"(?:--(?=\s|$)|#)[^\n]*", "sqlite": r"--[^\n]*"}
_QUOTED = {
    "postgresql": rf"""\b[Ee]{_BACKSLASHED}|'[^']*'|"[^"]*"|(?<!\w)(?P<tag>\$(?:{_NAME})?\$).*?(?P=tag)""",
    "mysql": rf"""{_BACKSLASHED}|"(?:[^"\\]|\\.)*"|`[^`]*`""",
    "sqlite": r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]""",
}
_FOREIGN = {"postgresql": r"(?<!\w)\$\d+", "mysql": r"\?", "sqlite": r"\?"}

_BEFORE_COMPARED = re.compile(r"(?:=|<>|\bIN\s*(?:\((?:[^()]*,)?)?)\s*\Z", re.IGNORECASE)
_AFTER_COMPARED = re.compile(r"\s*(?:=|<>|!=|<=>)")
_BEFORE_COUNT = re.compile(r"\b(?:LIMIT(?:\s+:?\w+\s*,)?|OFFSET|FETCH\s+(?:FIRST|NEXT))\s*\Z", re.IGNORECASE)
_AFTER_NULL_TEST = re.compile(r"\s+IS\s+(?:NOT\s+)?NULL\b", re.IGNORECASE)


class Role(Enum):
    """What the words around a param say about it."""

    VALUE = auto()
    COMPARED_UNTYPED = auto()
    """It is tested for equality, and the route does not say what type it has."""
    COUNT = auto()
    """Of rows, as after `LIMIT`."""
    NULL_TEST = auto()


@dataclass(frozen=True, slots=True)
class Slot:
    """A place for a param's value."""

    name: str
    takes_list: bool
    """It is all of an `IN (...)`."""
    role: Role


Bound = tuple[Slot, Json]


class Statement:
    def __init__(self, sql: str, dialect: str, declared: JsonObject | None = None) -> None:
        """`declared` has the schema of each param that the route describes."""
        declared = declared or {}
        self._parts: list[tuple[str, Slot]] = []
        position, end, quoted = 0, len(sql), []
        for token in _tokens(dialect).finditer(sql):
            if token.start() > end and token.lastgroup not in ("comment", "end"):
                raise Mistake("a request holds one statement; put several in a procedure", "sql")
            if token["unclosed"]:
                raise Mistake("the statement has a quote that is never closed", "sql")
            if token["foreign"]:
                raise Mistake(f"write a param as :name, not as {token[0]}", "sql")
            if token["quoted"]:
                quoted.append(token[0])
            elif token["end"]:
                end = min(end, token.start())
            elif name := token["name"] or token["listed"] or token["bare"]:
                takes_list = not token["name"]
                keyword = "IN " if takes_list else ""
                role = _role(sql[: token.start()] + keyword, sql[token.end() :], declared.get(name))
                self._parts.append((sql[position : token.start()] + keyword, Slot(name, takes_list, role)))
                position = token.end()
        self._end = sql[position:end]
        if not (self._parts or self._end.strip()):
            raise Mistake("the statement is empty", "sql")
        self.names = list(dict.fromkeys(slot.name for _, slot in self._parts))
        _refuse_quoted_params(" ".join(quoted), declared.keys() - self.names)

    def bind(self, params: JsonObject, mark: Callable[[int, Slot, Json], str]) -> tuple[str, list[Bound]]:
        """`mark` spells the place of the value with a given number. A name repeated in one role keeps its numbers."""
        text, values, spelled = "", list[Bound](), dict[Slot, str]()
        for before, slot in self._parts:
            if slot not in spelled:
                new = [(slot, item) for item in _items(slot, params.get(slot.name), MAX_VALUES - len(values))]
                marks = ", ".join(mark(number, *each) for number, each in enumerate(new, len(values) + 1))
                spelled[slot] = f"({marks})" if slot.takes_list else marks
                values += new
            text += before + spelled[slot]
        return text + self._end, values


def with_cast(text: str, number: int, kind: str) -> str:
    """A bound PostgreSQL statement in which the value with that number has that type."""
    mark = f"${number}"
    return _tokens("postgresql").sub(lambda token: f"{mark}::{kind}" if token[0] == mark else token[0], text)


def _role(before: str, after: str, schema: Json) -> Role:
    if _BEFORE_COUNT.search(before):
        return Role.COUNT
    if _AFTER_NULL_TEST.match(after):
        return Role.NULL_TEST
    is_typed = isinstance(schema, dict) and isinstance(schema.get("type"), str)
    if not is_typed and (_BEFORE_COMPARED.search(before) or _AFTER_COMPARED.match(after)):
        return Role.COMPARED_UNTYPED
    return Role.VALUE


def _items(slot: Slot, value: Json, room: int) -> list[Json]:
    if not (slot.takes_list and isinstance(value, list)):
        return [value]
    if not 0 < len(value) <= room:
        raise Failure.invalid_field(slot.name, f"must have from 1 to {room} items")
    return value


def _tokens(dialect: str) -> re.Pattern[str]:
    kinds = [
        rf"(?P<comment>{_COMMENTS[dialect]}|/\*.*?\*/)",
        rf"(?P<quoted>{_QUOTED[dialect]})",
        rf"\b(?i:IN)\s*\(\s*:(?P<listed>{_NAME})\s*\)",
        rf"\b(?i:IN)\s+:(?P<bare>{_NAME})",
        rf"::|(?<!\w):(?P<name>{_NAME})",
        rf"(?P<foreign>{_FOREIGN[dialect]}|\{{{_NAME}\}})",
        r"(?P<end>;)",
        r"""(?P<unclosed>['"])""",
        r"\w+|\S",
    ]
    return re.compile("|".join(kinds), re.DOTALL)


def _refuse_quoted_params(quoted: str, unused: Collection[str]) -> None:
    """Only those that are used nowhere else, because `'{status}'` is also a path into JSON."""
    for name in re.findall(rf"(?<![\w:])[:{{]({_NAME})", quoted):
        if name in unused:
            raise Mistake(f"the param {name!r} is inside quotes, where it is only text; write a bare :{name}", "sql")
