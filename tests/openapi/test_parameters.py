"""Params → the path, query, headers and cookies."""

import pytest

from tests.openapi.support import NUMBER, TEXT, body, document, param, record

LIST, OBJECT = {"type": "array", "items": TEXT}, {"type": "object"}
DAYS, RANGE = ["monday", "tuesday"], {"eq": "x", "lt": 2}


@pytest.mark.parametrize(
    ("style", "explode", "value", "spelled"),
    [
        (None, None, "a/b c", "a%2Fb%20c"),
        (None, None, DAYS, "monday,tuesday"),
        (None, None, ["a,b", "c"], "a%2Cb,c"),
        ("simple", False, RANGE, "eq,x,lt,2"),
        ("simple", True, RANGE, "eq=x,lt=2"),
        ("label", False, "a", ".a"),
        ("label", False, DAYS, ".monday,tuesday"),
        ("label", True, DAYS, ".monday.tuesday"),
        ("label", True, RANGE, ".eq=x.lt=2"),
        ("matrix", False, "a", ";v=a"),
        ("matrix", False, DAYS, ";v=monday,tuesday"),
        ("matrix", True, DAYS, ";v=monday;v=tuesday"),
        ("matrix", False, RANGE, ";v=eq,x,lt,2"),
        ("matrix", True, RANGE, ";eq=x;lt=2"),
    ],
)
async def test_path_styles(api, style, explode, value, spelled):
    served = await api(document("/a/{v}/b", "get", parameters=[param("v", "path", {}, style=style, explode=explode)]))
    assert (await served.sent({"v": value})).target == f"/a/{spelled}/b"


@pytest.mark.parametrize(
    ("keys", "value", "query"),
    [
        ({}, "a&b=c#d+é", "?v=a%26b%3Dc%23d%2B%C3%A9"),
        ({}, False, "?v=false"),
        ({}, "", "?v="),
        ({}, None, ""),
        ({}, [], ""),
        ({}, DAYS, "?v=monday&v=tuesday"),
        ({}, RANGE, "?eq=x&lt=2"),
        ({"explode": False}, DAYS, "?v=monday,tuesday"),
        ({"explode": False}, RANGE, "?v=eq,x,lt,2"),
        ({"style": "pipeDelimited"}, ["a", "b"], "?v=a|b"),
        ({"style": "pipeDelimited", "explode": True}, ["a", "b"], "?v=a&v=b"),
        ({"style": "spaceDelimited"}, ["a", "b"], "?v=a%20b"),
        ({"style": "deepObject"}, {"eq": "x"}, "?v[eq]=x"),
        ({"style": "deepObject"}, {"a]": {"in": [1, 2]}}, "?v[a%5D][in][0]=1&v[a%5D][in][1]=2"),
        ({"allowReserved": True}, "a/b:c&d#", "?v=a/b:c%26d%23"),
        ({"content": {"application/json": {"schema": OBJECT}}}, {"a": 1}, "?v=%7B%22a%22%3A1%7D"),
    ],
)
async def test_query_styles(api, keys, value, query):
    served = await api(document(method="get", parameters=[param("v", schema={}, **keys)]))
    assert (await served.sent({"v": value})).target == f"/things{query}"


@pytest.mark.parametrize(
    ("collection", "query"),
    [(None, "v=a,b"), ("ssv", "v=a%20b"), ("tsv", "v=a%09b"), ("pipes", "v=a|b"), ("multi", "v=a&v=b")],
)
async def test_swagger_collection_formats(api, collection, query):
    declared = {"name": "v", "in": "query", **LIST} | ({"collectionFormat": collection} if collection else {})
    served = await api(
        {
            "swagger": "2.0",
            "basePath": "/v1/",
            "paths": {"/a": {"get": {"operationId": "op", "parameters": [declared]}}},
        }
    )
    assert (await served.sent({"v": ["a", "b"]})).target == f"/v1/a?{query}"


async def test_headers_and_cookies(api):
    declared = [param("X-Days", "header", LIST), param("lang", "cookie"), param("ids", "cookie", LIST, explode=False)]
    served = await api(document(parameters=declared), headers={"Cookie": "site=1"})
    seen = await served.sent({"X-Days": DAYS, "lang": "a; site=2", "ids": [1, 2]})
    assert seen.headers["X-Days"] == "monday,tuesday"
    assert seen.headers["Cookie"] == "site=1; lang=a%3B%20site%3D2; ids=1,2"


@pytest.mark.parametrize(
    "params",
    [
        {"id": ""},
        {"id": ".."},
        {"id": "a/../b"},
        {"note": "a\r\nX-Admin: 1"},
        {"words": ["a b"]},
        {"filter": {"owner": "someone else"}},
        {"filter": {"api_key": "mine"}},
    ],
)
async def test_an_argument_cannot_change_the_requests_structure(api, target, params):
    declared = [
        param("note", "header"),
        param("words", schema=LIST, style="spaceDelimited"),
        param("filter", schema=OBJECT),
        param("owner"),
    ]
    server = await target()
    served = await api(document("/a/{id}", parameters=declared), address=f"{server.url}?api_key=secret-key")
    assert await served.refused({"id": "1", **params}) == list(params)
    assert server.seen == []


async def test_what_the_gateway_supplies_is_neither_shown_nor_replaced(api):
    declared = [param(name, "header", required=True) for name in ("authorization", "x-api-key", "X-Tenant", "Host")]
    served = await api(
        document(method="get", parameters=[*declared, param("q")]),
        auth={"bearer": "targets-token", "header": {"X-Api-Key": "targets-key"}},
        headers={"X-Tenant": "ours"},
    )
    assert list((await served.schema())["properties"]) == ["q"]
    mine = {"authorization": "Bearer mine", "x_api_key": "mine", "X_Tenant": "mine"}
    seen = await served.sent(mine, headers={"Authorization": "Bearer agents-token"})
    assert seen.headers.getall("Authorization") == ["Bearer targets-token"]
    assert (seen.headers.getall("X-Api-Key"), seen.headers.getall("X-Tenant")) == (["targets-key"], ["ours"])


async def test_only_a_clash_gets_a_prefix_and_names_suit_model_vendors(api):
    names = ["id", "$top", "page[size]", "page_size", "2fa", "x" * 70, "页码"]
    declared = [param("id", "path"), *map(param, names)]
    served = await api(document("/a/{id}", parameters=declared, requestBody=body(record(id=NUMBER, name=TEXT))))
    shown = (await served.schema())["properties"]
    assert [name[:58] for name in shown if not name.startswith("param_")] == [
        *("id", "query_id", "top", "query_page_size", "page_size", "_2fa", "x" * 57 + "_", "body_id", "name")
    ]
    assert "page[size]" in shown["query_page_size"]["description"]
    seen = await served.sent({name: str(number) for number, name in enumerate(shown)})
    assert seen.target == f"/a/0?id=1&%24top=2&page%5Bsize%5D=3&page_size=4&2fa=5&{'x' * 70}=6&%E9%A1%B5%E7%A0%81=7"
    assert seen.json == {"id": 8, "name": "9"}


@pytest.mark.parametrize(
    ("path", "sent_to"),
    [
        ("/files/{v}.json", "/files/1.json"),
        ("/v1/{v}:cancel/", "/v1/1:cancel/"),
        ("/{v+}#again", "/1"),
        ("/v1/{v=shelves/*}", "/v1/1"),
        ("/a/:v/b:v/:other", "/a/1/b:v/:other"),
        ("/a/{v:[0-9]{1,3}}/b", "/a/1/b"),
        ("/a/{v:(?=x).+}", "/a/1"),
        ("/a/{v?}", "/a/1"),
        ("/a/{**v}", "/a/1"),
        ("/a/{v}{?page,size}", "/a/1"),
        ("/a/{v}?action=list", "/a/1?action=list"),
        ("/a?v={v}", "/a?v=1"),
        ("订单/{v}", "/%E8%AE%A2%E5%8D%95/1"),
    ],
)
async def test_paths_as_people_write_them(api, path, sent_to):
    served = await api(document(path, parameters=[param("v", "path"), param("unused", "path", required=True)]))
    assert (await served.sent({"v": 1})).target == sent_to


async def test_a_resource_name_keeps_the_slashes_that_its_pattern_has(api):
    served = await api(document("/v1/{name=shelves/*/books/*}:lend"))
    assert (await served.sent({"name": "shelves/a b/books/2"})).target == "/v1/shelves/a%20b/books/2:lend"
    assert (await served.sent({"name": "shelves/1/keys/2"})).target == "/v1/shelves%2F1%2Fkeys%2F2:lend"
    assert await served.refused({"name": "shelves/../books/2"}) == ["name"]


async def test_an_operations_parameter_replaces_its_paths(api):
    written = document(method="get", parameters=[param("n", schema=NUMBER)])
    written["paths"]["/things"]["parameters"] = [param("n", required=True), param("shared")]
    assert (await (await api(written)).schema()) == {"type": "object", "properties": {"n": NUMBER, "shared": TEXT}}


async def test_a_route_maps_its_own_params_to_an_operations(api):
    written = document("/a/{id}", parameters=[param("dry-run")], requestBody=body(record("count", count=NUMBER)))
    request = {"operation": "op", "body": {"count": "{n}", "dry-run": "no"}, "query": {"from": "{source}"}}
    served = await api(written, routes=[{"id": "mine", "target": "t", "request": request}])
    assert (await served.schema("mine"))["properties"].keys() == {"id", "n", "source"}
    seen = await served.sent({"id": 7, "n": "3", "source": "x"}, "mine")
    assert (seen.target, seen.json) == ("/a/7?dry-run=no&from=x", {"count": 3})
    assert await served.refused({"id": 7}, "mine") == ["count"]


async def test_written_params_that_the_document_lacks_are_sent_too(api):
    params = {"properties": {"page[size]": {"default": 5}, "debug": {}}}
    written = document(method="get", parameters=[param("page[size]", schema=NUMBER)])
    served = await api(written, overrides={"op": {"params": params}})
    assert (await served.sent({"debug": 1})).target == "/things?page%5Bsize%5D=5&debug=1"


async def test_a_param_may_be_given_by_the_documents_own_name(api):
    parameters = [param("$top", schema=NUMBER), param("filter.name"), param("ids[]", schema=LIST)]
    served = await api(document(parameters=parameters, requestBody=body(record(**{"@type": TEXT}))))
    seen = await served.sent({"$top": "1", "filter.name": "x", "ids[]": ["a"], "@type": "Pet"})
    assert (seen.target, seen.json) == ("/things?%24top=1&filter.name=x&ids%5B%5D=a", {"@type": "Pet"})
    assert await served.refused({"$top": 1, "top": 2}) == ["top"]


@pytest.mark.parametrize("place", ["path", "query", "header", "cookie"])
@pytest.mark.parametrize(
    ("schema", "empty", "bound"),
    [(LIST, [], "minItems"), (record(a=TEXT), {}, "minProperties")],
    ids=["list", "object"],
)
async def test_a_required_parameter_cannot_be_empty(api, place, schema, empty, bound):
    path = "/a/{v}" if place == "path" else "/a"
    served = await api(document(path, parameters=[param("v", place, schema, required=True, explode=False)]))
    assert (await served.schema())["properties"]["v"][bound] == 1
    assert await served.refused({"v": empty}) == ["v"]


async def test_a_required_object_whose_fields_stand_alone_may_have_none(api):
    served = await api(document(parameters=[param("paging", schema=record(page=NUMBER), required=True)]))
    assert (await served.sent({"paging": {}})).target == "/things"


async def test_an_empty_list_is_left_out_unless_it_goes_as_json(api):
    as_json = {"name": "J", "in": "header", "required": True, "content": {"application/json": {"schema": LIST}}}
    served = await api(document(parameters=[param("V", "header", LIST), as_json]))
    seen = await served.sent({"V": [], "J": []})
    assert (seen.headers.get("V"), seen.headers["J"]) == (None, "[]")


@pytest.mark.parametrize(
    ("place", "style", "value"),
    [
        ("header", "simple", {"a": "1,role=admin"}),
        ("header", "simple", {"role=admin": ""}),
        ("path", "label", {"a": "1.5"}),
    ],
)
async def test_a_field_of_an_exploded_object_cannot_pass_for_two(api, place, style, value):
    declared = [param("v", place, OBJECT, style=style, explode=True)]
    served = await api(document("/a/{v}" if place == "path" else "/a", parameters=declared))
    assert await served.refused({"v": value}) == ["v"]
    await served.sent({"v": {"a": "1=2", "b": "3"}})
