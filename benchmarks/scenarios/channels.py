"""A small read over each protocol, beside a bare aiohttp handler that makes it with the protocol's own library."""

import socket

from benchmarks.harness import comparison
from benchmarks.load import Request
from tests.protocols import servers
from tests.protocols.databases import Database

ORDER = {"order_id": "SO1", "cents": 1990, "lines": [{"sku": "shipped", "count": 2}]}


def beside_direct(stage, name, address, target, route, params):
    request = Request("POST", "/_reach/tools/it", params, expect=b"shipped")
    config = {"targets": {"it": target}, "routes": [{"id": "it", "target": "it", "effect": "read", **route}]}
    return [stage.gateway(config, request), stage.peer("its own library", "direct", request, name, address)]


def plain(stage, protocol, address, request):
    return beside_direct(
        stage, protocol, address, {"protocol": protocol, "address": address}, {"request": request}, ORDER
    )


def row_by_key(stage, database):
    database.execute("CREATE TABLE orders (id integer PRIMARY KEY, status text, cents integer)")
    database.execute("INSERT INTO orders VALUES (1, 'shipped', 1990)")
    route, dsn = {"request": {"sql": "SELECT * FROM orders WHERE id = :id"}}, database.dsn()
    return beside_direct(stage, database.dialect, dsn, {"dsn": dsn}, route, {"id": 1})


@comparison("channel: PostgreSQL")
def _(stage):
    return row_by_key(stage, Database("postgresql", stage.enter_context(servers.postgres())))


@comparison("channel: MariaDB")
def _(stage):
    return row_by_key(stage, Database("mysql", stage.enter_context(servers.mariadb())))


@comparison("channel: SQLite")
def _(stage):
    return row_by_key(stage, Database("sqlite", path=str(stage.folder() / "shop.db")))


@comparison("channel: gRPC")
def _(stage):
    return plain(stage, "grpc", f"127.0.0.1:{stage.enter_context(servers.Shop()).port}", {"operation": "Echo"})


@comparison("channel: JSON-RPC")
def _(stage):
    return plain(stage, "jsonrpc", stage.backend(b'{"jsonrpc":"2.0","id":1,"result":"shipped"}'), {"method": "get"})


@comparison("channel: NATS")
def _(stage):
    address = f"nats://127.0.0.1:{stage.enter_context(servers.nats_server())}"
    stage.peer("responder", "echo", None, address)
    return plain(stage, "nats", address, {"subject": "orders"})


@comparison("channel: WebSocket")
def _(stage):
    return plain(stage, "websocket", f"ws://127.0.0.1:{stage.peer('server', 'echo').port}", {})


@comparison("channel: TCP")
def _(stage):
    port = stage.enter_context(servers.memcached())
    with socket.create_connection(("127.0.0.1", port)) as cache:
        cache.sendall(b"set SO1 0 0 7\r\nshipped\r\n")
        cache.recv(100)
    framing = {"length_bytes": 4, "length_at": 8, "counts_from": 24}
    target = {"protocol": "tcp", "address": f"127.0.0.1:{port}", "framing": framing, "keep_alive": True}
    head = [{"type": "u16", "value": 0x8000}, {"type": "u16", "size_of": "key"}, *[{"type": "u64", "value": 0}] * 2]
    request = {"fields": [*head, {"name": "key"}], "reply": [{"size": 24}, {"name": "value"}]}
    return beside_direct(stage, "tcp", target["address"], target, {"request": request}, {"key": "SO1"})


@comparison("channel: HTML table of 20 rows")
def _(stage):
    rows = "".join(f"<tr><td>A{number}<td>Kettle<td>19.90" for number in range(20))
    url = stage.backend(f"<h1>shipped</h1><table><tr><th>SKU<th>Item<th>Price{rows}</table>".encode(), "text/html")
    route = {"request": {"method": "GET"}, "response": {"select": {"status": "h1", "lines": "table"}}}
    return beside_direct(stage, "html", url, {"address": url}, route, {})
