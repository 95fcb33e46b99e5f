"""Hides fields by name (`Mask`) and known text wherever it turns up (`Secrets`)."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from urllib.parse import quote

from reach_proxy.call import Failure
from reach_proxy.mapping.fields import Fields, inside_text, steps_of
from reach_proxy.values import Json, JsonObject, as_text, encode, fold

HIDDEN = "***"

_SHORTEST_IN_ERRORS = 3
_SHORTEST_IN_DATA = 6
"""Replacing anything shorter throughout a result would damage honest data more often than it hid a secret."""
_PLAIN_WORD_OR_NUMBER = re.compile(r"[A-Za-z]{1,8}|[0-9]{1,8}")
_WITHIN_A_HEADER = re.compile(r"(?:^[A-Za-z-]+ |(?:^|; )[\w-]+=)([^\s;=][^\s;]{7,})")
"""The token after a scheme such as `Token`, and each cookie's value."""
_MOST_ECHOES = 200
"""Each masked value costs a search of the whole reply."""
_CREDENTIAL = re.compile(
    r"password|passwd|passphrase|secret|credential|authorization|cookie|(?:api|access|private|signing|xar)key"
    r"|(?:token|pwd|signature|sessionid|jwt)$|^(?:key|pass|auth|pin|otp|cvv|cvc)$|密码|口令"
)


def is_credential(name: str) -> bool:
    """Every call's record asks this of every name in its params, so the usual, short ones are remembered."""
    return _remembered(name) if len(name) < 100 else _looks_like_credential(name)


def _looks_like_credential(name: str) -> bool:
    return _CREDENTIAL.search(fold(name)) is not None


_remembered = lru_cache(maxsize=4096)(_looks_like_credential)


def without_credentials(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: HIDDEN if is_credential(key) else without_credentials(item) for key, item in value.items()}
    if isinstance(value, str):
        return inside_text(value, without_credentials) if value[:1] in ("{", "[") else value
    return [without_credentials(item) for item in value] if isinstance(value, list) else value


def credentials_in(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item) if is_credential(key) else credentials_in(item)
    elif isinstance(value, list):
        for item in value:
            yield from credentials_in(item)


def _leaves(value: Json) -> Iterator[str]:
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield as_text(value)


class Secrets:
    """Texts that must not be repeated, in each spelling that a target is likely to echo them in.

    Errors, logs and traces lose all of them. Results lose only those that honest data is unlikely to hold.
    """

    def __init__(self, credentials: Iterable[str] = (), *, masked: Iterable[str] = ()) -> None:
        own = {part for text in credentials for part in (text, *_WITHIN_A_HEADER.findall(text))}
        masked = set(masked)
        self.texts = frozenset(text for text in own | masked if len(text) >= _SHORTEST_IN_ERRORS)
        distinctive = {text for text in own if not _PLAIN_WORD_OR_NUMBER.fullmatch(text)} | masked
        self._distinctive = frozenset(text for text in distinctive if len(text) >= _SHORTEST_IN_DATA)

    def __bool__(self) -> bool:
        return bool(self.texts)

    def __or__(self, other: Secrets) -> Secrets:
        if not (self and other):
            return self or other
        both = Secrets()
        both.texts, both._distinctive = self.texts | other.texts, self._distinctive | other._distinctive
        return both

    @cached_property
    def needles(self) -> list[bytes]:
        return [spelling.encode(errors="replace") for spelling in _spellings(self._distinctive)]

    def scrub_text(self, text: str) -> str:
        return str(_replace(text, _finder(self.texts))) if self.texts else text

    def are_in(self, text: bytes) -> bool:
        return any(needle in text for needle in self.needles)

    def scrub_data(self, value: Json, only_inside_text: bool = False) -> Json:
        if not self._distinctive:
            return value
        if not self.are_in(value.encode(errors="replace") if isinstance(value, str) else encode(value)):
            return value
        return _replace(value, _finder(self._distinctive), self.texts if only_inside_text else frozenset())

    def scrub_bytes(self, body: bytes) -> bytes:
        """Keeps the length, and so any framing around the bytes."""
        for needle in self.needles:
            body = body.replace(needle, b"*" * len(needle))
        return body

    def scrub_failure(self, failure: Failure) -> None:
        if self.texts:
            failure.message = self.scrub_text(failure.message)
            for name in failure.facts.keys() & {"detail", "fields"}:
                failure.facts[name] = _replace(failure.facts[name], _finder(self.texts))


def _spellings(texts: Iterable[str]) -> list[str]:
    """The longest first, so that no part of one survives the replacement of another."""
    spellings = set()
    for text in texts:
        in_json = json.dumps(text, ensure_ascii=False)[1:-1]
        in_url = quote(text, safe="", errors="replace")
        spellings |= {text, in_json, in_json.replace("/", "\\/"), html.escape(text, quote=False), in_url}
    return sorted(spellings, key=len, reverse=True)


def _finder(texts: Iterable[str]) -> re.Pattern[str]:
    def pattern(spelling: str) -> str:
        """A short number inside a longer one is another number."""
        return rf"(?<!\d){spelling}(?!\d)" if spelling.isdigit() and len(spelling) < 10 else re.escape(spelling)

    return re.compile("|".join(map(pattern, _spellings(texts))) or "(?!)")


def _replace(value: Json, finder: re.Pattern[str], spared: frozenset[str] = frozenset()) -> Json:
    """`spared` values stay when they stand alone."""
    if isinstance(value, dict):
        return {_replace(key, finder, spared): _replace(item, finder, spared) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace(item, finder, spared) for item in value]
    if value is None or isinstance(value, bool) or (text := as_text(value)) in spared:
        return value
    if isinstance(value, str):
        return finder.sub(HIDDEN, text)
    return HIDDEN if finder.fullmatch(text) else value


class Mask:
    def __init__(self, paths: Iterable[str]) -> None:
        self._fields = Fields(paths)

    def apply(self, value: Json) -> Json:
        return self._fields.replace(value, lambda found: None if found is None else HIDDEN)

    def apply_to_reply(self, value: Json) -> Json:
        """Also hides a masked value where the reply's own sentences repeat it. Another field may honestly equal it."""
        found: list[str] = []

        def hide(item: Json) -> Json:
            if len(found) <= _MOST_ECHOES:
                found.extend(_leaves(item))
            return None if item is None else HIDDEN

        masked = self._fields.replace(value, hide)
        return Secrets(masked=found).scrub_data(masked, only_inside_text=True) if len(found) <= _MOST_ECHOES else masked

    def secrets_in(self, value: Json) -> Secrets:
        found: list[str] = []
        self._fields.replace(value, lambda item: found.extend(_leaves(item)))
        return Secrets(masked=(text for text in found[:1000] if text != HIDDEN))

    def covers(self, path: str) -> bool:
        steps = steps_of(path)
        return any(self._fields.includes(steps[:end]) for end in range(1, len(steps) + 1))

    def covers_header(self, name: str) -> bool:
        return not name.lower().startswith("content-") and self.covers(name.lower().removeprefix("x-"))

    def hide_in(self, failure: Failure, params: JsonObject) -> None:
        """Hides the masked fields of a failure, and their values wherever its text repeats them."""
        facts = failure.facts
        (self.secrets_in(params) | self.secrets_in(facts.get("detail"))).scrub_failure(failure)
        if "detail" in facts:
            facts["detail"] = self.apply(facts["detail"])
        for fault in facts.get("fields", ()):
            if "got" in fault:
                fault["got"] = HIDDEN if self.covers(fault["field"]) else self.apply(fault["got"])
