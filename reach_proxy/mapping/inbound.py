"""The params that an agent's own HTTP request carries, and that request with only its cleaned params."""

from __future__ import annotations

from dataclasses import dataclass, replace

from reach_proxy.call import Failure, HttpRequest, forget_old_body
from reach_proxy.config.problems import Mistake, ModelT, validated
from reach_proxy.mapping.compression import decompress, is_compressed
from reach_proxy.mapping.forms import FORM_TYPE, read_form, write_form
from reach_proxy.mapping.text import codec_of, is_json_type, parse_content_type, read_json, to_utf8
from reach_proxy.values import Json, JsonObject, PastLimit, as_text, encode, fold, shorten


async def read_body(request: HttpRequest, limit: int) -> bytes:
    """The whole body, decompressed."""
    body = await request.read(limit)
    if not is_compressed(encoding := request.headers.get("Content-Encoding")):
        return body
    try:
        return await decompress(body, encoding or "", limit, "The request's body")
    except ValueError as error:
        raise Failure("bad_request", f"The request's body cannot be read: {error}.") from error


def parse_json(body: bytes, content_type: str = "") -> Json:
    try:
        return read_json(to_utf8(body, parse_content_type(content_type)[1]))
    except PastLimit as error:
        raise Failure("too_large", f"The request's body cannot be read: {error}. Send less.") from error
    except ValueError as error:
        raise Failure("bad_request", f"The request's body is not JSON ({error}). Send a JSON object.") from error


def parse_object(body: bytes, content_type: str = "") -> JsonObject:
    value = parse_json(body, content_type) if body and not body.isspace() else {}
    if not isinstance(value, dict):
        raise Failure("bad_request", "The request's body must be a JSON object of params.")
    return value


def read_as(model: type[ModelT], given: Json) -> ModelT:
    try:
        return validated(model, given)
    except Mistake as mistake:
        problem = shorten(str(mistake), 300)
        raise Failure("bad_request", f"{problem}. The keys are {', '.join(model.model_fields)}.") from mistake


@dataclass(slots=True)
class Carried:
    """The params of one request, by where they came from."""

    request: HttpRequest
    query: JsonObject
    body: JsonObject
    text: bytes
    is_form: bool

    @classmethod
    def of(cls, request: HttpRequest, body: bytes) -> Carried:
        content_type = request.headers.get("Content-Type", "")
        media_type, charset = parse_content_type(content_type)
        # curl and urllib label whatever they send as a form, and fetch labels it as text.
        unlabelled = media_type in ("", FORM_TYPE, "text/plain") and body.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] == b"{"
        is_form = media_type == FORM_TYPE and not unlabelled
        if body and not (is_form or unlabelled or is_json_type(media_type)):
            raise Failure("bad_request", f"This route takes a JSON or form body, not {media_type or 'untyped bytes'}.")
        try:
            request.query.encode()  # Raises for raw bytes that are not UTF-8.
            query = read_form(request.query) if "?" in request.target else {}
            codec = codec_of(b"", charset) if is_form else ""
            fields = read_form(body.decode(codec), codec) if is_form else parse_object(body, content_type)
        except ValueError as error:
            code = "too_large" if isinstance(error, PastLimit) else "bad_request"
            raise Failure(code, f"The request's query or form cannot be read: {error}.") from error
        if unlabelled and media_type == FORM_TYPE and b"=" in body:
            # A target that believed the label would find fields in it that were never checked.
            request.headers["Content-Type"] = "application/json"
        return cls(request, query, fields, body, is_form)

    def merged(self, path_params: dict[str, str]) -> JsonObject:
        if not self.query and not path_params:
            return self.body
        if any("\ufffd" in value for value in path_params.values()):
            raise Failure("bad_request", "The request's path cannot be read: it is not UTF-8.")
        params: JsonObject = {**path_params, **self.query, **self.body}
        given = (*path_params.items(), *self.query.items())
        if clashes := {name for name, value in given if as_text(value) != as_text(params[name])}:
            problem = "has different values in the path, the query or the body"
            raise Failure.invalid([{"field": name, "problem": problem} for name in sorted(clashes)])
        return params

    def filtered(self, params: JsonObject, path_params: dict[str, str]) -> HttpRequest:
        """The request with `params` in place of those it carried. Parts that need no change keep their bytes."""
        in_query, in_body, in_path = ({fold(name) for name in part} for part in (self.query, self.body, path_params))
        query, body = {}, {}
        for name, value in params.items():
            folded = fold(name)
            is_new = not (folded in in_query or folded in in_body or folded in in_path)
            if folded in in_query or (is_new and not self.text):
                query[name] = value
            if folded in in_body or (is_new and self.text):
                body[name] = value
        request = self.request
        if (text := write_form(query)) != write_form(self.query):
            request = replace(request, target=request.path + (f"?{text}" if text else ""))
        if self.is_form:
            content, same = write_form(body).encode(), write_form(body) == write_form(self.body)
        else:
            content = encode(body)
            # More quotes in the original mean a repeated key, which the target might read differently.
            same = content == encode(self.body) and content.count(b'"') == self.text.count(b'"')
        if same or not self.text:
            return request
        headers = request.headers.copy()
        forget_old_body(headers)
        media_type, charset = parse_content_type(headers.get("Content-Type", "application/json"))
        if charset:
            headers["Content-Type"] = f"{media_type}; charset=utf-8"
        return replace(request, headers=headers, body=content)
