"""XML Schema's regular expressions, rewritten so that JSON Schema validators in any language read them alike."""

from __future__ import annotations

import re
import warnings
from functools import lru_cache

import jsonschema_rs

_BEYOND_ASCII = r"\u00a1-\uffff"
_EXACT_CLASSES = {
    r"\d": "0-9",
    r"\s": r" \t\r\n",
    r"\p{Nd}": "0-9",
    r"\p{IsBasicLatin}": r"\x00-\x7f",
    r"\p{IsLatin-1Supplement}": r"\x80-\xff",
}
# Validators disagree on Unicode classes, so these let in all that is not ASCII and leave the rest to the target.
_WIDE_CLASSES = {
    r"\w": rf"0-9A-Za-z_$+<=>^`|~{_BEYOND_ASCII}",
    r"\i": rf"A-Za-z_:{_BEYOND_ASCII}",
    r"\c": rf"0-9A-Za-z_:.\-{_BEYOND_ASCII}",
    r"\p{L}": f"A-Za-z{_BEYOND_ASCII}",
    r"\p{Lu}": f"A-Z{_BEYOND_ASCII}",
    r"\p{Ll}": f"a-z{_BEYOND_ASCII}",
    r"\p{N}": f"0-9{_BEYOND_ASCII}",
}
_CLASSES = _EXACT_CLASSES | _WIDE_CLASSES
_TOKEN = re.compile(r"\\[pP]\{[^}]*\}|\\.|\[\^?|.", re.DOTALL)


@lru_cache(maxsize=4096)
def portable_pattern(*alternatives: str) -> str | None:
    """None for a pattern that cannot be carried over, which is then left to the target."""
    try:
        pattern = f"^(?:{'|'.join(map(_rewrite, alternatives))})$"
        with warnings.catch_warnings(action="error"):
            re.compile(pattern)
        jsonschema_rs.Draft202012Validator({"pattern": pattern})
    except (ValueError, re.error, OverflowError, Warning):
        return None
    return pattern


def _rewrite(pattern: str) -> str:
    tokens = _TOKEN.findall(pattern)
    if tokens[:1] == ["^"] and tokens[-1] == "$":
        # XML Schema has no anchors, but authors write them and .NET honours them.
        tokens = tokens[1:-1]
    written, opened = [], ""
    for token in tokens:
        is_unknown_class = token[:2] in (r"\p", r"\P", r"\I", r"\C", r"\W") and token not in _CLASSES
        if is_unknown_class or (opened and token[0] == "[") or (opened == "[^" and token in _WIDE_CLASSES):
            raise ValueError(f"{token} has no portable form")
        if token in _CLASSES:
            token = _CLASSES[token] if opened else f"[{_CLASSES[token]}]"
        elif token == r"\S" and not opened:
            token = r"[^ \t\r\n]"
        elif token[0] == "[" or token == "]":
            opened = token.strip("]")
        elif token in ("^", "$") and not opened:
            token = "\\" + token
        written.append(token)
    return "".join(written)
