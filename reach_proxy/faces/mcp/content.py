"""A `Result` as the result of `tools/call`."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Raw

from reach_proxy.call import Failure, Result
from reach_proxy.mapping.text import is_json_type
from reach_proxy.values import Json, JsonObject, as_text, decode, encode

META_KEY = "reach/meta"
WRAPPER = "result"
"""Structured content is an object, so any other value stands under this key."""


def tool_result(result: Result) -> JsonObject:
    made = _failed(result.error) if result.error else _succeeded(result.data, result.meta.get("id"))
    if notes := " ".join(_notes(result.meta)):
        made["content"].append(_text(notes))
    made["_meta"] = {META_KEY: result.meta}
    return made


def _text(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def _failed(failure: Failure) -> JsonObject:
    error = failure.as_json()
    content = [_text(failure.message)]
    if failure.facts:
        content.append(_text(as_text({key: value for key, value in error.items() if key != "message"})))
    return {"content": content, "structuredContent": {"error": error}, "isError": True}


def _succeeded(data: Json, call_id: str | None) -> JsonObject:
    """It goes by the encoded form, because parts of `data` may be unparsed."""
    encoded = encode(data)
    files: list[JsonObject] = []
    if b"base64" in encoded:
        with suppress(ValueError):
            encoded = encode(data := _without_files(decode(encoded), files, f"reach://calls/{call_id}/files/"))
    text = _text(decode(encoded) if encoded[:1] == b'"' else encoded.decode())
    is_one_file = isinstance(data, dict) and data.keys() == {"media_type", "bytes", "file"} and files
    structured = Raw(encoded) if encoded[:1] == b"{" else {WRAPPER: Raw(encoded)}
    return {"content": files if is_one_file else [text, *files], "structuredContent": structured, "isError": False}


def _without_files(value: Json, files: list[JsonObject], uri_prefix: str) -> Json:
    """Moves each file to `files` and leaves its number, so that a model is never made to read base64."""
    if isinstance(value, list):
        return [_without_files(item, files, uri_prefix) for item in value]
    if not isinstance(value, dict):
        return value
    rest = {key: _without_files(item, files, uri_prefix) for key, item in value.items()}
    media_type, encoded = value.get("media_type"), value.get("base64")
    if not (isinstance(media_type, str) and isinstance(encoded, str) and value.keys().isdisjoint(("bytes", "file"))):
        return rest
    try:
        content = b64decode(encoded, validate=True)
    except ValueError:
        return rest
    files.append(_file(media_type, encoded, content, f"{uri_prefix}{len(files) + 1}"))
    del rest["base64"]
    return rest | {"bytes": len(content), "file": len(files)}


def _file(media_type: str, encoded: str, content: bytes, uri: str) -> JsonObject:
    kind = media_type.partition("/")[0]
    if kind in ("image", "audio"):
        return {"type": kind, "data": encoded, "mimeType": media_type}
    body = {"blob": encoded}
    if kind == "text" or is_json_type(media_type):
        with suppress(UnicodeDecodeError):
            body = {"text": content.decode()}
    return {"type": "resource", "resource": {"uri": uri, "mimeType": media_type, **body}}


def _notes(meta: JsonObject) -> Iterator[str]:
    """Clients keep `_meta` from the model, so what changes the meaning of an answer is also said in words."""
    if meta.get("source") == "stale":
        yield f"This answer is {meta.get('age_ms', 0) // 1000} s old, because the target is failing."
    if meta.get("source") == "replay":
        yield "This is the outcome of an earlier, identical call. Nothing was sent again."
    if meta.get("dropped"):
        yield f"These arguments are not the tool's and were ignored: {', '.join(meta['dropped'])}."
    if "truncated" in meta:
        yield f"Lists were shortened. Their full lengths: {as_text(meta['truncated'])}."
