"""Templates: JSON values whose strings hold `{placeholders}`. `{{name}}` stands for the text `{name}`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Final

from reach_proxy.call import Failure
from reach_proxy.config.tree import Key
from reach_proxy.mapping.expression import Expression
from reach_proxy.values import Json, JsonObject, as_text

ABSENT: Final = object()
"""What a placeholder that is a whole value gives when its param is absent."""

_NAME = r"[^\W\d][\w.-]*"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}")

Fill = Callable[[JsonObject], Json]


def look_up(params: JsonObject, name: str) -> Json:
    """`a.b` is the param of that name, else the field `b` of the param `a`."""
    if name in params:
        return params[name]
    value: Json = params
    for part in name.split("."):
        if not isinstance(value, dict) or part not in value:
            return ABSENT
        value = value[part]
    return value


class Text:
    """One string with placeholders, all of which must have a value."""

    def __init__(self, text: str, literal: Callable[[str], str] = str) -> None:
        self._parts: list[tuple[str, str]] = []
        before, position = "", 0
        for match in _PLACEHOLDER.finditer(text):
            before += text[position : match.start()] + (match[1] or "")
            position = match.end()
            if match[2]:
                self._parts.append((literal(before), match[2]))
                before = ""
        self._end = literal(before + text[position:])
        self.names = [name for _, name in self._parts]
        self.is_one_placeholder = len(self._parts) == 1 and not self._parts[0][0] and not self._end

    def __call__(self, params: JsonObject, escape: Callable[[str, Json], str] = lambda _, v: as_text(v)) -> str:
        """`escape` gets each placeholder's name and value, and gives the text for where it lands."""
        text = ""
        for before, name in self._parts:
            value = look_up(params, name)
            if value is ABSENT or value is None:
                raise Failure.invalid_field(name, "is required")
            text += before + escape(name, value)
        return text + self._end


class Template:
    """A placeholder that is a whole value keeps the param's type, and is left out when the param is absent."""

    def __init__(self, value: Json) -> None:
        self.names: set[str] = set()
        self.fill = self._compile(value)

    @classmethod
    def of_body(cls, value: Json, *keys: Key) -> Template:
        """A body may also be one JMESPath string."""
        if not isinstance(value, str) or Text(value).is_one_placeholder:
            return cls(value)
        template, expression = cls(None), Expression(value, *keys)
        template.fill, template.names = expression, set(expression.names)
        return template

    def _compile(self, value: Json) -> Fill:
        if isinstance(value, dict):
            fields = [(key, self._compile(item)) for key, item in value.items()]
            return lambda params: {key: item for key, fill in fields if (item := fill(params)) is not ABSENT}
        if isinstance(value, list):
            items = [self._compile(item) for item in value]
            return lambda params: [item for fill in items if (item := fill(params)) is not ABSENT]
        if not isinstance(value, str):
            return lambda _: value
        text = Text(value)
        self.names.update(text.names)
        if text.is_one_placeholder:
            name = text.names[0]
            return lambda params: look_up(params, name)
        return text


def unused(params: JsonObject, names: frozenset[str]) -> JsonObject:
    """The params that no placeholder takes as a whole."""
    return {name: value for name, value in params.items() if name not in names} if names else params
