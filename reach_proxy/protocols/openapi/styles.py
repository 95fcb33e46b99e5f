"""Spells a value in a path, query, header, cookie or form, in each of OpenAPI's styles."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from reach_proxy.call import Failure
from reach_proxy.values import Json, as_text, encode

Escape = Callable[[str], str]

_DELIMITERS = {"spaceDelimited": " ", "tabDelimited": "\t", "pipeDelimited": "|"}


@dataclass(frozen=True, slots=True)
class Style:
    name: str = "form"
    explode: bool = True
    allow_reserved: bool = False
    as_json: bool = False

    def pairs(self, param: str, name: str, value: Json, escape: Escape) -> list[tuple[str, str]]:
        """For a query, cookie or form. `param` is what an error calls the value, and `name` what the target does."""
        if self.as_json:
            return [(escape(name), escape(encode(value).decode()))]
        if not isinstance(value, (list, dict)):
            return [(escape(name), escape(as_text(value)))]
        if self.name == "deepObject":
            return list(_deep(escape(name), value, escape))
        if not self.explode:
            return [(escape(name), self._joined(param, _flat(value), escape))] if value else []
        fields = value if isinstance(value, dict) else {name: value}
        return [
            (escape(key), escape(as_text(item)))
            for key, field in fields.items()
            for item in (field if isinstance(field, list) else [field])
            if item is not None
        ]

    def text(self, param: str, name: str, value: Json, escape: Escape) -> str:
        """For a path or a header."""
        if self.as_json:
            return escape(encode(value).decode())
        if self.name == "matrix":
            pairs = self.pairs(param, name, value, escape)
            return "".join(f";{key}={text}" if text else f";{key}" for key, text in pairs)
        prefix = "." if self.name == "label" else ""
        if not isinstance(value, (list, dict)):
            return prefix + escape(as_text(value))
        if self.explode and isinstance(value, dict):
            if any("=" in escape(key) for key in value):
                raise Failure.invalid_field(param, "is sent with '=' after each key, so no key can hold one")
            fields = [f"{escape(key)}={escape(as_text(item))}" for key, item in value.items() if item is not None]
            return prefix + self._joined(param, fields, str, prefix or ",")
        return prefix + self._joined(param, _flat(value), escape, prefix if self.explode else "")

    def _joined(self, param: str, items: list[Json], escape: Escape, delimiter: str = "") -> str:
        delimiter = delimiter or _DELIMITERS.get(self.name, ",")
        texts = [as_text(item) for item in items]
        between = escape(delimiter) if delimiter.isspace() else delimiter
        escaped = list(map(escape, texts))
        if any(between in text for text in escaped):
            raise Failure.invalid_field(param, f"is sent with {delimiter!r} between its items, so no item can hold one")
        return between.join(escaped)


def _flat(value: Json) -> list[Json]:
    if isinstance(value, dict):
        return [part for key, item in value.items() if item is not None for part in (key, item)]
    return [item for item in value if item is not None]


def _deep(prefix: str, value: Json, escape: Escape) -> Iterator[tuple[str, str]]:
    if isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _deep(f"{prefix}[{escape(str(key))}]", item, escape)
    elif value is not None:
        yield prefix, escape(as_text(value))
