"""Hides fields by name (`Mask`) and known text wherever it turns up (`Secrets`)."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from urllib.parse import quote

from reach_proxy.call import Failure
from reach_proxy.mapping.fields import Fields, steps_of
from reach_proxy.values import Json, JsonObject, as_text, encode, fold

HIDDEN = "***"

_SHORTEST_IN_ERRORS = 3
_SHORTEST_IN_DATA = 6
"""Replacing anything shorter throughout a result would damage honest data more often than it hid a secret."""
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
    """Texts that must not be repeated, in each spelling that a target is likely to echo them in."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.texts = frozenset(text for text in texts if len(text) >= _SHORTEST_IN_ERRORS)

    def __bool__(self) -> bool:
        return bool(self.texts)

    def __or__(self, other: Secrets) -> Secrets:
        return Secrets(self.texts | other.texts) if self and other else self or other

    @cached_property
    def _spellings(self) -> list[str]:
        spellings = set()
        for text in self.texts:
            in_json = encode(text).decode()[1:-1]
            in_xml = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
            spellings |= {text, in_json, in_json.replace("/", "\\/"), in_xml, quote(text, safe="")}
        return sorted(spellings, key=len, reverse=True)

    @cached_property
    def _in_data(self) -> list[str]:
        return [spelling for spelling in self._spellings if len(spelling) >= _SHORTEST_IN_DATA]

    @cached_property
    def needles(self) -> list[bytes]:
        return [spelling.encode() for spelling in self._in_data]

    def scrub_text(self, text: str) -> str:
        return str(_replace(text, self._spellings))

    def scrub_data(self, value: Json, only_inside_text: bool = False) -> Json:
        if not self.needles:
            return value
        text = encode(value)
        if not any(needle in text for needle in self.needles):
            return value
        return _replace(value, self._in_data, self.texts if only_inside_text else frozenset())

    def scrub_bytes(self, body: bytes) -> bytes:
        """Keeps the length, and so any framing around the bytes."""
        for needle in self.needles:
            body = body.replace(needle, b"*" * len(needle))
        return body

    def scrub_failure(self, failure: Failure) -> None:
        failure.message = self.scrub_text(failure.message)
        for name in failure.facts.keys() & {"detail", "fields"}:
            failure.facts[name] = _replace(failure.facts[name], self._spellings)


def _replace(value: Json, spellings: list[str], spared: frozenset[str] = frozenset()) -> Json:
    """`spared` values stay when they stand alone."""
    if isinstance(value, dict):
        return {_replace(key, spellings, spared): _replace(item, spellings, spared) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace(item, spellings, spared) for item in value]
    if value is None or isinstance(value, bool) or (text := as_text(value)) in spared:
        return value
    if not isinstance(value, str):
        return HIDDEN if text in spellings else value
    for spelling in spellings:
        text = text.replace(spelling, HIDDEN)
    return text


class Mask:
    def __init__(self, paths: Iterable[str]) -> None:
        self._fields = Fields(paths)

    def apply(self, value: Json) -> Json:
        return self._fields.replace(value, lambda found: None if found is None else HIDDEN)

    def apply_to_reply(self, value: Json) -> Json:
        """Also hides a masked value where the reply's own sentences repeat it. Another field may honestly equal it."""
        found: list[str] = []

        def hide(item: Json) -> Json:
            found.extend(_leaves(item))
            return None if item is None else HIDDEN

        masked = self._fields.replace(value, hide)
        return Secrets(found).scrub_data(masked, only_inside_text=True) if len(found) <= _MOST_ECHOES else masked

    def secrets_in(self, value: Json) -> Secrets:
        found: list[str] = []
        self._fields.replace(value, lambda item: found.extend(_leaves(item)))
        return Secrets(text for text in found[:1000] if text != HIDDEN)

    def covers(self, path: str) -> bool:
        steps = steps_of(path)
        return any(self._fields.includes(steps[:end]) for end in range(1, len(steps) + 1))

    def hide_in(self, failure: Failure, params: JsonObject) -> None:
        """Hides the masked fields of a failure, and their values wherever its text repeats them."""
        facts = failure.facts
        (self.secrets_in(params) | self.secrets_in(facts.get("detail"))).scrub_failure(failure)
        if "detail" in facts:
            facts["detail"] = self.apply(facts["detail"])
        for fault in facts.get("fields", ()):
            if "got" in fault:
                fault["got"] = HIDDEN if self.covers(fault["field"]) else self.apply(fault["got"])
