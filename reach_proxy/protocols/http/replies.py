"""Reads an HTTP reply of any media type as a JSON value."""

from __future__ import annotations

import re
from base64 import b64encode

from reach_proxy.call import Reply
from reach_proxy.mapping.forms import FORM_TYPE, read_form
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.text import codec_of, is_json_type, parse_content_type, read_json, to_utf8
from reach_proxy.protocols.http.judging import answer_of, answer_of_error, unreadable_answer
from reach_proxy.values import Json

_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_LINES_OF_JSON = ("application/x-ndjson", "application/jsonl", "application/ndjson")
_MAY_HOLD_JSON = ("", "application/octet-stream", "application/javascript")


def read_reply(reply: Reply, charset: str | None) -> Answer:
    if not reply.body or (len(reply.body) < 16 and reply.body.isspace()):
        return answer_of(reply)
    media_type, declared = parse_content_type(reply.headers.get("Content-Type", ""))
    try:
        value, opaque = _value(reply.body, media_type, charset, declared)
    except ValueError as error:
        return answer_of_error(error, reply, charset)
    if opaque and (reply.status >= 300 or (media_type == "text/html" and "<" in value)):
        return unreadable_answer(reply, charset, "it is a web page; take fields from it with 'response.select'")
    answer = answer_of(reply, value)
    answer.opaque = opaque
    return answer


def _value(body: bytes, media_type: str, *charsets: str | None) -> tuple[Json, bool]:
    """The value, and whether it is opaque."""
    if is_json_type(media_type):
        return _json(to_utf8(body, *charsets)), False
    if media_type in _LINES_OF_JSON:
        return [read_json(line) for line in to_utf8(body, *charsets).splitlines() if line.strip()], False
    if media_type == FORM_TYPE:
        codec = codec_of(body, *charsets)
        return read_form(body.decode(codec), codec), False
    if media_type.endswith(("/xml", "+xml")) and not media_type.startswith("image/"):
        from reach_proxy.protocols.xml.document import parse_message
        from reach_proxy.protocols.xml.untyped import read_untyped

        return read_untyped(parse_message(body, *charsets)), False
    is_text = media_type.startswith("text/")
    if is_text or media_type in _MAY_HOLD_JSON:
        # Legacy systems often send JSON under their framework's default media type.
        try:
            utf8 = to_utf8(body, *charsets)
            if utf8.lstrip(bytes(range(33)))[:1] in (b"{", b"["):
                return _json(utf8), False
        except ValueError:
            pass
    if is_text:
        return body.decode(codec_of(body, *charsets)), True
    return {"media_type": media_type or "application/octet-stream", "base64": b64encode(body).decode()}, True


def _json(utf8: bytes) -> Json:
    """JavaScript and Java cut text in the middle of an emoji, and half of one is not worth the whole reply."""
    try:
        return read_json(utf8)
    except ValueError:
        mended = _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], utf8)
        if mended == utf8:
            raise
        return read_json(mended)
