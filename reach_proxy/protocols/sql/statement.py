"""Finds the `:name` params of a statement, outside its strings, quoted names and comments."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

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
_FOREIGN = {"postgresql": r"(?<!\w)\$\d", "mysql": r"\?", "sqlite": r"\?"}


@dataclass(frozen=True, slots=True)
class Slot:
    """A place for a param's value."""

    name: str
    takes_list: bool
    """It is all of an `IN (...)`."""
    is_compared_untyped: bool
    """It follows `=` or `IN`, and the route does not say what type the param has."""


Bound = tuple[Slot, Json]


class Statement:
    def __init__(self, sql: str, dialect: str, declared: Collection[str] = ()) -> None:
        self._parts: list[tuple[str, Slot]] = []
        position, end = 0, len(sql)
        for token in _tokens(sql, dialect):
            if token.start() > end and token.lastgroup not in ("comment", "end"):
                raise Mistake("a request holds one statement; put several in a procedure", "sql")
            _refuse_lookalikes(token, declared)
            if token.lastgroup == "end":
                end = min(end, token.start())
            elif name := token["name"] or token["listed"] or token["bare"]:
                before = sql[position : token.start()] + ("" if token["name"] else "IN ")
                is_compared = before.rstrip().endswith(("=", "IN"))
                self._parts.append((before, Slot(name, not token["name"], is_compared and name not in declared)))
                position = token.end()
        self._end = sql[position:end]
        if not (self._parts or self._end.strip()):
            raise Mistake("the statement is empty", "sql")
        self.names = list(dict.fromkeys(slot.name for _, slot in self._parts))

    def bind(self, params: JsonObject, mark: Callable[[int, Slot, Json], str]) -> tuple[str, list[Bound]]:
        """`mark` spells the place of the value with a given number. A name that is repeated keeps its numbers."""
        text, values, spelled = "", list[Bound](), dict[tuple[str, bool], str]()
        for before, slot in self._parts:
            key = slot.name, slot.takes_list
            if key not in spelled:
                new = [(slot, item) for item in _items(slot, params.get(slot.name), MAX_VALUES - len(values))]
                marks = ", ".join(mark(number, *each) for number, each in enumerate(new, len(values) + 1))
                spelled[key] = f"({marks})" if slot.takes_list else marks
                values += new
            text += before + spelled[key]
        return text + self._end, values


def _items(slot: Slot, value: Json, room: int) -> list[Json]:
    if not (slot.takes_list and isinstance(value, list)):
        return [value]
    if not 0 < len(value) <= room:
        raise Failure.invalid_field(slot.name, f"must have from 1 to {room} items")
    return value


def _tokens(sql: str, dialect: str) -> Iterator[re.Match[str]]:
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
    return re.finditer("|".join(kinds), sql, re.DOTALL)


def _refuse_lookalikes(token: re.Match[str], declared: Collection[str]) -> None:
    if token["unclosed"]:
        raise Mistake("the statement has a quote that is never closed", "sql")
    if token["foreign"]:
        raise Mistake(f"write a param as :name, not as {token[0]}", "sql")
    for name in re.findall(rf"(?<![\w:])[:{{]({_NAME})", token["quoted"] or ""):
        if name in declared:
            raise Mistake(f"the param {name!r} is inside quotes, where it is only text; write a bare :{name}", "sql")
