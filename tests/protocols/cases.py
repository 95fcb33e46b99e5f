"""For each protocol, a server on which a call leaves a note that can be counted."""

import asyncio
import json
import ssl
import xmlrpc.client
from collections.abc import Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import jsonrpc
import nats
from websockets.asyncio.server import serve

from tests.protocols.servers import PASSWORD
from tests.support.gateways import ROOT

NOTE = "SO4711"
CASES = {}


@dataclass
class Case:
    port: int
    target: Callable
    """The target's settings, given the port to call. They hold `PASSWORD` if the protocol takes credentials."""
    request: dict
    """Leaves the param `note`, and gives it back."""
    times_done: Callable
    read_request: dict | None = None
    files: dict = field(default_factory=dict)


def case(*names):
    def register(make):
        for name in names:
            CASES[name] = asynccontextmanager(make)

    return register


def _counter(notes):
    async def times_done():
        return sum(NOTE in str(note) for note in notes)

    return times_done


def _secured(protocol, scheme, **more):
    auth = {"basic": {"username": "reach", "password": PASSWORD}}
    return lambda port: {"protocol": protocol, "address": f"{scheme}://127.0.0.1:{port}", "auth": auth, **more}


def answer_json_rpc(methods):
    """The json-rpc package as the script of a target."""
    return lambda seen: seen.send(jsonrpc.JSONRPCResponseManager.handle(seen.body, methods).json.encode())


def _xml(body):
    return lambda seen: seen.send(body.encode(), kind="text/xml")


_SOAP_REPLY = f"""<Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/"><Body>
<GetOrderResponse xmlns="urn:example:erp"><Status>shipped</Status><Total>1</Total><Event>{NOTE}</Event>
</GetOrderResponse></Body></Envelope>"""
_OVER_HTTP = {
    "http": (lambda seen: seen.send(seen.body), {}, {"method": "PUT", "path": "/notes"}),
    "soap": (
        _xml(_SOAP_REPLY),
        {"wsdl": str(ROOT / "adapters/erp.wsdl")},
        {"operation": "GetOrder", "body": {"OrderId": "{note}"}},
    ),
    "xml": (lambda seen: seen.send(seen.body, kind="text/xml"), {}, {"root": "Leave"}),
    "xmlrpc": (_xml(xmlrpc.client.dumps((NOTE,), methodresponse=True)), {}, {"operation": "leave"}),
    "jsonrpc": (answer_json_rpc({"leave": lambda note: note}), {}, {"method": "leave"}),
}


@case(*_OVER_HTTP)
async def _(name, fixture):
    script, settings, request = _OVER_HTTP[name]
    server = await fixture("target")(script)
    yield Case(server.port, _secured(name, "http", **settings), request, _counter(server.seen))


@case("postgresql", "mysql")
async def _(name, fixture):
    database = fixture(name)
    await database("CREATE TABLE IF NOT EXISTS notes (note text)")
    await database("DELETE FROM notes")

    async def times_done():
        return len(await database("SELECT * FROM notes"))

    request = {"sql": "INSERT INTO notes VALUES (:note) RETURNING note"}
    yield Case(database.port, lambda port: {"dsn": database.dsn(port)}, request, times_done, {"sql": "SELECT :note"})


@case("grpc")
async def _(name, fixture):
    shop = fixture("shop")
    target, files = _secured("grpc", "grpc", descriptor_set="shop.pb"), {"shop.pb": shop.descriptor_set}
    yield Case(shop.port, target, {"operation": "Act"}, _counter(shop.notes), files=files)


@asynccontextmanager
async def nats_client(port):
    client = await nats.connect(f"127.0.0.1:{port}", user="reach", password=PASSWORD)
    try:
        yield client
    finally:
        await client.close()


@case("nats")
async def _(name, fixture):
    notes, port = [], fixture("nats_port")

    async def respond(message):
        notes.append(message.data)
        await message.respond(message.data)

    async with nats_client(port) as client:
        await client.subscribe("notes", cb=respond)
        await client.flush()
        yield Case(port, _secured("nats", "nats"), {"subject": "notes"}, _counter(notes))


@asynccontextmanager
async def websocket_server(handler, certificates=None, **options):
    if certificates:
        options["ssl"] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificates.issued.configure_cert(options["ssl"])
    async with serve(handler, "127.0.0.1", 0, close_timeout=0.1, **options) as server:
        yield server.sockets[0].getsockname()[1]


@case("websocket")
async def _(name, fixture):
    notes = []

    async def respond(socket):
        async for message in socket:
            notes.append(json.loads(message))
            await socket.send(message)

    async with websocket_server(respond) as port:
        yield Case(port, _secured("websocket", "ws"), {}, _counter(notes))


async def tell_memcached(port, command):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(command.encode() + b"\r\nquit\r\n")
    try:
        return (await reader.read()).decode().split("\r\n")
    finally:
        writer.close()


@case("tcp")
async def _(name, fixture):
    """memcached's `ma` adds one to a counter, and `k` asks for its key back."""
    port = fixture("memcached_port")
    await tell_memcached(port, f"set {NOTE} 0 0 1\r\n0")

    async def times_done():
        return int((await tell_memcached(port, f"get {NOTE}"))[1])

    def target(port):
        return {"protocol": "tcp", "address": f"127.0.0.1:{port}", "framing": {"delimiter": "\r\n"}, "keep_alive": True}

    yield Case(
        port, target, {"separator": " ", "fields": [{"value": "ma"}, {"name": "note"}, {"value": "k"}]}, times_done
    )
