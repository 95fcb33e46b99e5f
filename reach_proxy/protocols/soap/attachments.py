"""Replies in `multipart/related`: MTOM and SOAP with Attachments. Attached bytes become base64 where they belong."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import Message
from email.parser import BytesHeaderParser
from quopri import decodestring
from urllib.parse import unquote

from reach_proxy.protocols.xml.document import Element, parse_message
from reach_proxy.values import JsonObject, PastLimit

_INCLUDE = "{http://www.w3.org/2004/08/xop/include}Include"
_END_OF_HEADERS = re.compile(rb"\r?\n\r?\n")


@dataclass(frozen=True, slots=True)
class _Part:
    id: str
    headers: Message
    content: bytes


def unpack(content: bytes, content_type: str, charset: str | None) -> tuple[Element, list[JsonObject]]:
    """The envelope, and the attachments that nothing in it refers to."""
    declared = Message()
    declared["Content-Type"] = content_type
    parts = list(_split(content, declared.get_boundary("")))
    if not parts:
        raise ValueError("it says that it has several parts, and has none")
    start = str(declared.get_param("start", "")).strip("<>")
    root = next((part for part in parts if part.id == start), parts[0])
    envelope = parse_message(root.content, charset, root.headers.get_content_charset())
    attached = [part for part in parts if part is not root]
    used = _inline(envelope, {part.id: part for part in attached}, len(content))
    return envelope, [
        {"id": part.id, "media_type": part.headers.get_content_type(), "base64": b64encode(part.content).decode()}
        for part in attached
        if part.id not in used
    ]


def _split(content: bytes, boundary: str) -> Iterator[_Part]:
    """The `email` package would go through a large attachment line by line, at many times the cost."""
    _, *pieces = (b"\n" + content).split(b"\n--" + boundary.encode())
    for piece in pieces:
        if piece.startswith(b"--"):
            return
        if gap := _END_OF_HEADERS.search(piece):
            headers = BytesHeaderParser().parsebytes(piece[: gap.start()].lstrip())
            body = piece[gap.end() :].removesuffix(b"\r" if gap[0].startswith(b"\r") else b"")
            transfer = str(headers.get("Content-Transfer-Encoding", "")).strip().lower()
            body = b64decode(body) if transfer == "base64" else decodestring(body) if transfer[:6] == "quoted" else body
            yield _Part(str(headers.get("Content-ID", "")).strip("<> "), headers, body)
    raise ValueError("its last part is cut short")


def _inline(envelope: Element, attached: dict[str, _Part], size: int) -> set[str]:
    used, room = set(), 20 * size
    for node in list(envelope.iter()):
        reference = node.get("href") or node.text or ""
        if not reference.startswith("cid:"):
            continue
        part = attached.get(unquote(reference[4:].strip())) or attached.get(reference[4:])
        holder = node.getparent() if node.tag == _INCLUDE else node
        if part is None and holder is not node:
            raise ValueError(f"it refers to the attachment {reference}, which is not there")
        if part and holder is not None:
            if (room := room - len(part.content)) < 0:
                raise PastLimit("it refers to the same attachments too often")
            del holder[:]
            holder.attrib.pop("href", "")
            holder.text = b64encode(part.content).decode()
            used.add(part.id)
    return used
