"""An operation's arguments → the parts of its request."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote, unquote

from reach_proxy.call import Failure
from reach_proxy.mapping.forms import outside_charset
from reach_proxy.protocols.http.base import checked_segment, header_value
from reach_proxy.protocols.http.translate import encode_json
from reach_proxy.protocols.openapi.bodies import decoded, write_form, write_multipart
from reach_proxy.protocols.openapi.inputs import Body, Parameter
from reach_proxy.protocols.openapi.paths import PLACEHOLDER, resource_patterns
from reach_proxy.protocols.openapi.signature import Signature, takes_bytes
from reach_proxy.protocols.openapi.styles import Style
from reach_proxy.values import Json, JsonObject, as_text

_BETWEEN_SEGMENTS = re.compile(r"/(?![^{}]*\})")
_RESERVED = ":/?@!$'()*,[]"
"""What `allowReserved` lets through. The others would end the value or change it."""


@dataclass(slots=True)
class Parts:
    path: str = ""
    query: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    cookies: list[str] = field(default_factory=list)
    body: bytes = b""
    media_type: str | None = None


class Writer:
    def __init__(self, path: str, signature: Signature, charset: str | None, codec: str) -> None:
        self._signature = signature
        self._label = f"; charset={charset}" if charset else ""
        self._codec = codec
        self._escape = partial(quote, safe="", encoding=codec)
        path, _, query = path.partition("?")
        self._fixed_query = [
            quote(pair, safe="%=" + _RESERVED) for pair in query.split("&") if pair and "{" not in pair
        ]
        self._segments = [PLACEHOLDER.split(each) for each in _BETWEEN_SEGMENTS.split(path.lstrip("/"))]
        """In each, fixed text and names take turns."""
        for pieces in self._segments:
            pieces[::2] = [quote(text, safe="%:@!$&'()*+,;=") for text in pieces[::2]]
        self._resources = resource_patterns(path)
        self._in_path = {each.name: param for param, each in signature.parameters.items() if each.place == "path"}
        self._taken = {(each.place, each.name) for each in signature.parameters.values()} | signature.supplied
        self._taken |= {("query", unquote(pair.partition("=")[0])) for pair in self._fixed_query}

    def write(self, arguments: JsonObject, others: JsonObject) -> Parts:
        """`others` are what the operation does not declare. They join the body's fields, or else the query."""
        signature = self._signature
        try:
            parts = Parts("/" + "/".join(self._segment(each, arguments) for each in self._segments))
            parts.query += self._fixed_query
            fields = {}
            for param, value in arguments.items():
                if param in signature.fields:
                    fields[signature.fields[param]] = value
                elif param != signature.whole_body and value is not None:
                    self._add(parts, param, signature.parameters[param], value)
            if signature.is_spread:
                fields = others | fields
            else:
                for name, value in others.items():
                    if value is not None:
                        self._add(parts, name, Parameter("", "query", Style()), {name: value})
            if body := signature.body:
                if signature.whole_body in arguments:
                    self._add_body(parts, body, arguments[signature.whole_body or ""])
                elif fields or (body.required and signature.is_spread):
                    self._add_body(parts, body, fields)
        except UnicodeEncodeError:
            raise outside_charset(self._codec) from None
        return parts

    def _segment(self, pieces: list[str], arguments: JsonObject) -> str:
        text, param = pieces[0], ""
        for name, after in zip(pieces[1::2], pieces[2::2], strict=True):
            param = self._in_path[name]
            if arguments.get(param) is None:
                raise Failure.invalid_field(param, "is required")
            value = self._signature.parameters[param].style.text(param, name, arguments[param], self._escape)
            checked_segment(value, param)
            if name in self._resources and self._resources[name].fullmatch(as_text(arguments[param])):
                value = value.replace("%2F", "/")
            text += value + after
        return checked_segment(text, param) if param else text

    def _add(self, parts: Parts, param: str, parameter: Parameter, value: Json) -> None:
        place, style = parameter.place, parameter.style
        if place == "header":
            if style.as_json or value not in ([], {}):
                parts.headers[parameter.name] = header_value(param, style.text(param, parameter.name, value, str))
        elif place != "path":
            is_lax = style.allow_reserved and place == "query"
            escape = partial(self._escape, safe=_RESERVED) if is_lax else self._escape
            pairs = style.pairs(param, parameter.name, value, escape)
            if isinstance(value, dict):
                self._refuse_others_names(param, parameter, pairs)
            (parts.query if place == "query" else parts.cookies).extend(map("=".join, pairs))

    def _refuse_others_names(self, param: str, parameter: Parameter, pairs: list[tuple[str, str]]) -> None:
        """The keys of an exploded object stand beside the other parameters, and must not speak for one."""
        for name in (unquote(key, self._codec) for key, _ in pairs):
            if name != parameter.name and (parameter.place, name) in self._taken:
                raise Failure.invalid_field(param, f"cannot set {name!r}, which is another parameter of the request")

    def _add_body(self, parts: Parts, body: Body, value: Json) -> None:
        schema, kind = self._signature.body_schema, body.kind
        parts.media_type = body.media_type if "charset" in body.media_type else body.media_type + self._label
        if kind == "json":
            parts.body = encode_json(value, self._codec)
        elif kind == "form":
            parts.body = write_form(body, value, self._escape)
        elif kind == "multipart":
            parts.body, parts.media_type = write_multipart(body, value, self._signature.field_schemas, self._codec)
        elif kind == "xml" and isinstance(value, (dict, list)):
            from reach_proxy.protocols.openapi.xml_body import write_xml

            parts.body = write_xml(value, schema, self._codec)
        elif takes_bytes(schema, body):
            parts.body, parts.media_type = decoded(self._signature.whole_body or "", value), body.media_type
        else:
            parts.body = as_text(value).encode(self._codec)
            if body.media_type.startswith("text/") and "charset" not in parts.media_type:
                parts.media_type += "; charset=utf-8"
