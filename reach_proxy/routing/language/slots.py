"""A route's params, as things to look for in a sentence."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from reach_proxy.mapping.coercion import Shapes
from reach_proxy.mapping.mask import is_credential
from reach_proxy.routing.language.phrases import Phrase
from reach_proxy.routing.language.terms import content_words, normal, spaced, translations_of
from reach_proxy.routing.route import Route
from reach_proxy.values import Json, JsonObject, as_text, shorten

_FORMATS = {
    "email": r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
    "uuid": r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "uri": r"https?://[!-~]*[\w/=]",
    "ipv4": r"\d{1,3}(?:\.\d{1,3}){3}",
}
_ANCHOR = re.compile(r"(?<![\[\\])\^|(?<!\\)\$(?=$|[|)])")
_EMPTY_LABELS = content_words("id no number code value 号 编号 号码")
_IDENTIFIER_NAME = re.compile(r"\b(?:id|no|num|number|code|sku|sn|ref|key|token|pin|phone)$|[号码]$", re.IGNORECASE)
_CHANGES = content_words("step delta change offset adjustment", synonyms=False)
_MAX_CHOICES = 5000
_A_DATE = "2025-01-31"
_CLAUSE_START = r"(?:^|[,;。]) *(?:请问|请|帮我|麻烦|查一下|查询|查查|查|看一下|看看|一下)*+"
_CLAUSE_END = r"(?: please|[吗呢吧])? *(?:$|[,;?!。]|\.(?!\S))"


class Slot:
    def __init__(self, route: Route, name: str) -> None:
        root = route.input_schema
        schema = _resolved(root["properties"][name], root)
        self.name = name
        self.is_required = name in root.get("required", ())
        self.is_secret = is_credential(name) or bool(route.mask and route.mask.covers(name))
        self.is_identifier = _IDENTIFIER_NAME.search(spaced(name)) is not None
        self.is_list = _type_of(schema) == "array"
        self.name_words = content_words(f"{name} . {schema.get('title', '')}") - _EMPTY_LABELS
        self.labels = self.name_words | content_words(as_text(schema.get("description", ""))[:200]) - _EMPTY_LABELS
        """Words that, beside a value, say that it is this param's."""
        self.for_model = _shown(schema) | ({"required": True} if self.is_required else {})
        if self.is_list:
            schema = _resolved(schema.get("items"), root)
        self.type, self.format = _type_of(schema), schema.get("format")
        self.is_signed_change = bool(self.name_words & _CHANGES) and _may_be_negative(schema)
        self.pattern = _searching(schema.get("pattern") or _FORMATS.get(self.format or ""))
        self.choices = [(Phrase(word), value) for word, value in _choices(schema)]
        self.is_closed = bool(_enumerated(schema))
        self.frames = list(_frames(route, name))
        """From each example that shows where the param stands."""

    @property
    def kind(self) -> str:
        if self.is_closed:
            return "choice"
        if self.format in ("date", "date-time", "time"):
            return str(self.format)
        if self.type in ("integer", "number"):
            return "number"
        if self.type == "string" and "=date" in self.name_words and (not self.pattern or self.pattern.match(_A_DATE)):
            return "date"
        return "pattern" if self.pattern else "text" if self.type == "string" else self.type


def slots_of(route: Route) -> dict[str, Slot]:
    """Bound params are not among them. A label that several params share is no label."""
    slots = {name: Slot(route, name) for name in route.input_schema["properties"]}
    named = {word for slot in slots.values() for word in slot.name_words}
    uses = Counter(label for slot in slots.values() for label in slot.labels)
    for slot in slots.values():
        slot.labels = slot.name_words | {label for label in slot.labels - named if uses[label] == 1}
    return slots


def _resolved(schema: Json, root: JsonObject, depth: int = 0) -> JsonObject:
    """With a reference followed, and "this or null" read as this."""
    if not isinstance(schema, dict) or depth > 8:
        return {}
    options = [each for key in ("allOf", "anyOf", "oneOf") for each in schema.get(key, ()) if each != {"type": "null"}]
    inner = options[0] if len(options) == 1 else None
    if "$ref" in schema:
        parts = Shapes(root, fill_defaults=False).parts(schema, (), set())
        inner = next((part for part in parts if part is not schema), None)
    return _resolved(inner, root, depth + 1) | schema


def _type_of(schema: JsonObject) -> str:
    written = schema.get("type", "object" if "properties" in schema else "string")
    return written if isinstance(written, str) else next((each for each in written if each != "null"), "null")


def _may_be_negative(schema: JsonObject) -> bool:
    """Whether it says so."""
    return bool(schema.get("minimum", 0) < 0 or re.search(r" -\d|negative|负", as_text(schema.get("description", ""))))


def _shown(schema: JsonObject) -> JsonObject:
    shown: JsonObject = {key: schema[key] for key in ("type", "pattern", "format") if key in schema}
    if choices := _enumerated(schema):
        shown["enum"] = [value for value, _ in choices[:50]]
    return shown | ({"description": shorten(as_text(schema["description"]), 120)} if "description" in schema else {})


def _enumerated(schema: JsonObject) -> list[tuple[Json, str | None]]:
    """Each allowed value, with its title if it has one."""
    options = [each for key in ("oneOf", "anyOf") for each in schema.get(key, ()) if isinstance(each, dict)]
    titled = [(each["const"], each.get("title")) for each in options if "const" in each]
    return [*((value, None) for value in schema.get("enum", ()) if value is not None), *titled]


def _choices(schema: JsonObject) -> Iterator[tuple[str, Json]]:
    examples = schema.get("examples")
    known = [(value, None) for value in examples if isinstance(value, str)] if isinstance(examples, list) else []
    for value, title in (_enumerated(schema) or known)[:_MAX_CHOICES]:
        text = as_text(value)
        for word in dict.fromkeys((text, spaced(text), *(title or "").split("|"), *translations_of(text))):
            if word.strip():
                yield word.strip(), value


def _searching(pattern: str | None) -> re.Pattern[str] | None:
    """A schema's pattern describes a whole value; this finds such values inside a sentence, unless anything is one."""
    if pattern is not None:
        with suppress(re.error):
            inner = _ANCHOR.sub("", pattern) if pattern.endswith("$") else f"(?:{_ANCHOR.sub('', pattern)})[\\w-]*"
            searching = re.compile(rf"(?<!\w)(?<!\w-)(?:{inner})(?!\w|[-.]\d)", re.ASCII)
            return None if searching.fullmatch("any few words") else searching
    return None


def _frames(route: Route, name: str) -> Iterator[re.Pattern[str]]:
    for example in route.settings.match.examples:
        parts = re.split(r"\s*\{(\w+)\}\s*", normal(example).rstrip("?.!。"))
        if parts[1::2].count(name) == 1 and any(parts[::2]):
            pattern = "".join(_frame_part(part, at % 2 == 1, name) for at, part in enumerate(parts))
            yield re.compile(rf"{'' if parts[0] else _CLAUSE_START}{pattern}{'' if parts[-1] else _CLAUSE_END}", re.I)


def _frame_part(part: str, is_placeholder: bool, name: str) -> str:
    if not is_placeholder:
        return re.sub(r"^(?=[a-zA-Z])|(?<=[a-zA-Z])$", r"(?a:\\b)", re.escape(part))
    return r" *+(?P<value>[^,;?!。]{1,80}?) *" if part == name else r"[^,;?!。]{1,80}?"
