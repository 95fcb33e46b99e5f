"""The limits of SQL, on each database."""

import asyncio

import pytest

from tests.limits.documents import nested
from tests.operation.scrape import reaches
from tests.support.gateways import eventually

NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 399)"
BYTES_OF_A_VALUE = 16


@pytest.fixture(params=["postgresql", "mysql", "sqlite"])
def database(request):
    return request.getfixturevalue(request.param)


def config(database, sql, port=None, **top):
    route = {"id": "it", "target": "db", "effect": "read", "request": {"sql": sql}}
    return {"targets": {"db": {"dsn": database.dsn(port)}}, "routes": [route], **top}


async def test_a_statement_may_give_100_000_rows(gateway, database):
    proxy = await gateway(config(database, f"{NUMBERS} SELECT a.i FROM n a, n b LIMIT :rows"))
    assert len((await proxy.tool("it", {"rows": 100_000})).data) == 100_000
    assert (await proxy.tool("it", {"rows": 100_001})).code == "too_large"


async def test_a_list_may_have_1_to_32_000_items(gateway, database):
    proxy = await gateway(config(database, f"{NUMBERS} SELECT count(*) AS found FROM n WHERE i IN (:wanted)"))
    replies = [await proxy.tool("it", {"wanted": list(range(count))}) for count in (1, 32_000, 0, 32_001)]
    assert [reply.data for reply in replies[:2]] == [[{"found": 1}], [{"found": 400}]]
    assert [reply.code for reply in replies[2:]] == ["invalid_params"] * 2


@pytest.mark.parametrize("letter", ["x", "字"])
async def test_rows_are_bounded_in_bytes(gateway, database, letter):
    proxy = await gateway(config(database, "SELECT :text AS it", limits={"reply_bytes": 6000 + BYTES_OF_A_VALUE}))
    most = letter * (6000 // len(letter.encode()))
    codes = [(await proxy.tool("it", {"text": text})).code for text in (most, most + "x", most * 10)]
    assert codes == [None, "too_large", "too_large"]


async def test_a_json_column_may_have_200_levels(gateway, postgresql):
    proxy = await gateway(config(postgresql, "SELECT :text::text::json AS it"))
    codes = [(await proxy.tool("it", {"text": nested(depth).decode()})).code for depth in (200, 201, 5000)]
    assert codes == [None, "too_large", "too_large"]


async def test_a_target_has_10_connections(gateway, postgresql, relay):
    wire = await relay(postgresql.port)
    proxy = await gateway(config(postgresql, "SELECT 1", wire.port))
    released = asyncio.Event()

    async def hold_back():
        await released.wait()

    wire.cut_when = hold_back
    calls = asyncio.gather(*(proxy.tool("it") for _ in range(11)))
    await eventually(lambda: reaches(proxy, "reach_queued_calls", 1))
    released.set()
    assert ({reply.status for reply in await calls}, wire.connections) == ({200}, 10)
