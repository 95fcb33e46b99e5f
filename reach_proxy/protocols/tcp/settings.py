"""How a TCP target's frames are cut, and what is inside them."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from reach_proxy.config.fields import Count, JsonValue, Model
from reach_proxy.config.targets import TargetSettings

ByteOrder = Literal["big", "little"]
Offset = Annotated[int, Field(ge=0)]
Mark = Annotated[str, Field(min_length=1)]


class FramingSettings(Model):
    """Where a message ends. Give one of `length_bytes`, `delimiter` and `fixed_bytes`."""

    length_bytes: Annotated[int, Field(ge=1, le=16)] | None = None
    """The size of the length that each frame carries. The gateway adds it and takes it out."""
    length_as: Literal["binary", "digits"] = "binary"
    """`digits` is a decimal number in ASCII, padded with zeros."""
    length_at: Offset = 0
    """How many bytes come before the length."""
    counts_from: Offset | None = None
    """The offset in the frame from which the length counts; 0 is the whole frame. Default: just after the length."""
    delimiter: Mark | None = None
    """The text that ends each frame, such as `"\\r\\n"`."""
    fixed_bytes: Count | None = None
    """The size of each reply. A request is as long as its fields."""


class FieldSettings(Model):
    """One part of a frame."""

    name: str | None = None
    """In a request, the param that fills it; in a reply, its key. Without one, a reply's field is skipped."""
    type: Literal["text", "digits", "bytes", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"] = "text"
    """`digits` is a number written as text, and `bytes` is base64 in JSON."""
    size: Count | str | None = Field(None, union_mode="left_to_right")
    """In bytes, or the name of an earlier field of the reply that holds it. Default: the value's, or the rest."""
    value: JsonValue = None
    """In a request: a constant or one `{placeholder}`, in place of the param called `name`."""
    size_of: str | None = None
    """In a request: this field holds the size of the field with that name."""
    scale: Annotated[int, Field(ge=0, le=30)] = 0
    """A number's implied decimal places: with 2, 19.90 travels as 1990."""
    byte_order: ByteOrder | None = None
    """Default: the target's."""
    pad: Annotated[str, Field(min_length=1, max_length=1)] = " "
    """The character that fills text up to its size."""
    align: Literal["left", "right"] = "left"
    """The side on which padded text stands."""


class TcpSettings(TargetSettings):
    """A server that answers each frame with one frame. `tls://` in the address, or a `tls` key, turns TLS on."""

    framing: FramingSettings | None = None
    """Where a message ends."""
    byte_order: ByteOrder = "big"
    """Of lengths and integer fields."""
    keep_alive: bool = False
    """Use a connection for further calls. Only for a server that never sends more than one frame in reply."""


class TcpRequest(Model):
    """One frame, and how to read the frame that answers it."""

    fields: tuple[FieldSettings, ...]
    """The request's parts, in order."""
    reply: tuple[FieldSettings, ...] = ()
    """The reply's parts, in order. Default: the whole reply, as text."""
    separator: Mark | None = None
    """The text between the fields of a text frame, such as `|`."""
    framing: FramingSettings | None = None
    """Replaces the target's."""
