import os
import subprocess
import threading
from decimal import Decimal
from xmlrpc.server import SimpleXMLRPCServer

from tests.soap.documents import element, fields, schema, wsdl
from tests.support.gateways import ROOT
from tests.support.servers import SERVERS, free_port, jar, node_with, php_with_soap, program, running

SOURCES = ROOT / "tests/servers"
TEXT = "<&> 刘"


def exposing(location, **more):
    return {"targets": {"s": {"wsdl": str(location), "expose": "*", "reads": "*", **more}}}


async def test_php_in_rpc_encoded(gateway, tmp_path):
    (file := tmp_path / "s.wsdl").write_text(wsdl("", 'type="xs:anyType"', encoded=True))
    port, value = free_port(), {"text": TEXT, "rows": [{"n": 1}, {"n": Decimal("2.5")}], "flag": True}
    php = [php_with_soap(), "-S", f"127.0.0.1:{port}", SOURCES / "echo.php"]
    with running(php, port, env={**os.environ, "WSDL": str(file)}):
        proxy = await gateway(exposing(file, address=f"http://127.0.0.1:{port}/"))
        assert (await proxy.tool("s_op", {"a": value})).data == {"ret": value}


async def test_node_soap_in_document_literal(gateway, tmp_path):
    description = wsdl(element(fields(a="xs:string", n="xs:int"), "op"), 'element="t:op"')
    # node-soap looks a request's message up by the name of its element.
    (file := tmp_path / "s.wsdl").write_text(description.replace("opIn", "op"))
    port, environment = free_port(), {**os.environ, "NODE_PATH": str(SERVERS / "node_modules")}
    with running([node_with("soap"), SOURCES / "echo-soap.js", port, file], port, env=environment):
        proxy = await gateway(exposing(file, address=f"http://127.0.0.1:{port}/"))
        assert (await proxy.tool("s_op", {"a": TEXT, "n": 7})).data == {"a": TEXT, "n": 7}


async def test_jax_ws_from_its_own_wsdl_which_is_kept(gateway, tmp_path):
    port, class_path = free_port(), f"{jar('jaxws-rt')}:{tmp_path}"
    subprocess.run([program("javac"), "-cp", class_path, "-d", tmp_path, SOURCES / "Shop.java"], check=True)
    config = exposing(f"http://127.0.0.1:{port}/shop?wsdl")
    with running([program("java"), "-cp", class_path, "Shop", port], port):
        proxy = await gateway(config, state_dir=tmp_path / "state")
        reply = await proxy.tool("s_twice", {"line": {"name": TEXT, "price": Decimal("0.10")}})
    assert reply.data == {"return": {"name": TEXT, "price": Decimal("0.20")}}
    await proxy.stop()
    offline = await gateway(config, state_dir=tmp_path / "state")
    assert [tool["name"] for tool in (await offline.get("/_reach/tools")).json["tools"]] == ["s_twice"]


async def test_xml_rpc(gateway):
    with SimpleXMLRPCServer(("127.0.0.1", 0), logRequests=False, allow_none=True) as server:
        server.register_function(lambda first, second: [first, second], "pair")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        route = {"id": "pair", "target": "s", "request": {"operation": "pair", "body": ["{a}", "{b}"]}}
        target = {"protocol": "xmlrpc", "address": f"http://127.0.0.1:{server.server_address[1]}/"}
        proxy = await gateway({"targets": {"s": target}, "routes": [route]})
        value = {"text": TEXT, "all": [1, True, None, Decimal("2.5")]}
        replies = [await proxy.tool("pair", params) for params in ({"a": 1, "b": value}, {"a": 1}, {"b": 1})]
        server.shutdown()
    assert replies[0].data == [1, value]
    assert [reply.code for reply in replies[1:]] == ["rejected", "invalid_params"]


async def test_an_absent_inner_field_never_moves_xml_rpc_arguments_up(gateway, target):
    backend = await target()
    route = {"id": "move", "target": "s", "request": {"operation": "move", "body": ["{a.source}", "{a.goal}"]}}
    proxy = await gateway({"targets": {"s": {"protocol": "xmlrpc", "address": backend.url}}, "routes": [route]})
    assert "a.source is required" in (await proxy.tool("move", {"a": {"goal": 1}})).error["message"]
    assert not backend.seen


async def test_plain_xml_with_and_without_a_schema(gateway, target):
    backend = await target(lambda seen: seen.send(seen.body, kind="application/xml"))
    plain = {"protocol": "xml", "address": backend.url}
    targets = {"loose": plain | {"lists": "n"}, "typed": plain | {"xsd": "s.xsd"}}
    routes = [{"id": name, "target": name, "request": {"root": "r"}} for name in targets]
    proxy = await gateway({"targets": targets, "routes": routes}, {"s.xsd": schema(element(fields(n="xs:int")))})
    assert (await proxy.tool("loose", {"n": 1, "@a": TEXT})).data == {"n": ["1"], "a": TEXT}
    assert b"<r a=" in backend.seen[0].body
    assert (await proxy.tool("typed", {"n": "1"})).data == {"n": 1}
