"""Finds a given phrase in a text: as whole words where the script has spaces, and anywhere where it has none."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property
from typing import TypeAlias

from reach_proxy.routing.language.terms import UNSPACED, normal

Span: TypeAlias = tuple[int, int]

_LETTER = rf"[^\W_{UNSPACED}]"
_INSIDE_WORD = re.compile(f"(?<={_LETTER})(?={_LETTER})")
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
        last = self._words[-1]
        plural = "(?:es)?" if last.endswith(("s", "x", "ch", "sh")) else "s?"
        has_plural = len(last) > 2 and last.isascii() and last.isalpha()
        return re.compile(_BETWEEN_WORDS.join(map(re.escape, self._words)) + plural * has_plural, re.IGNORECASE)

    def spans(self, text: str) -> list[Span]:
        if self.key not in text.casefold():
            return []
        spans = (found.span() for found in self._pattern.finditer(text))
        return [span for span in spans if not any(_INSIDE_WORD.match(text, edge) for edge in span)]


def blanked(text: str, spans: Iterable[Span]) -> str:
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return text
