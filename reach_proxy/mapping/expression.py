"""JMESPath over exact numbers."""

from __future__ import annotations

import re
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

Path = tuple[str, ...]

_LIBRARY: Any = functions
_LIBRARY.TYPES_MAP["Decimal"] = "number"
_LIBRARY.REVERSE_TYPES_MAP["number"] += ("Decimal",)

_DOUBLE_QUOTED = re.compile(r'[=!]=\s*("([^"]*)")(?!\s*[.\[])')
_BARE_WORDS = {"true": True, "false": False, "null": None}
_EACH = "[]"
"""In a path, any item of a list."""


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


class _WaryInterpreter(visitor.TreeInterpreter):
    """JMESPath's `[5000] > 100` is null, which `||` and `!` then turn into a plain yes or no."""

    def visit_comparator(self, node: Any, value: Json) -> Json:
        result = super().visit_comparator(node, value)
        if result is None and all(self.visit(operand, value) is not None for operand in node["children"]):
            raise TypeError("these cannot be compared")
        return result


_interpret_warily = _WaryInterpreter(jmespath.Options(custom_functions=_FUNCTIONS)).visit


class Expression:
    def __init__(self, text: str, *keys: Key) -> None:
        try:
            self._tree: Any = _as_meant(jmespath.compile(text).parsed)
        except JMESPathError as error:
            reason = str(error).splitlines()[0].rstrip(":")
            raise Mistake(f"{text!r} is not JMESPath: {reason}; numbers need backticks", *keys) from error
        if quoted := _DOUBLE_QUOTED.search(text):
            raise Mistake(f"in JMESPath {quoted[1]} names a field; text takes single quotes: '{quoted[2]}'", *keys)
        self.text = text
        keys_of_functions: set[int] = set()
        for node in _nodes(self._tree):
            if node["type"] == "literal":
                node["value"] = as_json(node["value"])
            elif node["type"] == "expref" and id(node) not in keys_of_functions:
                raise Mistake(f"in {text!r}, & can only give a function such as sort_by its key; 'and' is &&", *keys)
            elif node["type"] == "comparator":
                node["children"] = [_as_meant(operand) for operand in node["children"]]
            elif node["type"] == "function_expression":
                _check_function(node["value"], len(node["children"]), keys)
                if node["value"] in ("map", "max_by", "min_by", "sort_by"):
                    keys_of_functions.update(map(id, node["children"]))
        self._evaluate = _compiled(self._tree)
        self._lookups = list(_lookups(self._tree))
        self.names = frozenset(path[0] for path in self._lookups) - {_EACH}
        """The top-level fields that it reads."""

    @classmethod
    def optional(cls, text: str | None, *keys: Key) -> Expression | None:
        return None if text is None else cls(text, *keys)

    @property
    def compared(self) -> list[Path] | None:
        """All that it looks at, if it does nothing but compare fields."""
        return _fields_under(self._tree, ("comparator", "and_expression", "or_expression", "not_expression"))

    @property
    def picked(self) -> list[Path] | None:
        """All that it gives, if it does nothing but pick fields and rename them."""
        return _fields_under(self._tree, ("multi_select_dict", "key_val_pair"))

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


class Guard(Expression):
    """A condition that decides whether a call may go ahead. It gives null for values that it cannot judge."""

    def __init__(self, text: str, *keys: Key) -> None:
        super().__init__(text, *keys)
        self._evaluate = partial(_interpret_warily, self._tree)


def _check_function(name: str, given: int, keys: tuple[Key, ...]) -> None:
    if name not in _FUNCTIONS.FUNCTION_TABLE:
        raise Mistake(f"JMESPath has no function {name!r}{suggest(name, _FUNCTIONS.FUNCTION_TABLE)}", *keys)
    signature = _FUNCTIONS.FUNCTION_TABLE[name]["signature"]
    if given < len(signature) or (given > len(signature) and not signature[-1].get("variadic")):
        raise Mistake(f"the JMESPath function {name} takes {len(signature)} arguments, not {given}", *keys)


def _compiled(node: Any) -> Callable[[Json], Json]:
    """Picking and comparing fields is most of what routes do, so that skips the interpreter, which does the rest."""
    children = node["children"]
    if node["type"] == "multi_select_dict":
        picks = [(pair["value"], _compiled(pair["children"][0])) for pair in children]
        return lambda value: None if value is None else {key: pick(value) for key, pick in picks}
    if node["type"] == "comparator" and node["value"] == "eq" and children[1]["type"] == "literal":
        pick, wanted = _compiled(children[0]), children[1]["value"]
        if isinstance(wanted, bool):
            return lambda value: pick(value) is wanted
        if isinstance(wanted, str):
            return lambda value: pick(value) == wanted
    path = _path_of(node)
    return partial(_follow, path) if path else partial(_interpret, node)


def _path_of(node: Any) -> Path | None:
    steps = node["children"] if node["type"] == "subexpression" else [node]
    return tuple(step["value"] for step in steps) if all(step["type"] == "field" for step in steps) else None


def _fields_under(node: Any, kinds: tuple[str, ...]) -> list[Path] | None:
    """None unless the tree is only paths and literals, joined by nodes of those `kinds`."""
    if path := _path_of(node):
        return [path]
    if node["type"] not in ("literal", *kinds):
        return None
    below = [_fields_under(child, kinds) for child in node["children"]]
    return None if None in below else [path for paths in below for path in paths or ()]


def _follow(names: Path, value: Json) -> Json:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _nodes(node: Any) -> Iterator[Any]:
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from _nodes(child)


def _as_meant(operand: Any) -> Any:
    """In `force == true` JMESPath sees a field named true, and so a condition that never holds."""
    if operand["type"] == "field" and operand["value"] in _BARE_WORDS:
        return {"type": "literal", "value": _BARE_WORDS[operand["value"]], "children": []}
    return operand


def _lookups(node: Any) -> list[Path]:
    """Each chain of field names that is followed from the top."""
    if not isinstance(node, dict) or node["type"] == "expref":
        return []
    kind, children = node["type"], node["children"]
    if kind == "field":
        return [(node["value"],)]
    if kind in ("index", "slice"):
        return [(_EACH,)] if kind == "index" else []
    if kind == "value_projection":
        return _lookups(children[0])
    if kind not in ("subexpression", "index_expression", "pipe", "projection", "filter_projection"):
        return [path for child in children for path in _lookups(child)]
    first, *rest = children[:2] if kind == "filter_projection" else children
    if not _only_descends(first):
        return _lookups(first)
    further = _lookups({**node, "type": "pipe", "children": rest} if len(rest) > 1 else rest[0]) or [()]
    (start,) = _lookups(first) or [()]
    into = (_EACH,) if kind.endswith("projection") else ()
    return [path for each in further if (path := (*start, *into, *each))]


def _only_descends(node: Any) -> bool:
    """Whether the node gives a part of its input, unchanged."""
    kinds = ("field", "index", "slice", "flatten", "identity", "current", "subexpression", "index_expression")
    return all(each["type"] in kinds for each in _nodes(node))


def _exists(value: Json, path: Path) -> bool:
    """Null and the empty list are answers, so whatever lies below them counts as found."""
    for at, name in enumerate(path):
        if isinstance(value, list) and name == _EACH:
            return not value or any(_exists_in_item(item, path[at + 1 :]) for item in value)
        if not isinstance(value, dict) or name not in value:
            return False
        value = value[name]
        if value is None:
            break
    return True


def _exists_in_item(item: Json, path: Path) -> bool:
    """A list inside a list may have been flattened."""
    return item is None or _exists(item, path) or (isinstance(item, list) and _exists(item, (_EACH, *path)))
