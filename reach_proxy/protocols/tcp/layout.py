"""Params → the content of a frame, and the content of a reply → a value."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from reach_proxy.call import Failure
from reach_proxy.config.problems import Mistake, under
from reach_proxy.config.tree import suggest
from reach_proxy.mapping.template import ABSENT, Text, look_up
from reach_proxy.protocols.tcp.fields import Codec, codec_of
from reach_proxy.protocols.tcp.framing import mark_in
from reach_proxy.protocols.tcp.settings import ByteOrder, FieldSettings, TcpRequest
from reach_proxy.values import Json, JsonObject, as_text

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


@dataclass(frozen=True, slots=True)
class _Part:
    """A field of a request: a param, a constant, or the size of another part."""

    codec: Codec
    param: str | None = None
    constant: bytes = b""
    size_of: int | None = None


class Writer:
    def __init__(self, request: TcpRequest, byte_order: ByteOrder, charset: str, *, is_delimited: bool) -> None:
        self._separator = mark_in(request.separator or "", charset)
        self._is_delimited = is_delimited
        self._parts = []
        names = [field.name or "" for field in request.fields]
        for number, field in enumerate(request.fields):
            with under("fields", number):
                self._parts.append(_part(field, codec_of(field, byte_order, charset), names))
        self.schemas = {part.param: part.codec.schema for part in self._parts if part.param}

    def write(self, params: JsonObject) -> bytes:
        pieces = [self._argument(part, part.param, params) if part.param else part.constant for part in self._parts]
        for number, part in enumerate(self._parts):
            if part.size_of is not None:
                try:
                    pieces[number] = part.codec.write(len(pieces[part.size_of]))
                except ValueError:
                    raise Failure.invalid_field(self._parts[part.size_of].param or "", "is too long") from None
        return self._separator.join(pieces)

    def _argument(self, part: _Part, name: str, params: JsonObject) -> bytes:
        value = look_up(params, name)
        try:
            if value is ABSENT or value is None:
                raise ValueError("is required")
            # Servers that read lines take a lone line feed for the end of one, whatever they send themselves.
            if self._is_delimited and _CONTROL.search(as_text(value)):
                raise ValueError("cannot hold line breaks or control characters")
            content = part.codec.write(value)
            if self._separator and (content + self._separator).index(self._separator) < len(content):
                raise ValueError("cannot hold the separator of the frame's fields")
        except ValueError as error:
            raise Failure.invalid_field(name, str(error)) from None
        return content


def _part(field: FieldSettings, codec: Codec, names: list[str]) -> _Part:
    if isinstance(field.size, str):
        raise Mistake("in a request a size is a number; to send a field's size, use 'size_of'", "size")
    if field.size_of:
        if field.size_of not in names:
            raise Mistake(f"no field is named {field.size_of!r}{suggest(field.size_of, names)}", "size_of")
        return _Part(codec, size_of=names.index(field.size_of))
    if field.value is None:
        if not field.name:
            raise Mistake("a field of a request needs 'name', 'value' or 'size_of'")
        return _Part(codec, field.name)
    text = Text(as_text(field.value))
    if text.is_one_placeholder:
        return _Part(codec, text.names[0])
    if text.names:
        raise Mistake("a placeholder is a whole field, so that it cannot run into its neighbours", "value")
    try:
        is_hexadecimal = field.type[0] in "ui" and text({}).lower().startswith("0x")
        return _Part(codec, constant=codec.write(int(text({}), 16) if is_hexadecimal else text({})))
    except ValueError as error:
        raise Mistake(f"the value {error}", "value") from None


class Reader:
    def __init__(self, request: TcpRequest, byte_order: ByteOrder, charset: str) -> None:
        self._separator = request.separator
        self._charset = charset
        self._fields: list[tuple[FieldSettings, Codec]] = []
        for number, field in enumerate(request.reply):
            with under("reply", number):
                codec = codec_of(field, byte_order, charset)
                self._check(field, codec, is_last=number == len(request.reply) - 1)
            self._fields.append((field, codec))
        self.has_fields = bool(self._fields)

    def _check(self, field: FieldSettings, codec: Codec, is_last: bool) -> None:
        numbers = [each.name for each, _ in self._fields if each.name and each.type not in ("text", "bytes")]
        if field.value is not None or field.size_of:
            raise Mistake("'value' and 'size_of' are for requests; judge a reply with 'response.ok'")
        if isinstance(field.size, str) and field.size not in numbers:
            raise Mistake(f"no earlier number is named {field.size!r}{suggest(field.size, numbers)}", "size")
        if not (codec.size or field.size or is_last or self._separator):
            raise Mistake("only the last field can do without a 'size'")

    def read(self, content: bytes) -> Json:
        if not self._fields:
            return content.decode(self._charset)
        values: JsonObject = {}
        pieces = self._separated(content) if self._separator else self._in_a_row(content, values)
        for (field, codec), piece in zip(self._fields, pieces, strict=False):
            try:
                if field.name:
                    values[field.name] = None if piece is None else codec.read(piece)
            except ValueError as error:
                raise ValueError(f"in its field {field.name!r}, {error}") from None
        return values

    def _separated(self, content: bytes) -> Iterator[bytes | None]:
        """Split as text, because half of a two-byte character can look like the separator. Short replies are usual."""
        texts = content.decode(self._charset).split(self._separator, len(self._fields) - 1)
        yield from (text.encode(self._charset) for text in texts)
        yield from [None] * (len(self._fields) - len(texts))

    def _in_a_row(self, content: bytes, earlier: JsonObject) -> Iterator[bytes]:
        start = 0
        for number, (field, codec) in enumerate(self._fields, 1):
            size = earlier[field.size] or 0 if isinstance(field.size, str) else codec.size
            end = len(content) if size is None else start + int(size)
            if not start <= end <= len(content):
                raise ValueError(f"it ends inside its field {field.name or number!r}")
            yield content[start:end]
            start = end
