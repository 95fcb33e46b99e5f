"""A SOAP reply of 100 rows beside zeep, replies up to the limit, and a WSDL of 1,000 operations."""

import asyncio
import time
from decimal import Decimal

import aiohttp

from benchmarks.harness import comparison, measurement
from benchmarks.load import Request
from tests.soap.documents import element, envelope, fields, wsdl

COLUMNS = fields(
    id="xs:long", name="xs:string", city="xs:string", total="xs:decimal", paid="xs:boolean", at="xs:dateTime"
)
ROW_TYPE = f'<xs:complexType name="Row"><xs:sequence>{COLUMNS}</xs:sequence></xs:complexType>'
ROWS = '<xs:element name="row" type="t:Row" maxOccurs="unbounded"/>'
QUERY = fields(query="xs:string")
ROW = (
    "<row><id>1234567</id><name>A customer</name><city>Hangzhou</city><total>199.90</total><paid>true</paid>"
    "<at>2026-01-31T09:30:00+08:00</at></row>"
)


def described(operations, sent=QUERY):
    elements = "".join(element(sent, name) + element(ROWS, f"{name}Rows") for name in operations)
    return wsdl(ROW_TYPE + elements, 'element="t:{name}"', 'element="t:{name}Rows"', operations)


def backend(stage, rows):
    return stage.backend(envelope(f'<ListRows xmlns="urn:t">{ROW * rows}</ListRows>'), "text/xml")


def target(address):
    return {"wsdl": "s.wsdl", "address": address, "expose": "*", "reads": "*"}


def beside_zeep(stage, description, params, rows_back):
    address = backend(stage, rows_back)
    request = Request("POST", "/_reach/tools/s_List", params, expect=b"Hangzhou")
    (file := stage.folder() / "s.wsdl").write_text(description)
    return [
        stage.gateway({"targets": {"s": target(address)}}, request, {"s.wsdl": description}),
        stage.peer("aiohttp and zeep", "zeep_bridge", request, file, address),
    ]


@comparison("a SOAP reply of 100 rows", goal=1 / 6)
def _(stage):
    return beside_zeep(stage, described(["List"]), {"query": "all"}, 100)


@comparison("a SOAP reply of 1 row", goal=1 / 6)
def _(stage):
    return beside_zeep(stage, described(["List"]), {"query": "all"}, 1)


@comparison("a SOAP request of 100 rows", goal=1 / 6)
def _(stage):
    row = {"id": 1234567, "name": "A customer", "city": "Hangzhou", "total": Decimal("199.90"), "paid": True}
    return beside_zeep(stage, described(["List"], ROWS), {"row": [row | {"at": "2026-01-31T09:30:00+08:00"}] * 100}, 1)


@measurement("SOAP replies up to 100 MB")
async def _(stage):
    sizes = {"small": 1} | {f"mb{size}": size * 10**6 // len(ROW) for size in (5, 50, 100)}
    targets = {name: target(backend(stage, rows)) for name, rows in sizes.items()}
    gateway = stage.gateway({"targets": targets}, files={"s.wsdl": described(["List"])})
    async with aiohttp.ClientSession(f"http://127.0.0.1:{gateway.port}", raise_for_status=True) as session:

        async def call(name):
            began = time.perf_counter()
            async with session.post(f"/_reach/tools/{name}_List", json={"query": "all"}) as reply:
                await reply.read()
            return time.perf_counter() - began

        await call("small")
        for name in list(sizes)[1:]:
            before, peak, waits = gateway.processor_seconds(), 0, []
            large = asyncio.create_task(call(name))
            while not large.done():
                waits.append(await call("small"))
                peak = max(peak, gateway.megabytes())
                await asyncio.sleep(0.05)
            await large
            cost = gateway.processor_seconds() - before
            print(f"  {name[2:]} MB: {cost:.2f} s of processor, {peak:.0f} MB; slowest small call {max(waits):.2f} s")


@measurement("a WSDL of 1,000 operations")
async def _(stage):
    description = described([f"List{number}" for number in range(1000)])
    gateway = stage.gateway({"targets": {"s": target(backend(stage, 1))}}, files={"s.wsdl": description})
    print(f"  ready in {gateway.ready_seconds:.2f} s, {gateway.processor_seconds():.2f} s of processor (goal: 3 s)")
