"""Reading a document: its files, its operations' names and its servers."""

import subprocess
import sys
from contextlib import suppress

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reach_proxy.call import Call, Failure
from reach_proxy.config.problems import ConfigError
from reach_proxy.config.sources import kind_of
from reach_proxy.protocols import Ticket
from reach_proxy.protocols.openapi.api import default_server
from reach_proxy.protocols.openapi.document import Document
from reach_proxy.values import encode
from tests.openapi.support import NUMBER, TEXT, body, compiled, document, param, record, ref
from tests.support.gateways import write_config

BY_HAND = """\
openapi: 3.0
x-common: &country {name: country, in: query, schema: {type: string, enum: [NO, on, 2026-01-01, 007, 1.10]}}
paths:
  /things:
    get:
      operationId: op
      summary: 订单
      summary: repeated
      parameters: [*country]
      responses:
        204: {description: Nothing}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_yaml_as_people_write_and_save_it(api, encoding):
    served = await api(BY_HAND.replace("\n", "\r\n").encode(encoding), lambda seen: seen.send(b"", 204))
    tool = (await served.tools())["t_op"]
    assert (tool["description"], tool["annotations"]["readOnlyHint"]) == ("订单", True)
    assert tool["inputSchema"]["properties"]["country"]["enum"] == ["NO", "on", "2026-01-01", "007", "1.10"]
    assert (await served.gateway.tool("t_op", {"country": "NO"})).data is None


async def test_references_across_files(api):
    files = {
        "paths/pets.yaml": {
            "post": {
                "operationId": "op",
                "parameters": [{"$ref": "../common parts.json#/a~1b"}],
                "requestBody": body({"$ref": "../types/pet.yaml"}),
            }
        },
        "common parts.json": {"a/b": param("n", schema={"$ref": "api.yaml#count"})},
        "types/pet.yaml": record(default={"$ref": "#/$defs/name"}, friend={"$ref": "pet.yaml"})
        | {"$defs": {"name": TEXT}},
    }
    root = document(schemas={"Count": NUMBER | {"$anchor": "count", "example": {"$ref": "absent.json"}}})
    served = await api(root | {"paths": {"/pets": {"$ref": "paths/pets.yaml"}}}, files=files)
    seen = await served.sent({"n": "1", "friend": {"default": 5}})
    assert (seen.target, seen.json) == ("/pets?n=1", {"friend": {"default": "5"}})
    table = served.gateway.pipeline.table
    assert (table.warnings, table.targets["t"].protocol.context.files.changed()) == ([], False)
    (served.gateway.folder / "types/pet.yaml").write_text("type: object")
    assert table.targets["t"].protocol.context.files.changed()


async def test_a_document_on_disk_fetches_nothing(api, target):
    other = await target()
    served = await api(document(requestBody=body(record(v={"$ref": f"{other.url}/v.json"}))))
    assert "does not fetch" in served.gateway.pipeline.table.warnings[0]
    assert ((await served.sent({"v": [1]})).json, other.seen) == ({"v": [1]}, [])


async def test_a_document_by_url_gives_the_address_and_outlives_its_server(gateway, target, tmp_path):
    files = {
        "/docs/api.json": document(requestBody=body({"$ref": "pet.json"})) | {"servers": [{"url": "/v2"}]},
        "/docs/pet.json": record(n=NUMBER),
    }
    server = await target(lambda seen: seen.send(files.get(seen.target, {})))
    config = {"targets": {"t": {"openapi": f"{server.url}/docs/api.json", "expose": ["*"]}}}
    await (await gateway(config, state_dir=tmp_path / "state")).stop()
    server.script = lambda seen: seen.send({}, 503 if seen.method == "GET" else 200)
    again = await gateway(config, state_dir=tmp_path / "state")
    assert (await again.tool("t_op", {"n": "1"})).status == 200
    assert (server.seen[-1].target, server.seen[-1].json) == ("/v2/things", {"n": 1})
    assert "the copy in state_dir is used" in again.pipeline.table.warnings[0]


def test_missing_and_clashing_names(tmp_path):
    paths = {
        "/pets/{id}": {"get": {}, "put": {"operationId": "save"}},
        "/pets/id": {"get": {}, "post": {"operationId": "save"}},
        "/other": {"get": {"operationId": "get_pets_id_2"}, "put": {"operationId": "pets/save it"}},
    }
    table = compiled(tmp_path, {"openapi": "3.1.0", "paths": paths}, address="127.0.0.1:1")
    assert [route.id.removeprefix("t_") for route in table.routes] == [
        *("get_pets_id", "save", "get_pets_id_3", "save_post_pets_id", "get_pets_id_2", "pets_save_it")
    ]


V1 = {"servers": [{"url": "https://api.example.com/v1/"}, {"url": "https://other.example.com/v9"}]}
VARIABLES = {"url": "{scheme}://{host}/v1", "variables": {"scheme": {"default": "http"}, "host": {"default": "a.test"}}}


@pytest.mark.parametrize(
    ("top", "keys", "url"),
    [
        (V1, {}, "https://api.example.com/v1/things"),
        (V1, {"address": "http://a.test:81"}, "http://a.test:81/v1/things"),
        (V1, {"address": "a.test/"}, "http://a.test/v1/things"),
        (V1, {"address": "http://a.test/v2"}, "http://a.test/v2/things"),
        (V1, {"address": "http://a.test", "base_path": "/"}, "http://a.test/things"),
        (V1, {"base_path": "v3"}, "https://api.example.com/v3/things"),
        ({"servers": [VARIABLES]}, {}, "http://a.test/v1/things"),
        ({"servers": [{"url": "https://{tenant}.a.test/v1"}]}, {"address": "a.test"}, "http://a.test/v1/things"),
        ({"servers": [{"url": "api.example.com/v1"}]}, {}, "https://api.example.com/v1/things"),
        ({"openapi": "2.0", "host": "a.test", "basePath": "/v1", "schemes": ["http"]}, {}, "http://a.test/v1/things"),
        ({"openapi": "2.0", "host": "a.test"}, {}, "https://a.test/things"),
    ],
)
def test_where_a_call_goes(tmp_path, top, keys, url):
    (leg,) = compiled(tmp_path, document() | top, **keys).routes[0].invoke.legs
    assert str(leg.target.addresses[0]).rstrip("/") + leg.exchange.build({}, Call("test"), Ticket()).target == url


def test_an_operation_on_another_host_is_not_sent_to_this_one(tmp_path):
    written = document() | V1
    written["paths"]["/upload"] = {"post": {"operationId": "up"}, "servers": [{"url": "https://files.example.com"}]}
    table = compiled(tmp_path, written)
    assert [route.id for route in table.routes] == ["t_op"]
    assert "up is served by https://files.example.com" in table.warnings[0]


@pytest.mark.parametrize(
    ("written", "request_keys", "message"),
    [
        (document(), None, "names no server, so the target needs an 'address'"),
        ({"targets": {}}, None, "is not an OpenAPI document"),
        ("", None, "is not an OpenAPI document"),
        ("openapi: 3.0.0\npaths:\n\t/a: {}", None, r"api.yaml:3: .*not tabs"),
        (b"openapi: 3.0.0 # \xe9", None, "save it as UTF-8"),
        (document() | V1, {"operation": "opp"}, "did you mean 'op'"),
        (document() | V1, {"operation": "op", "path": "/x"}, "has its own path"),
    ],
)
def test_mistakes(tmp_path, written, request_keys, message):
    routes = [{"id": "mine", "target": "t", "request": request_keys}] if request_keys else []
    with pytest.raises(ConfigError, match=message):
        compiled(tmp_path, written, routes)


KEYS = """type enum const items prefixItems properties required additionalProperties patternProperties allOf oneOf anyOf
    not if then discriminator mapping propertyName nullable default pattern minimum exclusiveMinimum maxLength format
    dependentRequired xml name in schema content style collectionFormat encoding application/json multipart/form-data
    $ref""".split()  # noqa: SIM905
WORDS = ["object", "array", "string", "null", "query", "path", "header", "body", "formData", "binary", "a", "[", ""]
JUNK = st.recursive(
    st.sampled_from([*WORDS, None, True, False, -1, 2, ref("A"), ref("B")]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=5),
    max_leaves=20,
)


@settings(max_examples=150)
@given(JUNK, JUNK, JUNK, st.sampled_from(["application/json", "multipart/form-data", "text/xml", "a/b"]))
def test_any_junk_gives_a_valid_tool(tmp_path, a, b, other, media_type):
    written = document(
        schemas={"A": a, "B": b},
        parameters=[param("q", schema=ref("A")), other],
        requestBody=body(ref("B"), media_type, encoding=other),
        responses={"200": body(other), "201": other},
    )
    (route,) = compiled(tmp_path, encode(written), address="127.0.0.1:1").routes
    assert jsonschema_rs.meta.is_valid(route.input_schema)
    assert jsonschema_rs.meta.is_valid(route.output_schema() or {})
    with suppress(Failure):
        params = (
            route.schema.clean({"q": "a", "body": "a", "name": {}}, reject_unknown=False).checked()
            if route.schema
            else {}
        )
        route.invoke.legs[0].exchange.build(params, Call("test"), Ticket())


def test_a_plain_http_target_does_not_import_any_of_it(tmp_path):
    write_config(tmp_path, "targets: {t: {address: 127.0.0.1:1, auth: {bearer: token}}}\nroutes: [{id: r, target: t}]")
    program = """if True:
        import pathlib, sys
        from reach_proxy.compile import compile_table
        from reach_proxy.config.loader import load
        compile_table(load(pathlib.Path(sys.argv[1])))
        print([name for name in sys.modules if name.endswith((".openapi", ".documents", ".sessions", ".html"))])
    """
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True) == "[]\n"


async def test_yaml_with_an_escaped_emoji_and_a_control_character(api):
    served = await api('swagger: "2.0"\npaths: {/a: {get: {operationId: op, summary: "a\x92b \\uD83D\\uDE00"}}}')
    assert (await served.tools())["t_op"]["description"] == "a b 😀"


@pytest.mark.parametrize(
    ("host", "server"), [("localhost:8080", "http://localhost:8080"), ("api:8443", "https://api:8443")]
)
def test_a_swagger_host_without_schemes(host, server):
    assert default_server(Document("api.yaml", lambda _: f"{{swagger: '2.0', host: '{host}'}}".encode())) == server


@pytest.mark.parametrize("path", ["/api-json", "/api/schema/", "/v3/api-docs/", "/v2/api-docs?group=a", "/doc.json"])
def test_the_usual_places_of_a_served_document(path):
    assert kind_of(f"http://127.0.0.1{path}") == "openapi"


async def test_a_path_parameter_declared_in_another_case_keeps_its_type(api):
    written = document("/a/{userid}", parameters=[{"name": "userId", "in": "path", "schema": {"type": "integer"}}])
    assert (await (await api(written)).schema())["properties"] == {"userid": {"type": "integer"}}
