"""Finds a given phrase in a text: as whole words where the script has spaces, and anywhere where it has none."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property
from typing import TypeAlias

from reach_proxy.routing.language.terms import UNSPACED, normal

Span: TypeAlias = tuple[int, int]

_LETTER = rf"[^\W_{UNSPACED}]"
_BETWEEN_WORDS = r"[\s_-]+(?:(?:a|an|the|my|our|this|that)\s+)?"


class Phrase:
    """Case, a plural's ending and a word such as "my" between two words make no difference."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._words = re.findall(r"[^\s_]+", re.sub(r"(?<=\w)-(?=\w)", " ", normal(text))) or [text]
        self.key = self._words[0].casefold()
        """In every text that has the phrase, once its case is folded."""

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        pattern = _BETWEEN_WORDS.join(map(re.escape, self._words))
        last = self._words[-1]
        if re.match(_LETTER, self.key):
            pattern = f"(?<!{_LETTER}){pattern}"
        if re.match(_LETTER, last[-1:]):
            plural = "(?:es)?" if last.endswith(("s", "x", "ch", "sh")) else "s?"
            pattern += f"{plural * (len(last) > 2)}(?!{_LETTER})"
        return re.compile(pattern, re.IGNORECASE)

    def spans(self, text: str) -> list[Span]:
        return [found.span() for found in self._pattern.finditer(text)] if self.key in text.casefold() else []


def blanked(text: str, spans: Iterable[Span]) -> str:
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return text
