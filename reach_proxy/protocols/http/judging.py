"""What an HTTP reply's status means for a call, and what to say about a body that cannot be read."""

from __future__ import annotations

import html
import re
import time
from email.utils import parsedate_to_datetime

from multidict import CIMultiDict

from reach_proxy.call import Reply
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.text import codec_of, parse_content_type
from reach_proxy.values import Json, PastLimit

_TITLE = re.compile(r"<title[^>]{0,200}>([^<]{1,500})</title", re.IGNORECASE)
_BYTES_LOOKED_AT = 20_000


def lenient_text(body: bytes, headers: CIMultiDict[str], charset: str | None) -> str:
    """For messages and displays only; data is decoded strictly."""
    try:
        return body.decode(codec_of(body, charset, parse_content_type(headers.get("Content-Type", ""))[1]), "replace")
    except ValueError:
        return body.decode(errors="replace")


def verdict_of(status: int) -> str | None:
    if status < 300:
        return None
    if status in (408, 429):
        return "unavailable"
    return "rejected" if 400 <= status < 500 else "upstream_failed"


def answer_of(reply: Reply, value: Json = None) -> Answer:
    """An answer that is judged by the reply's status."""
    answer = Answer(value, reply.status, reply.headers)
    if reply.status >= 300:
        answer.verdict = verdict_of(reply.status)
        answer.retry_after = _retry_after(reply.headers.get("Retry-After", ""))
        if reply.status < 400:
            answer.complaint = "it answered with a redirect, which is not followed; its address may be out of date"
    return answer


def unreadable_answer(reply: Reply, charset: str | None, reason: str) -> Answer:
    """For a body that is not what the protocol expects, such as a proxy's error page."""
    text = lenient_text(reply.body[:_BYTES_LOOKED_AT], reply.headers, charset)
    answer = answer_of(reply)
    answer.opaque = True
    if title := _TITLE.search(text):
        answer.complaint = f"it sent a page titled {' '.join(html.unescape(title[1]).split())!r}"
    elif answer.verdict is None:
        answer.complaint = f"its reply cannot be read: {reason}"
    elif not answer.complaint:
        answer.complaint = " ".join(text.split())
    answer.verdict = answer.verdict or "upstream_failed"
    return answer


def answer_of_error(error: ValueError, reply: Reply, charset: str | None) -> Answer:
    """For a body that a parser refused. One that is past a limit is not the target's fault, so that is raised on."""
    if isinstance(error, PastLimit):
        raise error
    is_in_bytes = isinstance(error, UnicodeDecodeError) or re.search("(?i)encoding|charset", str(error))
    return unreadable_answer(reply, charset, f"{error}; set the target's 'charset'" if is_in_bytes else str(error))


def _retry_after(header: str) -> float | None:
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", header):
        return float(header)
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
