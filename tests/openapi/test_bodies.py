"""Params → JSON, form, multipart, XML and raw bodies."""

from decimal import Decimal

import pytest

from tests.openapi.support import NUMBER, TEXT, body, document, param, parts_of, record, ref

FILE = {"type": "string", "format": "binary"}
FORM = "application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("version", "clearable", "media_type"),
    [
        ("3.0.3", TEXT | {"nullable": True}, "application/json"),
        ("3.0.3", {"nullable": True, "allOf": [ref("Note")]}, "application/json"),
        ("3.0.3", {"nullable": True, "type": "string", "enum": ["a"]}, "application/json"),
        ("3.1.0", {"type": ["string", "null"]}, "application/json"),
        ("3.1.0", {"oneOf": [ref("Note"), {"type": "null"}]}, "application/json"),
        ("3.1.0", TEXT, "application/merge-patch+json"),
    ],
)
async def test_a_patch_sends_an_explicit_null_and_no_imported_default(api, version, clearable, media_type):
    fields = record(note=clearable, state=TEXT | {"default": "open"})
    paging = param("page", schema=NUMBER | {"default": 1})
    served = await api(
        document("/a", "patch", {"Note": TEXT}, version, requestBody=body(fields, media_type), parameters=[paging])
    )
    seen = await served.sent({"note": None})
    assert (seen.target, seen.headers["Content-Type"], seen.body) == ("/a", media_type, b'{"note":null}')


async def test_numbers_keep_their_digits(api):
    served = await api(document(requestBody=body(record(price={"type": "number", "multipleOf": Decimal("0.01")}))))
    assert (await served.sent({"price": "12345678901234567890.10"})).body == b'{"price":12345678901234567890.10}'


async def test_an_optional_body_is_whole_or_absent(api):
    served = await api(document(requestBody=body(record("a", a=TEXT, b=TEXT), required=False)))
    seen = await served.sent({})
    assert (seen.body, seen.headers.get("Content-Type")) == (b"", None)
    assert await served.refused({"b": "1"}) == ["a"]


async def test_a_required_body_with_no_fields_given_is_an_empty_object(api):
    assert (await (await api(document(requestBody=body(record(a=TEXT))))).sent({})).body == b"{}"
    served = await api(document(requestBody=body(record(a=TEXT) | {"minProperties": 1})))
    assert await served.refused({})


@pytest.mark.parametrize("schema", [{"type": "object"}, record() | {"additionalProperties": NUMBER}])
async def test_a_free_form_body_takes_the_other_params(api, schema):
    served = await api(document("/a/{id}", requestBody=body(schema)))
    seen = await served.sent({"id": "7", "any": 1})
    assert (seen.target, seen.json) == ("/a/7", {"any": 1})


@pytest.mark.parametrize(
    ("schema", "media_type", "value", "sent_as", "content"),
    [
        ({"type": "array", "items": NUMBER}, "application/json", ["1"], "application/json", b"[1]"),
        (TEXT, "*/*", "a", "application/json", b'"a"'),
        ({"oneOf": [TEXT, record(a=TEXT)]}, "application/json", {"a": "1"}, "application/json", b'{"a":"1"}'),
        (TEXT, "text/csv", "é,1", "text/csv; charset=utf-8", "é,1".encode()),
        (FILE, "image/png", "AP8=", "image/png", b"\0\xff"),
        (record("file", file=FILE), "application/octet-stream", "AP8=", "application/octet-stream", b"\0\xff"),
        (record(a=TEXT), "application/x-ndjson", {"a": "1"}, "application/x-ndjson", b'{"a":"1"}'),
        (None, "application/octet-stream", "AP_-", "application/octet-stream", b"\0\xff\xfe"),
    ],
)
async def test_a_body_without_fields_is_one_param(api, schema, media_type, value, sent_as, content):
    served = await api(document(requestBody=body(schema, media_type)))
    seen = await served.sent({"body": value})
    assert (seen.headers["Content-Type"], seen.body) == (sent_as, content)


async def test_form(api):
    fields = record(a=TEXT, tags={"items": TEXT}, ids={"items": NUMBER}, meta={"type": "object"}, deep={})
    encoding = {"ids": {"explode": False}, "deep": {"style": "deepObject"}}
    served = await api(document(requestBody=body(fields, FORM, encoding=encoding)))
    seen = await served.sent({"a": "x&y", "tags": ["p", "q"], "ids": [1, 2], "meta": {"k": 1}, "deep": {"k": "v"}})
    assert seen.headers["Content-Type"] == FORM
    assert seen.body == b"a=x%26y&tags=p&tags=q&ids=1,2&meta=%7B%22k%22%3A1%7D&deep[k]=v"


async def test_a_charset_encodes_the_request(api):
    served = await api(document(parameters=[param("q")], requestBody=body(record(a=TEXT), FORM)), charset="latin-1")
    seen = await served.sent({"q": "é", "a": "é"})
    assert (seen.target, seen.body) == ("/things?q=%E9", b"a=%E9")
    assert await served.refused({"a": "订"})


async def test_multipart(api):
    fields = record(title=TEXT, photo=FILE, scans={"type": "array", "items": FILE}, meta=record(n=NUMBER))
    served = await api(
        document(requestBody=body(fields, "multipart/form-data", encoding={"photo": {"contentType": "image/png"}}))
    )
    scans = [{"base64": "QQ==", "filename": 'a"\r\nX: 1.pdf'}, {"base64": "Qg", "media_type": "text/x-b"}]
    assert parts_of(await served.sent({"title": "é", "photo": "AP8=", "scans": scans, "meta": {"n": "1"}})) == [
        ("title", None, None, "é".encode()),
        ("photo", "photo", "image/png", b"\0\xff"),
        ("scans", "a%22%0D%0AX: 1.pdf", "application/pdf", b"A"),
        ("scans", "scans", "text/x-b", b"B"),
        ("meta", None, "application/json", b'{"n":1}'),
    ]
    assert await served.refused({"photo": "not base64!"}) == ["photo"]
    assert await served.refused({"photo": {"base64": "QQ==", "media_type": "a/b\r\nX: 1"}})


async def test_swagger_bodies(api):
    def post(name, *parameters):
        return {"post": {"operationId": name, "parameters": list(parameters)}}

    note = {"name": "note", "in": "formData", "type": "string"}
    paths = {
        "/json": post("json", {"name": "it", "in": "body", "schema": {"$ref": "#/definitions/It"}}),
        "/form": post("form", note, {"name": "ids", "in": "formData", "type": "array", "items": NUMBER}),
        "/file": post("file", note, {"name": "scan", "in": "formData", "type": "file"}),
        "/several": post("several", *({"name": name, "in": "body", "schema": NUMBER} for name in "ab")),
    }
    definitions = {"It": record(n=NUMBER | {"x-nullable": True})}
    served = await api({"swagger": "2.0", "paths": paths, "definitions": definitions})
    assert (await served.sent({"n": None}, "t_json")).json == {"n": None}
    assert (await served.sent({"note": "a", "ids": [1, 2]}, "t_form")).body == b"note=a&ids=1,2"
    assert parts_of(await served.sent({"scan": "QQ=="}, "t_file")) == [
        ("scan", "scan", "application/octet-stream", b"A")
    ]
    assert (await served.sent({"a": 1, "b": 2}, "t_several")).json == {"a": 1, "b": 2}


async def test_json_is_chosen_where_there_is_a_choice(api):
    content = {name: {"schema": record(a=TEXT)} for name in ("application/xml", FORM, "application/json")}
    served = await api(document(requestBody={"content": content}, responses={"200": {"content": content}}))
    seen = await served.sent({"a": "1"})
    assert (seen.json, seen.headers["Accept"]) == ({"a": "1"}, "application/json, */*;q=0.8")


async def test_xml(api):
    pet = record(
        id=NUMBER | {"xml": {"attribute": True}},
        name=TEXT,
        tags={"type": "array", "xml": {"wrapped": True}, "items": TEXT | {"xml": {"name": "tag"}}},
        urls={"type": "array", "items": TEXT},
    )
    served = await api(document(schemas={"Pet": pet}, requestBody=body(ref("Pet"), "application/xml")))
    seen = await served.sent({"urls": ["u", "v"], "id": 1, "name": "<a>&", "tags": ["x"]})
    assert seen.body.partition(b"\n")[2] == (
        b'<Pet id="1"><name>&lt;a&gt;&amp;</name><tags><tag>x</tag></tags><urls>u</urls><urls>v</urls></Pet>'
    )
    assert await served.refused({"name": "\x01"})


async def test_a_404_is_an_error_even_if_the_document_describes_it(api):
    written = document(method="get", responses={"404": {"description": "None", **body(record(message=TEXT))}})
    served = await api(written, lambda seen: seen.send({"message": "no such pet"}, 404))
    reply = await served.gateway.tool("t_op")
    assert (reply.code, reply.error["upstream_status"], reply.json["data"]) == ("rejected", 404, None)
    assert "no such pet" in reply.error["message"]


async def test_a_page_is_read_by_selectors(api):
    served = await api(
        document(method="get"),
        lambda seen: seen.send(b"<h1>Shipped</h1>", kind="text/html"),
        overrides={"op": {"response": {"select": {"state": "h1"}}}},
    )
    assert (await served.gateway.tool("t_op")).data == {"state": "Shipped"}


@pytest.mark.parametrize("file", [FILE, {"type": "string", "contentMediaType": "application/octet-stream"}])
async def test_files_that_may_be_null(api, file):
    one, many = ({"anyOf": [each, {"type": "null"}]} for each in (file, {"type": "array", "items": file}))
    served = await api(document(requestBody=body(record(one=one, many=many), "multipart/form-data")))
    seen = await served.sent({"one": "aGk=", "many": [{"base64": "aG8=", "filename": "a.txt"}]})
    assert [(name, filename, content) for name, filename, _, content in parts_of(seen)] == [
        ("one", "one", b"hi"),
        ("many", "a.txt", b"ho"),
    ]


@pytest.mark.parametrize(
    ("taken", "label"),
    [("application/json", "application/vnd.api+json"), (FORM, FORM), ("multipart/form-data", "multipart/form-data")],
)
async def test_the_targets_content_type_labels_only_bodies_of_its_kind(api, taken, label):
    written = document(requestBody=body(record(a=TEXT), taken))
    served = await api(written, headers={"Content-Type": "application/vnd.api+json"})
    assert (await served.sent({"a": "x"})).headers["Content-Type"].partition(";")[0] == label


@pytest.mark.parametrize("reference", ["Pet", "#components/schemas/Pet"])
async def test_references_as_they_are_miswritten(api, reference):
    served = await api(document(schemas={"Pet": record(age=NUMBER)}, requestBody=body({"$ref": reference})))
    assert (await served.sent({"age": "3"})).json == {"age": 3}


@pytest.mark.parametrize("file", [{"in": "body", "schema": FILE}, {"in": "formData", "type": "file"}])
async def test_swagger_parts_that_are_declared_as_a_body(api, file):
    parameters = [{"name": "note", "in": "body", "schema": record(a=NUMBER)}, {"name": "file", **file}]
    operation = {"operationId": "op", "consumes": ["multipart/form-data"], "parameters": parameters}
    served = await api({"swagger": "2.0", "paths": {"/a": {"post": operation}}})
    assert parts_of(await served.sent({"note": {"a": 1}, "file": "aGk="})) == [
        ("note", None, "application/json", b'{"a":1}'),
        ("file", "file", "application/octet-stream", b"hi"),
    ]


@pytest.mark.parametrize("schema", [TEXT, {"type": "null"}, ref("Itself")])
async def test_a_form_takes_fields_whatever_else_its_schema_says(api, schema):
    served = await api(document(requestBody=body(schema, FORM), schemas={"Itself": {"anyOf": [ref("Itself")]}}))
    assert (await served.sent({"a": 1})).body == b"a=1"


@pytest.mark.parametrize("media_type", [FORM, "multipart/form-data"])
async def test_a_forms_required_list_cannot_be_empty_unless_it_goes_as_json(api, media_type):
    fields = record("ids", "whole", ids={"items": NUMBER}, whole={"items": NUMBER})
    encoding = {"whole": {"contentType": "application/json"}}
    served = await api(document(requestBody=body(fields, media_type, encoding=encoding)))
    assert await served.refused({"ids": [], "whole": []}) == ["ids"]
    assert b"whole" in (await served.sent({"ids": [1], "whole": []})).body


async def test_bounds_that_are_written_beside_a_swagger_bodys_schema(api):
    fields = [
        {"name": "name", "in": "body", "schema": TEXT, "minLength": 3},
        {"name": "state", "in": "body", "schema": NUMBER, "enum": [0, 1]},
    ]
    served = await api(document(parameters=fields, version=None) | {"swagger": "2.0"})
    assert await served.refused({"name": "ab", "state": 2}) == ["name", "state"]
    assert (await served.sent({"name": "abc", "state": 1})).json == {"name": "abc", "state": 1}
