"""Judges and projects a large JSON reply without parsing what is only handed on, in a tenth of the time.

It gives an answer only where that would be the same as `Shaper`'s. Anything unusual is left to the whole reading.
"""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, TypedDict

import msgspec

from reach_proxy.call import Result
from reach_proxy.mapping.expression import Expression, Path
from reach_proxy.mapping.mask import Secrets
from reach_proxy.values import looks_deep

SKIMMED_FROM = 4096
"""In bytes. A shorter reply gains next to nothing."""


class Skimmer:
    """The parts of its result that were not parsed are `msgspec.Raw`, which can only be encoded."""

    def __init__(self, ok: Expression | None, data: Expression | None, outline: Any) -> None:
        self._ok, self._data = ok, data
        self._read = msgspec.json.Decoder(outline, float_hook=Decimal).decode

    @classmethod
    def of(cls, ok: Expression | None, data: Expression | None) -> Skimmer | None:
        """None unless `ok` only compares fields and `data` only picks them."""
        compared, picked = ok.compared if ok else [], data.picked if data else []
        if compared is None or picked is None:
            return None
        return cls(ok, data, _outline(compared, picked))

    def __call__(self, utf8: bytes, secrets: Secrets) -> Result | None:
        utf8 = utf8.strip(b" \t\r\n")
        # An escape may be half a character, or hide a secret from the search, and a model reads it poorly.
        if (b"\\" in utf8 and b"\\u" in utf8) or secrets.are_in(utf8) or looks_deep(utf8):
            return None
        try:
            if not utf8.isascii():
                utf8.decode()  # msgspec does not check the text that it skips.
            if b"\n" in utf8 or b'": ' in utf8[:SKIMMED_FROM]:
                utf8 = msgspec.json.format(utf8, indent=-1)
            outline = self._read(utf8)
            if (self._ok and self._ok(outline) is not True) or (self._data and self._data.finds_nothing(outline)):
                return None
            return Result(self._data(outline) if self._data else msgspec.Raw(utf8))
        except (ValueError, ArithmeticError, RecursionError, msgspec.MsgspecError):
            return None


def _outline(compared: Sequence[Path], picked: Sequence[Path]) -> Any:
    """The type that has msgspec parse the `compared` fields, keep the `picked` ones as text, and skip all others."""
    names = {path[0] for path in (*compared, *picked) if path}
    if () in compared or (names and () in picked):
        return Any
    if not names:
        return msgspec.Raw
    fields = {name: _outline(_below(name, compared), _below(name, picked)) for name in names}
    return TypedDict("Outline", fields, total=False)  # type: ignore[operator]


def _below(name: str, paths: Sequence[Path]) -> list[Path]:
    return [path[1:] for path in paths if path[:1] == (name,)]
