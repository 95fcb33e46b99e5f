"""`reach import`"""

import asyncio

import pytest
import yaml
from typer.testing import CliRunner

from reach_proxy.cli.importing import app, looks_like_a_read
from reach_proxy.values import encode
from tests.openapi.support import NUMBER, body, document, record
from tests.support.gateways import ROOT, Gateway, reach

API = {
    "openapi": "3.1.0",
    "servers": [{"url": "/v1"}],
    "paths": {
        "/pets": {
            "get": {"operationId": "listPets"},
            "post": {"operationId": "addPet", "requestBody": body({"$ref": "pet.json"})},
        },
        "/search": {"post": {"operationId": "searchPets"}, "put": {"operationId": "find${HOME}"}},
    },
}
PET = record(age={"$ref": "#/$defs/age"}, mother={"$ref": "#"}) | {"$defs": {"age": NUMBER}}


@pytest.fixture
def run(tmp_path):
    async def invoke(*arguments):
        arguments = ["--config", str(tmp_path), *map(str, arguments)]
        return await asyncio.to_thread(CliRunner().invoke, app, arguments, catch_exceptions=False)

    return invoke


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_an_imported_api_works_without_its_documents_server(run, target, tmp_path, started):
    server = await target(lambda seen: seen.send({"/pets.json": API, "/pet.json": PET}[seen.target]))
    result = await run(f"{server.url}/pets.json", "--header", "X-Key: for-fetching")
    assert result.exit_code == 0, result.output
    assert {seen.headers["X-Key"] for seen in server.seen} == {"for-fetching"}
    files = files_in(tmp_path)
    assert files.keys() == {"adapters/pets.yaml", "adapters/pets.openapi.json"}
    assert b"for-fetching" not in b"".join(files.values())
    assert yaml.safe_load(files["adapters/pets.yaml"])["targets"]["pets"]["reads"] == ["searchPets", "find$${HOME}"]
    server.script, server.seen = lambda seen: seen.send(), []
    started.append(proxy := await Gateway.start(tmp_path, tmp_path / "state"))
    assert (await proxy.tool("pets_addPet", {"mother": {"age": "3"}})).status == 200
    assert [(seen.target, seen.json) for seen in server.seen] == [("/v1/pets", {"mother": {"age": 3}})]
    assert [route.effect for route in proxy.pipeline.table.routes] == ["read", "write", "read", "read"]


def test_a_wsdl(tmp_path):
    result = reach("import", ROOT / "adapters/erp.wsdl", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    keys = yaml.safe_load((tmp_path / "adapters/erp.yaml").read_text())["targets"]["erp"]
    assert (keys["wsdl"], "GetOrder" in keys["reads"], "Refund" in keys["reads"]) == ("erp.wsdl", True, False)
    assert "erp_Refund" in reach("check", cwd=tmp_path).stdout


async def test_a_users_file_is_replaced_only_when_asked(run, tmp_path):
    source, target_file = tmp_path / "pets.json", tmp_path / "adapters/pets.yaml"
    source.write_bytes(encode(document()))
    assert "set PETS_ADDRESS" in (await run(source)).output
    assert (tmp_path / "adapters/pets.openapi.json").read_bytes() == source.read_bytes()
    target_file.write_text(target_file.read_text() + "# mine\n")
    source.write_bytes(encode(document("/new")))
    before = files_in(tmp_path)
    result = await run(source)
    assert (result.exit_code, "--force" in result.output, files_in(tmp_path)) == (1, True, before)
    assert (await run(source, "--force", "--address", "http://a.test")).exit_code == 0
    assert yaml.safe_load(target_file.read_text())["targets"]["pets"]["address"] == "http://a.test"


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("pets.json", API, "cannot read"),
        ("pets.json", {"openapi": "3.1.0"}, "describes no operation"),
        ("pets.json", {"a": 1}, "is not an OpenAPI document"),
        ("taken.json", document(), "already a target 'taken'"),
        ("adapters/pets.yaml", document(), "replaced by what is made from it"),
    ],
)
async def test_a_failed_import_writes_nothing(run, tmp_path, path, content, message):
    (tmp_path / "adapters").mkdir()
    (tmp_path / "reach.yaml").write_text("targets: {taken: {address: a.test}}")
    (tmp_path / path).write_bytes(encode(content))
    before = files_in(tmp_path)
    result = await run(tmp_path / path, "--force")
    assert (result.exit_code, files_in(tmp_path)) == (1, before)
    assert message in result.output


def test_reads_are_proposed_by_name():
    reads = ["GetOrder", "list_users", "SEARCH", "Orders_Find", "users.lookupByEmail", "getURLInfo"]
    writes = ["Refund", "GetOrCreateUser", "getNextNumber", "Settle", "Listen", "AddToList", "post_search", "退款"]
    assert list(filter(looks_like_a_read, reads + writes)) == reads
