"""Text → the terms by which it is compared: word stems, pairs and synonyms, and the pieces of words."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import defaultdict
from functools import lru_cache
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Scripts in which a space does not mark off each word, as a range for a character class."""
FUNCTIONAL = "~"
"""Starts a term that is made only of function words."""

_RUN = re.compile(rf"([{UNSPACED}]+)|([a-z]{{0,4}})\d[\da-z]*|([^\W\d_{UNSPACED}]{{1,40}})")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about after all also am an and any are as at be been before being both but by can could d did do does
        each for from get give had has have he hello help her here hi him his how i if in into is it its just kindly
        know let like ll m may me might more most much must my need no not now of on only or other our out over please
        provide re s she should show so some such t tell than thank thanks that the their them then there these they
        this those to up us use using ve very want was we were what when where which while who why will with would
        you your""",
    )
)
_FUNCTION_CHARACTERS = frozenset(
    "的了吗呢吧啊呀我你您他她它们请帮给把一下个是有在这那和与就都也还要想能可以什么怎样查看询"
)
_ENDINGS = (("ies", "y"), ("ing", ""), ("ed", ""), ("ss", "ss"), ("us", "us"), ("s", ""))
_PAIR, _EDGE, _SYNONYM = 0.4, 0.8, 1.5


class Terms(NamedTuple):
    words: dict[str, float]
    pieces: dict[str, float]


class _Group(NamedTuple):
    """A line of synonyms.txt, less the words that are only related."""

    term: str
    """Stands for all of them: an equals sign and the first."""
    words: list[str]


def normal(text: str) -> str:
    """Full-width letters, digits and punctuation become plain ones, and what pasting adds unseen is dropped."""
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).replace("’", "'").replace("−", "-")


def spaced(name: str) -> str:
    return _CAMEL_HUMP.sub(" ", name).replace("_", " ")


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    for ending, replacement in _ENDINGS:
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            word = word.removesuffix(ending) + replacement
            break
    if len(word) > 3 and (word[-1] == "e" or word[-1] == word[-2]):
        return word[:-1]
    return word


def _read_synonyms() -> dict[str, list[_Group]]:
    groups = defaultdict(list)
    for line in files(__package__).joinpath("synonyms.txt").read_text("utf-8").splitlines():
        same, _, related = line.partition("#")[0].partition("|")
        if words := same.split():
            group = _Group(f"={words[0]}", words)
            for each in set(map(stem, words + related.split())):
                groups[each].append(group)
    return dict(groups)


_SYNONYMS = _read_synonyms()
_UNSPACED_SYNONYM = re.compile("|".join(sorted((word for word in _SYNONYMS if not word.isascii()), key=len)[::-1]))
_ANY_WORD = re.compile(f"{_UNSPACED_SYNONYM.pattern}|[A-Za-z]+")


def terms_of(text: str, function_weight: float = 1) -> Terms:
    """Each with a weight, to which a repetition adds less and less."""
    terms = Terms(defaultdict(float), defaultdict(float))
    previous = ""
    for unspaced, prefix, word in _runs(text):
        if unspaced:
            _add_unspaced(terms, unspaced)
            previous = ""
            continue
        is_functional = word in _FUNCTION_WORDS or not (word or prefix)
        term = FUNCTIONAL * is_functional + (stem(word) if word else f"{prefix}#")
        weight = function_weight if is_functional else 1
        terms.words[term] += weight
        for group in _SYNONYMS.get(term, ()):
            terms.words[group.term] += _SYNONYM
        if previous:
            both_functional = is_functional and previous[0] == FUNCTIONAL
            terms.words[f"{FUNCTIONAL * both_functional} {previous} {term}"] += _PAIR * weight
        pieces = _pieces_of(word or term, is_functional)
        share = weight * math.sqrt(8 / len(pieces))
        for piece in pieces:
            terms.pieces[piece] += share
        previous = term
    for counts in terms:
        counts.update({term: 1 + math.log(count) for term, count in counts.items() if count > 1})
    return terms


def content_words(text: str, synonyms: bool = True) -> set[str]:
    """What a text is about: stems, and in unspaced scripts pairs of characters, with no function words."""
    found = set()
    for unspaced, _, word in _runs(text):
        if unspaced:
            for part in "".join(" " if each in _FUNCTION_CHARACTERS else each for each in unspaced).split():
                found.update([first + second for first, second in pairwise(part)] or [part])
        elif word and word not in _FUNCTION_WORDS:
            found.add(stem(word))
    return found | synonym_groups(text) if synonyms else found


def synonym_groups(text: str) -> set[str]:
    words = [stem(word) for _, _, word in _runs(text)] + _UNSPACED_SYNONYM.findall(text)
    return {group.term for word in words for group in _SYNONYMS.get(word, ())}


def without_synonyms(text: str, groups: set[str]) -> str:
    """The text less its words that belong to one of `groups`."""
    return _ANY_WORD.sub(lambda word: " " if synonym_groups(word[0]) & groups else word[0], text)


def translations_of(word: str) -> list[str]:
    key = stem(word.casefold())
    groups = [group for group in _SYNONYMS.get(key, ()) if key in map(stem, group.words)]
    return [other for group in groups for other in group.words if other.isascii() != word.isascii()]


def _runs(text: str) -> list[tuple[str, str, str]]:
    """Each is a run of unspaced script, the letters that start a number such as SO123, or a word."""
    return _RUN.findall(spaced(normal(text)).casefold())


def _add_unspaced(terms: Terms, run: str) -> None:
    def add(counts: dict[str, float], characters: str, shape: str, weight: float) -> None:
        counts[FUNCTIONAL * _FUNCTION_CHARACTERS.issuperset(characters) + shape + characters] += weight

    for at, character in enumerate(run):
        add(terms.pieces, character, "", 1)
        if at > 0:
            add(terms.words, run[at - 1 : at + 1], "", 1)
    add(terms.words, run[0], "^", _EDGE)
    add(terms.words, run[-1], "$", _EDGE)
    for word in _UNSPACED_SYNONYM.findall(run):
        for group in _SYNONYMS[word]:
            terms.words[FUNCTIONAL * _FUNCTION_CHARACTERS.issuperset(word) + group.term] += _SYNONYM


@lru_cache(maxsize=20_000)
def _pieces_of(word: str, is_functional: bool) -> tuple[str, ...]:
    padded, mark = f" {word} ", FUNCTIONAL * is_functional
    return tuple(mark + padded[at : at + size] for size in (3, 4) for at in range(len(padded) - size + 1))
