"""The examples in docs/protocols.md and docs/adding-a-protocol.md, as they are written."""

import json
import os
import re
import tomllib
from decimal import Decimal

import pytest

from tests.protocols.cases import answer_json_rpc, nats_client, tell_memcached, websocket_server
from tests.protocols.servers import PASSWORD
from tests.support.gateways import ROOT
from tests.support.servers import free_port, php_with_soap, program, running


def example(heading, page="protocols.md"):
    return re.search(rf"## {heading}\n.*?```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


@pytest.fixture
def documented(gateway, monkeypatch):
    async def start(heading, files=None, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return await gateway(example(heading), files)

    return start


async def test_one_route_falls_back_from_soap_to_sql_to_a_stale_answer(documented, postgresql, relay):
    await postgresql("CREATE TABLE erp_orders AS SELECT 'SO1' AS number, 'shipped' AS state, 19.90 AS total")
    port, wsdl, wire = free_port(), ROOT / "adapters/erp.wsdl", await relay(postgresql.port)
    addresses = {"ERP_URL": f"http://127.0.0.1:{port}/", "REPLICA_DSN": postgresql.dsn(wire.port)}
    proxy = await documented("One route over several protocols", {"erp.wsdl": wsdl.read_bytes()}, **addresses)

    async def ask(order_id="SO1"):
        return await proxy.tool("order_status", {"order_id": order_id})

    php = [php_with_soap(), "-S", f"127.0.0.1:{port}", ROOT / "tests/servers/erp.php"]
    with running(php, port, env={**os.environ, "WSDL": str(wsdl)}):
        answers = [await ask()]
    answers.append(await ask())
    assert (await ask("SO2")).code == "unavailable"
    await wire.stop()
    answers.append(await ask())

    assert [answer.meta["source"] for answer in answers] == ["live", "fallback", "stale"]
    assert [answer.data for answer in answers] == [{"status": "shipped", "total": Decimal("19.90")}] * 3


async def test_sql(documented, sqlite):
    await sqlite("CREATE TABLE parcels AS SELECT 1 AS id, 'new' AS state UNION SELECT 2, 'new'")
    proxy = await documented("SQL", SHOP_DSN=sqlite.dsn())

    assert (await proxy.tool("hold_parcel", {"id": 2})).data == {"row_count": 1}
    assert (await proxy.tool("find_parcels", {"states": ["held", "lost"]})).data == [{"id": 2, "state": "held"}]


async def test_grpc(documented, shop):
    proxy = await documented("gRPC", ORDERS_ADDRESS=f"127.0.0.1:{shop.port}")

    assert (await proxy.tool("leave_note", {"text": "hello"})).data["note"] == "hello"
    assert (await proxy.tool("orders_Echo", {"cents": 5})).data["cents"] == 5


async def test_json_rpc(documented, target):
    ledger = await target(answer_json_rpc({"getBalance": lambda account, when: f"{account} at {when}"}))
    proxy = await documented("JSON-RPC", LEDGER_URL=ledger.url)

    assert (await proxy.tool("balance", {"account": "A1"})).data == "A1 at latest"


async def test_nats(documented, nats_port):
    async def respond(message):
        await message.respond(b'{"count": 3}')

    proxy = await documented("NATS", NATS_ADDRESS=f"127.0.0.1:{nats_port}", NATS_PASSWORD=PASSWORD)
    async with nats_client(nats_port) as client:
        await client.subscribe("stock.A1", cb=respond)
        await client.jetstream().add_stream(name="PURCHASES", subjects=["purchases"])

        assert (await proxy.tool("stock_level", {"sku": "A1"})).data == {"count": 3}
        assert (await proxy.tool("order_stock", {"sku": "A1"})).data["stream"] == "PURCHASES"


async def test_websocket(documented):
    async def respond(socket):
        async for asked in socket:
            await socket.send(json.dumps({"ref": json.loads(asked)["ref"], json.loads(asked)["symbol"]: 12}))

    async with websocket_server(respond) as port:
        proxy = await documented("WebSocket", QUOTES_URL=f"ws://127.0.0.1:{port}")
        assert (await proxy.tool("quote", {"symbol": "TEA"})).data == {"TEA": 12}


async def test_memcacheds_binary_protocol(documented, memcached_port):
    await tell_memcached(memcached_port, "set 刘 0 0 7\r\nshipped")
    proxy = await documented("TCP", MEMCACHED_ADDRESS=f"127.0.0.1:{memcached_port}")

    assert (await proxy.tool("cached_value", {"key": "刘"})).data == "shipped"
    assert "Not found" in (await proxy.tool("cached_value", {"key": "other"})).error["message"]


async def test_a_web_page(documented, target):
    page = b"""<p id=status>shipped <a class=invoice href=/1.pdf></a></p><i class=tag>gift</i>
               <table class=lines><tr><th>Item<tr><td>Cup</table>"""
    portal = await target(lambda seen: seen.send(page, kind="text/html"))
    proxy = await documented("Web pages and files", PORTAL_URL=portal.url)

    expected = {"status": "shipped", "invoice": "/1.pdf", "tags": ["gift"], "lines": [{"Item": "Cup"}]}
    assert (await proxy.tool("portal_order", {"order_id": "SO1"})).data == expected


async def test_a_protocol_from_another_package(gateway_process, tmp_path):
    """The package is laid out as an editable install leaves it, which takes no network."""
    package, port = ROOT / "docs/examples/reach-redis", free_port()
    groups = tomllib.loads((package / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = [f"[{group}]\n{name} = {value}" for group, points in groups.items() for name, value in points.items()]
    (record := tmp_path / "site/reach_redis-0.1.0.dist-info").mkdir(parents=True)
    (record / "entry_points.txt").write_text("\n".join(lines))
    (record / "METADATA").write_text("Name: reach-redis\nVersion: 0.1.0")
    env = {"PYTHONPATH": f"{package}{os.pathsep}{record.parent}", "REDIS_ADDRESS": f"127.0.0.1:{port}"}
    proxy = await gateway_process(example("An example", "adding-a-protocol.md"), env=env)

    async def reserve(count):
        return await proxy.tool("reserve_stock", {"sku": "A1", "count": count})

    assert (await reserve(2)).code == "unavailable"
    with running([program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""], port, cwd=tmp_path):
        assert [(await reserve(count)).data for count in (2, 3)] == [-2, -5]
        assert (await reserve("many")).code == "rejected"
