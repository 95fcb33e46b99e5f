"""Queries and form bodies, in both directions."""

from __future__ import annotations

from urllib.parse import quote, unquote_plus

from reach_proxy.call import Failure
from reach_proxy.values import Json, JsonObject, PastLimit, as_text

FORM_TYPE = "application/x-www-form-urlencoded"
MAX_FIELDS = 10_000


def read_form(text: str, codec: str = "utf-8", errors: str = "strict") -> JsonObject:
    """A repeated name gives a list. Raises `ValueError` for bytes that are not in `codec`, unless `errors` says."""
    pairs, is_escaped = text.split("&", MAX_FIELDS), "%" in text or "+" in text
    if len(pairs) > MAX_FIELDS and errors == "strict":
        raise PastLimit(f"it has more than {MAX_FIELDS} fields")
    fields: JsonObject = {}
    for pair in filter(None, pairs):
        name, _, value = pair.partition("=")
        if is_escaped:
            name, value = unquote_plus(name, codec, errors), unquote_plus(value, codec, errors)
        if name not in fields:
            fields[name] = value
        elif isinstance(fields[name], list):
            fields[name].append(value)
        else:
            fields[name] = [fields[name], value]
    return fields


def escape(name: str, value: Json, codec: str = "utf-8") -> str:
    """Percent-encodes the value of the param `name`."""
    if (text := as_text(value)).isascii() and text.isalnum():
        return text
    try:
        return quote(text, safe="", encoding=codec)
    except UnicodeEncodeError:
        raise outside_charset(codec, name) from None


def outside_charset(codec: str, name: str = "") -> Failure:
    verb = "has" if name else "have"
    return Failure.invalid_field(name, f"{verb} characters that the target's charset, {codec}, lacks")


def write_form(fields: JsonObject, codec: str = "utf-8") -> str:
    """A list repeats its name, an object goes as JSON, and null is left out."""
    return "&".join(
        f"{escape(name, name, codec)}={escape(name, item, codec)}"
        for name, value in fields.items()
        for item in (value if isinstance(value, list) else (value,))
        if item is not None
    )


def with_query(target: str, query: str) -> str:
    """Adds to a path and query. The added fields replace any of the same name; the others keep their bytes."""
    path, _, present = target.partition("?")
    added = read_form(query, errors="replace")
    kept = [pair for pair in present.split("&") if pair and unquote_plus(pair.partition("=")[0]) not in added]
    return f"{path}?{'&'.join([query, *kept])}"
