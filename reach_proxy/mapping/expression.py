"""JMESPath over exact numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from typing import Any

import jmespath
from jmespath import functions, visitor
from jmespath.exceptions import JMESPathError

from reach_proxy.config.problems import Mistake
from reach_proxy.config.tree import Key, as_json, number_in, suggest
from reach_proxy.values import Json, encode

_LIBRARY: Any = functions
_LIBRARY.TYPES_MAP["Decimal"] = "number"
_LIBRARY.REVERSE_TYPES_MAP["number"] += ("Decimal",)

# In these nodes only the first child sees the node's own input; the others see what that child gave.
_CHAINS = {"subexpression", "index_expression", "projection", "value_projection", "filter_projection", "pipe"}


class _ExactFunctions(functions.Functions):
    @functions.signature({"types": []})
    def _func_to_number(self, value: Json) -> Json:
        if isinstance(value, str):
            text = value.strip()
            return int(text) if text.isascii() and text.isdigit() else number_in(text)
        return value if type(value) in (int, Decimal) else None

    @functions.signature({"types": []})
    def _func_to_string(self, value: Json) -> str:
        return value if isinstance(value, str) else encode(value).decode()

    @functions.signature({"types": []})
    def _func_type(self, value: Json) -> str:
        return str(_LIBRARY.TYPES_MAP[type(value).__name__])

    @functions.signature({"types": ["array-number"]})
    def _func_avg(self, numbers: list[Json]) -> Json:
        return Decimal(sum(numbers)) / len(numbers) if numbers else None


_FUNCTIONS: Any = _ExactFunctions()
_interpret = visitor.TreeInterpreter(jmespath.Options(custom_functions=_FUNCTIONS)).visit


class Expression:
    def __init__(self, text: str, *keys: Key) -> None:
        try:
            self._tree: Any = jmespath.compile(text).parsed
        except JMESPathError as error:
            reason = str(error).splitlines()[0].rstrip(":")
            raise Mistake(f"{text!r} is not JMESPath: {reason}; numbers and booleans need backticks", *keys) from error
        self.text = text
        for node in _nodes(self._tree):
            if node["type"] == "literal":
                node["value"] = as_json(node["value"])
            elif node["type"] == "function_expression" and node["value"] not in _FUNCTIONS.FUNCTION_TABLE:
                hint = suggest(node["value"], _FUNCTIONS.FUNCTION_TABLE)
                raise Mistake(f"JMESPath has no function {node['value']!r}{hint}", *keys)
        self._evaluate = _compiled(self._tree)
        self._lookups = list(_lookups(self._tree))
        self.names = frozenset(path[0] for path in self._lookups)
        """The top-level fields that it reads."""

    @classmethod
    def optional(cls, text: str | None, *keys: Key) -> Expression | None:
        return None if text is None else cls(text, *keys)

    def __call__(self, value: Json) -> Json:
        """Null where the value's types do not suit the expression."""
        try:
            return self._evaluate(value)
        except (JMESPathError, TypeError, ValueError, ArithmeticError):
            return None

    def holds(self, value: Json) -> bool:
        result = self(value)
        return not (result is None or result is False or result in ("", [], {}))

    def finds_nothing(self, value: Json) -> bool:
        """Whether none of the fields that it looks up exists. A field that holds null does exist."""
        return bool(self._lookups) and not any(map(partial(_exists, value), self._lookups))


def _compiled(node: Any) -> Callable[[Json], Json]:
    """Picking fields is most of what routes do, so that skips the interpreter, which does everything else."""
    children = node["children"]
    if node["type"] == "multi_select_dict":
        picks = [(pair["value"], _compiled(pair["children"][0])) for pair in children]
        return lambda value: None if value is None else {key: pick(value) for key, pick in picks}
    steps = children if node["type"] == "subexpression" else [node]
    if all(step["type"] == "field" for step in steps):
        return partial(_follow, [step["value"] for step in steps])
    return partial(_interpret, node)


def _follow(names: list[str], value: Json) -> Json:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _nodes(node: Any) -> Iterator[Any]:
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from _nodes(child)


def _lookups(node: Any) -> Iterator[tuple[str, ...]]:
    """Each chain of field names that is followed from the top."""
    if not isinstance(node, dict) or node["type"] == "expref":
        return
    if node["type"] == "field":
        yield (node["value"],)
    elif node["type"] == "subexpression" and node["children"][0]["type"] == "field":
        first, *rest = node["children"]
        further = list(_lookups({**node, "children": rest} if len(rest) > 1 else rest[0])) or [()]
        yield from ((first["value"], *path) for path in further)
    else:
        for child in node["children"][:1] if node["type"] in _CHAINS else node["children"]:
            yield from _lookups(child)


def _exists(value: Json, path: tuple[str, ...]) -> bool:
    for name in path:
        if not isinstance(value, dict) or name not in value:
            return False
        value = value[name]
        if value is None:
            break
    return True
