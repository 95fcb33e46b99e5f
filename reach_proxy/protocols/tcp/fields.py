"""One field's value ↔ its bytes. Nothing is ever cut off or rounded."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from decimal import MAX_PREC, Context, Decimal

from reach_proxy.config.problems import Mistake
from reach_proxy.protocols.tcp.framing import mark_in
from reach_proxy.protocols.tcp.settings import ByteOrder, FieldSettings
from reach_proxy.values import Json, JsonObject, as_text

_EXACT = Context(prec=MAX_PREC)
_NUMBER = re.compile(r"[-+]?[0-9]{1,100}(\.[0-9]{1,100})?")


class Codec(ABC):
    size: int | None
    schema: JsonObject

    @abstractmethod
    def write(self, value: Json) -> bytes:
        """Raises `ValueError`, with what the value must be."""

    @abstractmethod
    def read(self, content: bytes) -> Json:
        """Raises `ValueError`."""


def codec_of(field: FieldSettings, byte_order: ByteOrder, charset: str) -> Codec:
    size = field.size if isinstance(field.size, int) else None
    if field.type == "text":
        return _Text(field, size, charset)
    if field.type == "bytes":
        return _Bytes(size)
    if field.type == "digits":
        return _Digits(field.scale, size, charset)
    if field.size is not None:
        raise Mistake(f"the size of a {field.type} is fixed", "size")
    return _Integer(field, field.byte_order or byte_order)


class _Text(Codec):
    def __init__(self, field: FieldSettings, size: int | None, charset: str) -> None:
        self.size, self.schema = size, {"type": "string", **({"maxLength": size} if size else {})}
        self._charset, self._pad, self._is_left = charset, field.pad, field.align == "left"
        self._filler = mark_in(field.pad, charset)

    def write(self, value: Json) -> bytes:
        try:
            content = as_text(value).encode(self._charset)
        except UnicodeEncodeError:
            raise ValueError(f"has characters that the target's charset, {self._charset}, lacks") from None
        if self.size is None:
            return content
        count, rest = divmod(self.size - len(content), len(self._filler))
        if count < 0 or rest:
            raise ValueError(f"must fit in {self.size} bytes of {self._charset}")
        return content + self._filler * count if self._is_left else self._filler * count + content

    def read(self, content: bytes) -> str:
        text = content.decode(self._charset)
        if self.size is None:
            return text
        return text.rstrip(self._pad) if self._is_left else text.lstrip(self._pad)


class _Bytes(Codec):
    def __init__(self, size: int | None) -> None:
        self.size, self.schema = size, {"type": "string", "contentEncoding": "base64"}

    def write(self, value: Json) -> bytes:
        try:
            content = b64decode(as_text(value), validate=True)
        except ValueError:
            raise ValueError("must be in base64") from None
        if self.size not in (None, len(content)):
            raise ValueError(f"must be {self.size} bytes long")
        return content

    def read(self, content: bytes) -> str:
        return b64encode(content).decode()


class _Number(Codec):
    def __init__(self, scale: int, size: int | None) -> None:
        self.size, self.schema = size, {"type": "number" if scale else "integer"}
        self._scale = scale

    def _units(self, value: Json) -> int:
        units = Decimal(text).scaleb(self._scale, _EXACT) if _NUMBER.fullmatch(text := as_text(value)) else None
        if units is None or units != int(units):
            raise ValueError(f"must be a number with at most {self._scale} decimal places")
        return int(units)

    def _value(self, units: int) -> int | Decimal:
        return Decimal(units).scaleb(-self._scale, _EXACT) if self._scale else units


class _Digits(_Number):
    def __init__(self, scale: int, size: int | None, charset: str) -> None:
        super().__init__(scale, size)
        self._charset = charset

    def write(self, value: Json) -> bytes:
        content = str(self._units(value)).zfill(self.size or 0).encode(self._charset)
        if self.size and len(content) > self.size:
            raise ValueError(f"must fit in {self.size} digits")
        return content

    def read(self, content: bytes) -> Json:
        if not (text := content.decode(self._charset).strip()):
            return None
        if not (number := _NUMBER.fullmatch(text)):
            raise ValueError("it is not a number")
        return Decimal(text) if number[1] else self._value(int(text))


class _Integer(_Number):
    def __init__(self, field: FieldSettings, byte_order: ByteOrder) -> None:
        bits = int(field.type[1:])
        super().__init__(field.scale, bits // 8)
        self._width, self._byte_order, self._is_signed = bits // 8, byte_order, field.type[0] == "i"
        lowest = -(2 ** (bits - 1)) if self._is_signed else 0
        self.schema |= {"minimum": self._value(lowest), "maximum": self._value(lowest + 2**bits - 1)}

    def write(self, value: Json) -> bytes:
        try:
            return self._units(value).to_bytes(self._width, self._byte_order, signed=self._is_signed)
        except OverflowError:
            raise ValueError(f"must be from {self.schema['minimum']} to {self.schema['maximum']}") from None

    def read(self, content: bytes) -> Json:
        return self._value(int.from_bytes(content, self._byte_order, signed=self._is_signed))
