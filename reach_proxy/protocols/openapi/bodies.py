"""Writes form and multipart bodies."""

from __future__ import annotations

import binascii
import mimetypes
import re
from collections.abc import Iterator
from secrets import token_hex

from reach_proxy.call import Failure
from reach_proxy.mapping.text import is_json_type
from reach_proxy.protocols.openapi.inputs import Body
from reach_proxy.protocols.openapi.schemas import opened, types_of, without_null
from reach_proxy.protocols.openapi.styles import Escape, Style
from reach_proxy.values import Json, JsonObject, as_text, encode

_MEDIA_TYPE = re.compile(r"[A-Za-z0-9._+-]+/[A-Za-z0-9._+-]+(?:;[ -~]*)?")

FILE_SCHEMA: JsonObject = {
    "description": "A file: its content in base64, or an object with that and its name.",
    "anyOf": [
        {"type": "string", "contentEncoding": "base64"},
        {
            "type": "object",
            "properties": {
                "base64": {"type": "string", "contentEncoding": "base64"},
                "filename": {"type": "string"},
                "media_type": {"type": "string", "pattern": f"^{_MEDIA_TYPE.pattern}$"},
            },
            "required": ["base64"],
        },
    ],
}

_IN_QUOTES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A", "\\": "%5C"})
_FROM_URL_SAFE = str.maketrans("-_", "+/", " \t\r\n=")
_BYTES = "application/octet-stream"


def is_file(schema: JsonObject) -> bool:
    plain = opened(schema)
    if "anyOf" in plain:
        return any(_is_binary(opened(each)) for each in plain["anyOf"])
    return _is_binary(plain)


def _is_binary(plain: JsonObject) -> bool:
    is_raw = "contentMediaType" in plain and "contentEncoding" not in plain and types_of(plain) <= {"string"}
    return is_raw or "binary" in (plain.get("format"), plain.get("contentEncoding"))


def decoded(param: str, value: Json) -> bytes:
    try:
        text = value.translate(_FROM_URL_SAFE)
        return binascii.a2b_base64(text + "=" * (-len(text) % 4), strict_mode=True)
    except (ValueError, AttributeError):
        raise Failure.invalid_field(param, "must be the content in base64") from None


def write_form(body: Body, fields: JsonObject, escape: Escape) -> bytes:
    """Without a style, a list repeats its name and an object goes as JSON."""
    pairs = []
    for name, value in fields.items():
        if value is not None:
            as_json = is_json_type(body.part_types.get(name, "")) and not isinstance(value, str)
            style = body.styles.get(name) or Style(as_json=as_json or isinstance(value, dict))
            pairs += style.pairs(name, name, value, escape)
    return "&".join(map("=".join, pairs)).encode()


def write_multipart(body: Body, fields: JsonObject, schemas: JsonObject, codec: str) -> tuple[bytes, str]:
    """The bytes, and their media type."""
    boundary = token_hex(16)
    chunks = []
    for name, value in fields.items():
        for head, content in _parts(body, name, value, without_null(schemas.get(name, {})), codec):
            chunks += [
                f"--{boundary}\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode(codec),
                content,
                b"\r\n",
            ]
    chunks.append(f"--{boundary}--\r\n".encode())
    return b"".join(chunks), f"{body.media_type.partition(';')[0]}; boundary={boundary}"


def _parts(body: Body, name: str, value: Json, schema: JsonObject, codec: str) -> Iterator[tuple[str, bytes]]:
    if value is None:
        return
    items = [item for item in value if item is not None] if isinstance(value, list) else [value]
    declared = body.part_types.get(name, "").partition(",")[0].strip()
    declared = declared if _MEDIA_TYPE.fullmatch(declared) else ""
    if is_file(schema) or is_file(schema.get("items", {})):
        declared = declared or opened(schema.get("items", schema)).get("contentMediaType", "")
        yield from (_file(name, item, declared if _MEDIA_TYPE.fullmatch(declared) else "") for item in items)
    elif name in body.styles:
        yield from ((_head(key), text.encode(codec)) for key, text in body.styles[name].pairs(name, name, value, str))
    else:
        for item in [value] if is_json_type(declared) else items:
            media_type = declared or ("application/json" if isinstance(item, (dict, list)) else "")
            yield (
                _head(name, media_type),
                encode(item) if isinstance(item, (dict, list)) else as_text(item).encode(codec),
            )


def _file(name: str, value: Json, declared: str) -> tuple[str, bytes]:
    given = value if isinstance(value, dict) else {"base64": value}
    filename = as_text(given.get("filename") or name)
    media_type = as_text(given.get("media_type") or declared or mimetypes.guess_type(f"/{filename}")[0] or _BYTES)
    if not _MEDIA_TYPE.fullmatch(media_type):
        raise Failure.invalid_field(f"{name}.media_type", "must be a media type, such as image/png")
    return _head(name, media_type, filename), decoded(name, given.get("base64"))


def _head(name: str, media_type: str = "", filename: str = "") -> str:
    head = f'name="{name.translate(_IN_QUOTES)}"'
    if filename:
        head += f'; filename="{filename.translate(_IN_QUOTES)}"'
    return f"{head}\r\nContent-Type: {media_type}" if media_type else head
