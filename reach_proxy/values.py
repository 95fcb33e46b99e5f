"""JSON values with exact numbers: `int` and `Decimal`, never `float`."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable, Iterable
from decimal import Decimal
from fnmatch import fnmatchcase
from hashlib import blake2b
from itertools import accumulate
from typing import Any, ParamSpec, TypeAlias, TypeVar

import msgspec

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

P = ParamSpec("P")
T = TypeVar("T")

MAX_DEPTH = 200
MAX_DIGITS = 4000
LARGE = 256 * 1024
"""Work on more bytes than this goes to a thread, so that small calls keep being answered."""

encode = msgspec.json.Encoder(decimal_format="number").encode
_encode_sorted = msgspec.json.Encoder(decimal_format="number", order="deterministic").encode
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_skim = msgspec.json.Decoder(msgspec.Raw).decode

_BRACKET_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_NAME_SEPARATORS = str.maketrans("", "", "_-")


class PastLimit(ValueError):
    """Data that is sound, but has more of something than the gateway reads. The call is `too_large`."""


class TooDeep(PastLimit):
    def __init__(self) -> None:
        super().__init__(f"it nests deeper than {MAX_DEPTH} levels")


def make_room_for_depth() -> None:
    """Python allows 1,000 frames, and a codec can take a dozen for each level of a value."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 15 * MAX_DEPTH))


async def sized(size: int, work: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
    """Runs `work` here, or in a thread if it is on more than `LARGE` bytes."""
    return await asyncio.to_thread(work, *arguments, **options) if size > LARGE else work(*arguments, **options)


def decode(data: bytes) -> Json:
    """Raises `ValueError` for anything but UTF-8 JSON within `MAX_DEPTH`."""
    try:
        value = _decode(data)
    except RecursionError:
        raise TooDeep from None
    except (msgspec.ValidationError, ArithmeticError):
        raise PastLimit("a number has over 4300 characters, or an exponent out of range") from None
    except msgspec.MsgspecError as error:
        raise ValueError(str(error)) from None
    if len(data) > 2 * MAX_DEPTH and looks_deep(data) and _is_deep(value):
        raise TooDeep
    return value


def is_json(data: bytes) -> bool:
    """Looks only at the syntax, in a tenth of the time that `decode` takes."""
    try:
        _skim(data)
    except (msgspec.MsgspecError, RecursionError):
        return False
    return True


def looks_deep(data: bytes) -> bool:
    """Whether its brackets reach `MAX_DEPTH`. Those inside strings count too."""
    steps = data.translate(_BRACKET_STEPS, _NOT_BRACKETS)
    # Taking out the innermost pairs leaves little of a list of rows, and lowers the depth by one at most.
    steps = steps.replace(b"\x01\xff", b"")
    return len(steps) >= MAX_DEPTH and max(accumulate(memoryview(steps).cast("b"))) >= MAX_DEPTH


def _is_deep(value: Json) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        level = [child for child in children if isinstance(child, (dict, list))]
    return bool(level)


def as_text(value: Json) -> str:
    """A value as it is spelled in a path, query, header or sentence."""
    if isinstance(value, str):
        return value
    if isinstance(value, Decimal) and abs(value.adjusted()) < MAX_DIGITS:
        return format(value, "f")
    return encode(value).decode()


def digest(*parts: Json) -> str:
    """Equal for equal values, whatever the order of their keys."""
    return blake2b(_encode_sorted(parts), digest_size=16).hexdigest()


def fold(name: str) -> str:
    """Names that differ only in case, `_` or `-` fold to the same text."""
    return name.translate(_NAME_SEPARATORS).casefold()


def matches(name: str, patterns: Iterable[str]) -> bool:
    """As a shell would, except that a name with brackets in it also matches itself."""
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


def raw_bytes(text: str) -> bytes:
    """The bytes of a header or path, which need not be UTF-8."""
    return text.encode(errors="surrogateescape")


def readable(text: str) -> str:
    """A header or path, which need not be UTF-8, as text that JSON can hold."""
    return text if text.isascii() else raw_bytes(text).decode(errors="replace")
