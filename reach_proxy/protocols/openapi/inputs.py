"""What an operation takes and gives, read the same way from Swagger 2.0 and OpenAPI 3."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from reach_proxy.mapping.forms import FORM_TYPE
from reach_proxy.mapping.text import is_json_type, parse_content_type
from reach_proxy.protocols.http.base import HEADER_NAME
from reach_proxy.protocols.openapi.catalogue import Entry
from reach_proxy.protocols.openapi.document import Document, followed, listed, mapping, text_of
from reach_proxy.protocols.openapi.paths import PLACEHOLDER, plain_template
from reach_proxy.protocols.openapi.styles import Style
from reach_proxy.values import Json, JsonObject

PLACES = ("path", "query", "header", "cookie")

BodyKind = Literal["json", "form", "multipart", "xml", "raw"]

_JSON = "application/json"
_MULTIPART = "multipart/form-data"
_PREFERENCE: tuple[BodyKind, ...] = ("json", "form", "multipart", "xml", "raw")
_COLLECTION_FORMATS = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
_NOTES = ("description", "example", "deprecated")
_BESIDE_A_BODY = ("enum", "default", "minimum", "maximum", "minLength", "maxLength")
"""Generators that read comments write these beside a body's `schema` and not in it."""


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    place: str
    style: Style
    required: bool = False
    schema: Json = None

    @property
    def key(self) -> tuple[str, str]:
        return self.place, self.name.lower() if self.place == "header" else self.name


@dataclass(frozen=True, slots=True)
class Body:
    media_type: str
    schema: Json
    required: bool
    styles: dict[str, Style] = field(default_factory=dict)
    """For the fields of a form that have one."""
    part_types: dict[str, str] = field(default_factory=dict)

    @property
    def kind(self) -> BodyKind:
        return kind_of(self.media_type)


def kind_of(media_type: str) -> BodyKind:
    bare = parse_content_type(media_type)[0]
    if is_json_type(bare) or bare.startswith("application/x-amz-json"):
        return "json"
    if bare.startswith("multipart/"):
        return "multipart"
    return "form" if bare == FORM_TYPE else "xml" if bare.endswith(("/xml", "+xml")) else "raw"


def _declared(entry: Entry) -> list[JsonObject]:
    """The operation's own parameters replace those of its path."""
    written = map(followed, (*listed(entry.path_item.get("parameters")), *listed(entry.node.get("parameters"))))
    by_key = {}
    for each in written:
        name, place = text_of(each.get("name")), text_of(each.get("in")).lower()
        if (name or place == "body") and (place != "header" or HEADER_NAME.fullmatch(name)):
            by_key[place, name.lower() if place == "header" else name] = each | {"name": name, "in": place}
    return list(by_key.values())


def path_of(entry: Entry) -> str:
    return plain_template(entry.path, {each["name"] for each in _declared(entry) if each["in"] == "path"})


def parameters_of(entry: Entry) -> list[Parameter]:
    """The path's placeholders decide which parameters it has, whatever is declared."""
    declared = _declared(entry)
    path, _, query = path_of(entry).partition("?")
    in_path = {each["name"]: each for each in declared if each["in"] == "path"}
    in_any_case = {name.lower(): each for name, each in in_path.items()}
    found = []
    for name in dict.fromkeys(PLACEHOLDER.findall(path)):
        written = in_path.get(name) or in_any_case.get(name.lower(), {"type": "string"})
        found.append(_parameter(written | {"name": name, "in": "path", "required": True}))
    found += [_parameter(in_path[name] | {"in": "query"}) for name in PLACEHOLDER.findall(query) if name in in_path]
    return found + [_parameter(each) for place in PLACES[1:] for each in declared if each["in"] == place]


def _parameter(written: JsonObject) -> Parameter:
    place = written["in"]
    return Parameter(written["name"], place, _style(written, place), written.get("required") is True, _schema(written))


def _schema(parameter: JsonObject) -> JsonObject:
    """Swagger writes a parameter's type among its other keys."""
    content = next(iter(mapping(parameter.get("content")).values()), parameter)
    if "schema" not in mapping(content):
        return {key: value for key, value in parameter.items() if key != "required"}
    kept = _NOTES + _BESIDE_A_BODY if parameter["in"] == "body" else _NOTES
    return {key: parameter[key] for key in kept if key in parameter} | {"allOf": [content["schema"]]}


def _style(written: JsonObject, place: str) -> Style:
    default = "simple" if place in ("path", "header") else "form"
    if any(kind_of(media_type) == "json" for media_type in mapping(written.get("content"))):
        return Style(default, as_json=True)
    if "collectionFormat" in written or ("type" in written and "schema" not in written):
        collection = text_of(written.get("collectionFormat"))
        return Style(_COLLECTION_FORMATS.get(collection, default), explode=collection == "multi" and default == "form")
    name = text_of(written.get("style")) or default
    return Style(name, written.get("explode", name == "form") is True, written.get("allowReserved") is True)


def body_of(document: Document, entry: Entry) -> Body | None:
    if "requestBody" not in entry.node:
        return _swagger_body(document, entry)
    written = followed(entry.node["requestBody"])
    content = mapping(written.get("content"))
    if not content:
        return Body(_JSON, {}, False) if "$ref" in mapping(entry.node["requestBody"]) else None
    offered = {_concrete(name, mapping(each).get("schema")): mapping(each) for name, each in content.items()}
    media_type = min(offered, key=_rank)
    if kind_of(media_type) == "form" and _has_files(offered.get(_MULTIPART, {}).get("schema")):
        media_type = _MULTIPART
    chosen = offered[media_type]
    encoding = {name: mapping(each) for name, each in mapping(chosen.get("encoding")).items()}
    styles = {name: _style(each, "query") for name, each in encoding.items() if each.keys() & {"style", "explode"}}
    types = {name: text_of(each.get("contentType")) for name, each in encoding.items() if "contentType" in each}
    schema = {"description": written.get("description"), "allOf": [chosen.get("schema")]}
    return Body(media_type, schema, written.get("required") is True, styles, types)


def _swagger_body(document: Document, entry: Entry) -> Body | None:
    declared = _declared(entry)
    whole, fields = ([each for each in declared if each["in"] == place] for place in ("body", "formdata"))
    consumes = [text_of(each) for each in listed(entry.node.get("consumes", document.root.get("consumes")))]
    required = any(each.get("required") is True for each in (*whole, *fields))
    kinds = {kind_of(each) for each in consumes}
    if fields or ("multipart" in kinds and any(_has_file(each.get("schema")) for each in whole)):
        # Generators write a part that is a file or JSON as a body, though a form cannot have one beside it.
        fields = [each for each in whole if each["name"]] + fields
        schema = _object_of(fields)
        is_multipart = _has_files(schema) or ("multipart" in kinds and "form" not in kinds)
        styles = {each["name"]: _style(each, "query") for each in fields if each.get("type") == "array"}
        return Body(_MULTIPART if is_multipart else FORM_TYPE, schema, required, styles)
    if not whole:
        return None
    # Only one body is allowed, but generators that read comments write one for each field.
    schema = _schema(whole[0]) if len(whole) == 1 else _object_of(whole)
    offered = [_concrete(each, whole[0].get("schema")) for each in consumes or ["*/*"]]
    return Body(min(offered, key=_rank), schema, required)


def _object_of(fields: list[JsonObject]) -> JsonObject:
    return {
        "properties": {each["name"]: _schema(each) for each in fields},
        "required": [each["name"] for each in fields if each.get("required") is True],
    }


def _rank(media_type: str) -> tuple[int, bool]:
    return _PREFERENCE.index(kind_of(media_type)), not media_type.startswith(_JSON) or "+" in media_type


def _concrete(media_type: str, schema: Json) -> str:
    """A request cannot be sent as a range of types."""
    if "*" not in media_type and "/" in media_type and media_type.isprintable():
        return media_type
    if media_type.startswith("text/"):
        return "text/plain"
    is_binary = _is_file(schema) or media_type.startswith(("image/", "audio/", "video/"))
    return "application/octet-stream" if is_binary else _JSON


def _is_file(schema: Json) -> bool:
    found = followed(schema)
    return found.get("type") == "file" or found.get("format") == "binary" or "contentMediaType" in found


def _has_files(schema: Json) -> bool:
    return any(map(_has_file, mapping(followed(schema).get("properties")).values()))


def _has_file(schema: Json) -> bool:
    return _is_file(schema) or _is_file(followed(schema).get("items"))


def _successes(entry: Entry) -> list[JsonObject]:
    responses = mapping(entry.node.get("responses"))
    return [followed(each) for status, each in responses.items() if status.startswith("2")]


def accept_of(document: Document, entry: Entry) -> str:
    """A header parameter that lists its values is obeyed, though OpenAPI 3 says to ignore it."""
    declared = [each for each in _declared(entry) if (each["in"], each["name"].lower()) == ("header", "accept")]
    choices = [
        text_of(choice) for each in declared for choice in listed(followed(each.get("schema", each)).get("enum"))
    ]
    if choices := [choice for choice in choices if choice.isprintable()]:
        return min(choices, key=_rank)
    offered = [name for each in _successes(entry) for name in mapping(each.get("content"))]
    offered += map(text_of, listed(entry.node.get("produces", document.root.get("produces"))))
    concrete = [name for name in offered if "*" not in name and "/" in name and name.isprintable()]
    return f"{min(concrete, key=_rank, default=_JSON)}, */*;q=0.8"


def reply_schema_of(document: Document, entry: Entry) -> Json:
    """None unless every success is JSON of one schema."""
    if kind_of(accept_of(document, entry).partition(",")[0]) != "json":
        return None
    schemas = []
    for response in _successes(entry):
        content = mapping(response.get("content"))
        as_json = (mapping(each) for name, each in content.items() if kind_of(_concrete(name, None)) == "json")
        schemas.append(next(as_json, response).get("schema"))
    is_one = all(followed(each) == followed(schemas[0]) for each in schemas[1:])
    return schemas[0] if schemas and is_one and not _is_file(schemas[0]) else None
