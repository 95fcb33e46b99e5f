"""Statements against PostgreSQL, MariaDB and SQLite."""

import asyncio
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reach_proxy.config.problems import ConfigError, Mistake
from reach_proxy.faces.probe import probe
from reach_proxy.protocols.sql.statement import Statement
from reach_proxy.values import as_text
from tests.protocols.databases import Database
from tests.protocols.servers import PASSWORD, Certificates, mariadb
from tests.support.gateways import eventually

NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999)"
BILLION_ROWS = f"{NUMBERS} SELECT a.i FROM n a, n b, n c"
SLOW = f"{NUMBERS} SELECT max(a.i + b.i + c.i + d.i) AS slow_marker FROM n a, n b, n c, n d"
RUNNING = {
    "postgresql": "SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND query LIKE '%slow' || '_marker%'",
    "mysql": "SELECT 1 FROM information_schema.processlist WHERE info LIKE concat('%slow', '_marker%')",
}


@pytest.fixture(params=["postgresql", "mysql", "sqlite"])
def any_database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["postgresql", "mysql"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def db(any_database):
    await any_database("DROP TABLE IF EXISTS orders")
    await any_database("CREATE TABLE orders (id integer PRIMARY KEY, name varchar(200), total decimal(12, 2))")
    await any_database("INSERT INTO orders VALUES (1, 'Ada', 19.90), (2, '刘', NULL)")
    return any_database


@pytest.fixture
def statements(gateway):
    """Each keyword is a route: a read's statement, or the route's keys with the statement under `sql`."""

    async def start(database, target=None, limits=None, **routes):
        full = {name: {"sql": each} if isinstance(each, str) else dict(each) for name, each in routes.items()}
        listed = [
            {"id": name, "target": "db", "effect": "read", "request": {"sql": keys.pop("sql")}, **keys}
            for name, keys in full.items()
        ]
        db = {"dsn": database.dsn(), **(target or {})}
        return await gateway({"targets": {"db": db}, "routes": listed, "limits": limits or {}})

    return start


def write(sql, **keys):
    return {"sql": sql, "effect": "write", **keys}


async def test_a_read_gives_a_list_of_rows(db, statements):
    proxy = await statements(db, find="SELECT id, name, total, id FROM orders WHERE id = :id; -- by key")

    assert (await proxy.tool("find", {"id": 1})).data == [{"id": 1, "name": "Ada", "total": Decimal("19.9"), "id_2": 1}]
    assert (await proxy.tool("find", {"id": "2"})).data == [{"id": 2, "name": "刘", "total": None, "id_2": 2}]
    assert (await proxy.tool("find", {"id": 3})).data == []
    assert (await proxy.tool("find", {})).error["fields"][0]["field"] == "id"


async def test_a_value_is_only_ever_a_value(db, statements):
    proxy = await statements(
        db,
        add=write("INSERT INTO orders (id, name) VALUES (:id, :name)"),
        find="SELECT id, ':name %s' AS label FROM orders WHERE name = :name /* :other */",
    )
    names = ["' OR '1'='1", "\\'; DROP TABLE orders; --", "%s :id ? $1 {id}", "🙂 a\nb"]
    for number, name in enumerate(names, 10):
        assert (await proxy.tool("add", {"id": number, "name": name})).data["row_count"] == 1
        assert (await proxy.tool("find", {"name": name})).data == [{"id": number, "label": ":name %s"}]

    assert await db("SELECT name FROM orders WHERE id >= 10 ORDER BY id") == [(name,) for name in names]
    assert [(await proxy.tool("find", {"name": name})).data for name in (0, False)] == [[], []]


async def test_a_list_fills_an_in_and_an_optional_param_is_null(db, statements):
    params = {"properties": {"name": {"type": "string"}, "most": {"type": "integer", "default": 9}}}
    proxy = await statements(
        db,
        among="SELECT id FROM orders WHERE id IN (:ids) ORDER BY id",
        search={"sql": "SELECT id FROM orders WHERE name = :name OR :name IS NULL LIMIT :most", "params": params},
    )

    assert (await proxy.tool("among", {"ids": [2, 1, 7]})).data == [{"id": 1}, {"id": 2}]
    assert (await proxy.tool("among", {"ids": 2})).data == [{"id": 2}]
    assert (await proxy.tool("among", {"ids": []})).code == "invalid_params"
    assert [len((await proxy.tool("search", each)).data) for each in ({}, {"name": "Ada"}, {"most": 1})] == [2, 1, 1]


async def test_an_optional_filter_may_be_tested_for_null_first(db, statements):
    params = {"properties": {"id": {"type": "integer"}, "name": {"type": "string"}, "ids": {"type": "array"}}}
    filters = "(:id IS NULL OR id = :id) AND (:name is null OR name = :name) AND (:ids IS NULL OR id IN (:ids))"
    proxy = await statements(db, search={"sql": f"SELECT id FROM orders WHERE {filters} ORDER BY id", "params": params})

    for asked, ids in [({}, [1, 2]), ({"id": 2}, [2]), ({"name": "Ada"}, [1]), ({"ids": [2, 3]}, [2])]:
        assert (await proxy.tool("search", asked)).data == [{"id": each} for each in ids]


async def test_a_count_of_rows_may_come_as_text(db, statements):
    proxy = await statements(db, page="SELECT id FROM orders ORDER BY id LIMIT :size OFFSET :skip")

    assert (await proxy.tool("page", {"size": "1", "skip": "1"})).data == [{"id": 2}]
    assert (await proxy.tool("page", {"size": "1 -- all", "skip": 0})).code in ("invalid_params", "rejected")


@pytest.mark.parametrize(
    ("condition", "found"),
    [("name <> :name", 2), (":name = name", 0), ("name IN ('x', :name)", 0), (":name IS NULL OR name = :name", 0)],
)
async def test_no_name_equals_an_untyped_zero(db, statements, condition, found):
    params = {"properties": {"name": {"description": "Whose orders."}}}
    proxy = await statements(db, find={"sql": f"SELECT id FROM orders WHERE {condition}", "params": params})

    assert len((await proxy.tool("find", {"name": 0})).data) == found


async def test_a_value_gives_its_own_type_where_postgresql_finds_none(postgresql, statements):
    proxy = await statements(postgresql, wrap="SELECT concat('$1', :text) AS t, jsonb_build_array(:any) AS j")

    for value in ("7", 7, Decimal("1.10"), True, {"a": [1]}):
        assert (await proxy.tool("wrap", {"text": "a", "any": value})).data == [{"t": "$1a", "j": [value]}]


async def test_a_json_path_may_have_the_name_of_a_param(postgresql, statements):
    params = {"properties": {"status": {"type": "string"}}}
    proxy = await statements(postgresql, put={"sql": "SELECT jsonb_set('{}', '{status}', :status) j", "params": params})

    assert (await proxy.tool("put", {"status": "held"})).data == [{"j": {"status": "held"}}]


@pytest.mark.parametrize(
    "options", ["connect_timeout=5&keepalives_idle=30&schema=shop", "ssl=require&channel_binding=prefer&schema=shop"]
)
async def test_a_postgresql_dsn_is_taken_as_other_clients_take_it(postgresql, statements, options):
    dsn = postgresql.dsn().replace("postgresql:", "postgres+asyncpg:").replace("%40", "@")
    proxy = await statements(postgresql, {"dsn": f"{dsn}?{options}"}, path="SHOW search_path")

    assert (await proxy.tool("path")).data == [{"search_path": "shop"}]


async def test_mysql_text_is_compared_by_each_columns_own_collation(mysql, statements):
    columns = "l text CHARSET latin1, g text CHARSET gbk, b text COLLATE utf8mb4_bin, u text COLLATE utf8mb4_unicode_ci"
    await mysql(f"CREATE OR REPLACE TABLE texts ({columns})")
    proxy = await statements(
        mysql,
        add=write("INSERT INTO texts VALUES (:l, :g, :b, :u)"),
        find="SELECT * FROM texts WHERE l = :l AND g = :g AND b = :b AND u = :u AND :b <> '' LIMIT :skip, :size",
    )
    row, page = {"l": "é", "g": "刘", "b": "Ab", "u": "Ab"}, {"skip": "0", "size": "5"}
    await proxy.tool("add", row)

    assert (await proxy.tool("find", row | page | {"u": "aB"})).data == [row]
    assert (await proxy.tool("find", row | page | {"b": "aB"})).data == []
    assert (await proxy.tool("add", row | {"l": "刘"})).code == "rejected"


async def test_a_write_reports_its_rows_and_a_refused_one_changes_nothing(db, statements):
    proxy = await statements(
        db,
        price=write("UPDATE orders SET total = :total WHERE id <= :id"),
        add=write("INSERT INTO orders (id) VALUES (:first), (:second) RETURNING id"),
    )

    assert (await proxy.tool("price", {"total": Decimal("19.90"), "id": 2})).data == {"row_count": 2}
    assert (await proxy.tool("price", {"total": 1, "id": 0})).data == {"row_count": 0}
    assert (await proxy.tool("add", {"first": 3, "second": 1})).code == "rejected"
    added = await proxy.tool("add", {"first": 4, "second": 5})
    assert (added.data, added.meta["row_count"]) == ([{"id": 4}, {"id": 5}], 2)
    assert await db("SELECT id FROM orders ORDER BY id") == [(1,), (2,), (4,), (5,)]


@pytest.mark.parametrize("sql", ["DELETE FROM orders", "DROP TABLE orders"])
async def test_a_read_cannot_write(db, statements, sql):
    proxy = await statements(db, disguised=sql, honest=write("DELETE FROM orders WHERE id = 1"))

    assert (await proxy.tool("disguised")).code == "rejected"
    assert (await proxy.tool("honest")).data == {"row_count": 1}
    assert await db("SELECT id FROM orders") == [(2,)]


async def test_concurrent_calls_share_few_connections_and_get_their_own_rows(server, statements, relay):
    wire = await relay(server.port)
    proxy = await statements(server, {"dsn": server.dsn(wire.port), "max_concurrency": 3}, echo="SELECT :text AS text")
    replies = await asyncio.gather(*(proxy.tool("echo", {"text": f"t{number}"}) for number in range(40)))

    assert [reply.data for reply in replies] == [[{"text": f"t{number}"}] for number in range(40)]
    assert wire.connections <= 3


async def test_fetching_stops_at_the_limits(db, statements):
    proxy = await statements(
        db,
        {"max_rows": 100},
        {"reply_bytes": 5000},
        endless=BILLION_ROWS,
        exact=f"{BILLION_ROWS} LIMIT 100",
        wide=f"{NUMBERS} SELECT '{'x' * 1000}' AS filler FROM n LIMIT 10",
        first={"sql": BILLION_ROWS, "response": {"max_items": 3}},
    )

    assert [(await proxy.tool(name)).code for name in ("endless", "wide")] == ["too_large"] * 2
    first = await proxy.tool("first")
    assert (len(first.data), first.meta["truncated"]) == (3, {"data": 100})
    assert len((await proxy.tool("exact")).data) == 100


async def test_the_statement_stops_with_the_budget(server, statements):
    proxy = await statements(server, slow={"sql": SLOW, "budget_ms": 700}, quick="SELECT 1 AS one")
    call = asyncio.create_task(proxy.tool("slow"))

    async def has_stopped():
        return not await server(RUNNING[server.dialect])

    assert (await call).code == "timeout"
    await eventually(has_stopped)
    assert (await proxy.tool("quick")).data == [{"one": 1}]


async def test_the_statement_stops_when_its_caller_leaves(server, statements):
    proxy = await statements(server, slow={"sql": SLOW, "timeout_ms": 100_000})
    call = asyncio.create_task(proxy.tool("slow"))
    await eventually(lambda: server(RUNNING[server.dialect]))

    async def has_stopped():
        return not await server(RUNNING[server.dialect])

    call.cancel()
    await eventually(has_stopped)


async def test_a_late_write_stops_and_is_undone(server, statements):
    await server("CREATE TABLE late (i integer)")
    proxy = await statements(server, slow=write(f"INSERT INTO late {SLOW}", budget_ms=1500))

    async def has_stopped():
        return not await server(RUNNING[server.dialect])

    assert (await proxy.tool("slow")).code == "outcome_unknown"
    await eventually(has_stopped)
    assert await server("SELECT * FROM late") == []


async def test_the_server_is_told_the_budget(server, statements):
    asked = {
        "postgresql": "SELECT setting::int AS ms FROM pg_settings WHERE name = 'statement_timeout'",
        "mysql": "SELECT @@max_statement_time * 1000 AS ms",
    }
    proxy = await statements(server, limit={"sql": asked[server.dialect], "budget_ms": 20_000})

    assert 5000 < (await proxy.tool("limit")).data[0]["ms"] <= 20_001


async def test_a_late_sqlite_write_is_undone_and_lets_go_of_the_file(sqlite, statements):
    await sqlite("CREATE TABLE t (i)")
    proxy = await statements(sqlite, slow=write(f"INSERT INTO t {SLOW}", budget_ms=300))

    assert (await proxy.tool("slow")).code == "outcome_unknown"
    await sqlite("INSERT INTO t VALUES (7)")
    assert await sqlite("SELECT i FROM t") == [(7,)]


async def test_postgresql_types_go_in_and_come_out_whole(postgresql, statements):
    values = {
        "numeric": Decimal("12345678901234567890.123456789012"),
        "int8": 9007199254740993,
        "real": Decimal("0.1"),
        "float8": "NaN",
        "bool": True,
        "uuid": "0b5e1c2a-7f3d-4e8b-9a61-5c2d8e4f7a10",
        "date": "2026-01-31",
        "time": "09:30:00",
        "timestamp": "2026-01-31T09:30:00",
        "timestamptz": "2026-01-31T01:30:00.250000Z",
        "interval": "P1M2DT3H",
        "bytea": "AP8=",
        "jsonb": {"total": Decimal("1.10"), "tags": ["a"]},
        "int[]": [[1, 2], [3, None]],
        "inet": "192.0.2.1",
    }
    params = {kind.strip("[]"): value for kind, value in values.items()}
    columns = ", ".join(f':{name}::{kind} AS "{name}"' for name, kind in zip(params, values, strict=True))
    proxy = await statements(postgresql, {"timezone": "Asia/Shanghai"}, echo=f"SELECT {columns}")

    assert (await proxy.tool("echo", params)).data == [params]
    local = {"timestamptz": "2026-01-31 09:30:00.25", "timestamp": "2026-01-31T01:30:00Z"}
    assert (await proxy.tool("echo", params | local)).data == [params]
    for name, wrong in {"int8": Decimal("3.7"), "date": "soon", "uuid": 5, "bool": "maybe", "bytea": "?"}.items():
        assert (await proxy.tool("echo", params | {name: wrong})).error["fields"][0]["field"] == name
    assert (await proxy.tool("echo", params | {"inet": "nowhere"})).code == "invalid_params"


async def test_mariadb_types_come_out_whole(mysql, statements):
    await mysql("CREATE OR REPLACE TABLE kinds (id serial, d decimal(40, 12), t datetime(3), u uuid, b blob, f bit(1))")
    row = {
        "d": Decimal("12345678901234567890.123456789012"),
        "t": "2026-01-31T09:30:00.250",
        "u": "0b5e1c2a-7f3d-4e8b-9a61-5c2d8e4f7a10",
        "b": "AP8=",
        "f": 1,
    }
    insert = "INSERT INTO kinds (d, t, u, b, f) VALUES (:d, :t, :u, from_base64(:b), :f)"
    proxy = await statements(mysql, add=write(insert), find="SELECT * FROM kinds WHERE d = :d")

    assert (await proxy.tool("add", row)).data == {"row_count": 1, "last_insert_id": 1}
    assert (await proxy.tool("find", {"d": row["d"]})).data == [{"id": 1, **row}]
    assert (await proxy.tool("find", {"d": Decimal("12345678901234567890.123456789013")})).data == []


async def test_a_kept_statement_survives_a_change_of_its_table(db, statements):
    proxy = await statements(db, {"retries": 0}, find="SELECT * FROM orders WHERE id = 2")
    await proxy.tool("find")
    await db("ALTER TABLE orders ADD COLUMN note text")

    assert "note" in (await proxy.tool("find")).data[0]


async def test_the_account_may_come_from_auth_and_a_wrong_one_sends_nothing(server, statements):
    async def answer(password):
        target = {"dsn": server.dsn(account=""), "auth": {"basic": {"username": "reach", "password": password}}}
        return await (await statements(server, target, one=write("SELECT 1 AS one"))).tool("one")

    assert (await answer(PASSWORD)).data == [{"one": 1}]
    assert (await answer("not-the-password")).code == "unavailable"


async def test_a_masked_value_shows_in_no_trace_and_no_error(server, statements):
    proxy = await statements(server, broken={"sql": "SELECT 1 WHERE WHERE :phone", "mask": ["phone"]})
    trace = as_text(await probe(proxy.pipeline, {"tool": "broken", "params": {"phone": "13800138000"}}, "reads"))

    assert "rejected" in trace
    assert "13800138000" not in trace
    assert b"13800138000".hex() not in trace


async def test_mysql_does_not_go_on_without_the_tls_that_was_asked_for(statements, certificates):
    with mariadb() as port:
        proxy = await statements(Database("mysql", port), {"tls": {"ca": certificates.ca}}, one="SELECT 1")
        assert "does not offer TLS" in (await proxy.tool("one")).error["message"]


async def test_postgresqls_composites_and_ranges_are_readable(postgresql, statements):
    await postgresql("CREATE TYPE person AS (name text, height real)")
    columns = "10000::numeric AS round, ROW(1, 'a') AS pair, int4range(1, 5) AS span, B'10110' AS bits, "
    columns += "ROW('Ada', 2)::person AS composite"
    proxy = await statements(postgresql, odd=f"SELECT {columns}")
    reply = await proxy.tool("odd")
    row, span = reply.data[0], {"lower": 1, "upper": 5, "lower_inclusive": True, "upper_inclusive": False}

    assert b'"round":10000,' in reply.body
    assert (row["pair"], row["span"], row["bits"], row["composite"]["name"]) == ([1, "a"], span, "10110", "Ada")


async def test_certificates_are_verified(server, statements, certificates, tmp_path):
    async def code(host, ca):
        proxy = await statements(server, {"dsn": server.dsn(host=host), "tls": {"ca": ca}}, one="SELECT 1")
        return (await proxy.tool("one")).code

    assert await code("localhost", certificates.ca) is None
    assert await code("127.0.0.1", certificates.ca) == "unavailable"
    assert await code("localhost", Certificates(tmp_path).ca) == "unavailable"


@pytest.mark.parametrize(
    "dsn", ["sqlite:///my shop.db", "sqlite:my%20shop.db", "sqlite://{}", "sqlite+aiosqlite:///{}"]
)
async def test_a_sqlite_file_is_found_beside_the_configuration_or_by_its_full_path(gateway, tmp_path, dsn):
    with closing(sqlite3.connect(path := tmp_path / "elsewhere.db")) as database:
        database.execute("CREATE TABLE t (i)")
    route = {"id": "all", "target": "db", "request": {"sql": "SELECT * FROM t"}}
    config = {"targets": {"db": {"dsn": dsn.format(path)}}, "routes": [route]}

    assert (await (await gateway(config, {"my shop.db": path.read_bytes()})).tool("all")).data == []


async def test_a_missing_sqlite_file_is_not_created(sqlite, statements, tmp_path):
    proxy = await statements(sqlite, {"dsn": f"sqlite:///{tmp_path}/typo.db"}, make=write("CREATE TABLE t (i)"))

    assert (await proxy.tool("make")).code == "unavailable"
    assert not (tmp_path / "typo.db").exists()


@pytest.mark.parametrize(
    "dsn",
    [
        "oracle://a:hunter22@db/x",
        "postgres://a:hunter22/x@db/x",
        "mysql://a:hunter22@db?x=1",
        "postgres://a:hunter22@db?channel_binding=require",
    ],
)
async def test_a_bad_dsn_is_refused_without_its_password(gateway, dsn):
    with pytest.raises(ConfigError) as raised:
        await gateway({"targets": {"db": {"dsn": dsn}}})
    assert "hunter22" not in str(raised.value)


@pytest.mark.parametrize(
    ("dialect", "sql", "names"),
    [
        ("postgresql", "SELECT :a::int, b::text, x[1:n], $$ :c ; $$, $t$ :d $t$, E'\\' :e', '\\', :f ? 'k'", "af"),
        ("mysql", "SELECT 'a\\' :b', `:c`, @x := :d # :e\n, 1--:f", "df"),
        ("sqlite", "SELECT [:a], \":b\", 'it''s :c', :d -- :e", "d"),
    ],
)
def test_params_are_found_only_outside_strings_and_comments(dialect, sql, names):
    assert Statement(sql, dialect).names == list(names)


@given(st.text(), st.sampled_from(["postgresql", "sqlite"]))
def test_no_string_is_taken_for_a_param_or_changed(text, dialect):
    literal = "'" + text.replace("'", "''") + "'"
    bound, _ = Statement(f"SELECT {literal}, :x", dialect).bind({"x": 1}, lambda *_: "MARK")
    assert bound == f"SELECT {literal}, MARK"


@pytest.mark.parametrize("sql", ["SELECT 1; SELECT 2", "id = {id}", "id = '{id}'", "LIKE '%:id%'", "id = ?", "'", " ;"])
def test_a_statement_that_cannot_mean_what_it_says_is_a_mistake(sql):
    with pytest.raises(Mistake):
        Statement(sql, "mysql", declared={"id": {}})
