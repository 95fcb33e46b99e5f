"""The same rules for both stores, and then what only Redis has."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

from reach_proxy.state import StoreError
from reach_proxy.state.redis import RedisStore
from reach_proxy.state.sqlite import SqliteStore
from tests.support.gateways import eventually


@asynccontextmanager
async def closing(store):
    try:
        yield store
    finally:
        await store.close()


@pytest.fixture(params=["sqlite", "redis"])
def new_store(request, tmp_path):
    if request.param == "sqlite":
        return lambda: closing(SqliteStore(tmp_path))
    url = request.getfixturevalue("redis_server").url
    return lambda: closing(RedisStore(url))


@pytest.fixture
async def store(new_store):
    async with new_store() as opened:
        yield opened


async def test_a_value_changes_only_from_the_one_expected(store):
    steps = [(b"", b"x", False), (None, b"", True), (None, b"x", False), (b"", b"\0\xff=", True), (b"\0", None, False)]

    assert [await store.compare_and_set("键", old, new) for old, new, _ in steps] == [each[2] for each in steps]
    assert await store.get("键") == b"\0\xff="
    assert await store.compare_and_set("键", b"\0\xff=", None)
    assert await store.get("键") is None


async def test_commands_take_effect_in_the_order_in_which_they_start(store):
    values = [None, *(b"%d" % number for number in range(600))]

    assert all(await asyncio.gather(*(store.compare_and_set("k", values[n], values[n + 1]) for n in range(600))))


async def test_one_of_many_rivals_wins_and_it_lasts(new_store):
    async with new_store() as one, new_store() as other:
        await one.get("k")
        wins = await asyncio.gather(*((one, other)[n % 2].compare_and_set("k", None, b"%d" % n) for n in range(200)))
    async with new_store() as later:
        assert (sum(wins), await later.get("k")) == (1, b"%d" % wins.index(True))


async def test_a_value_expires_unless_it_is_replaced_by_a_lasting_one(store):
    await asyncio.gather(store.compare_and_set("kept", None, b"1", 0.3), store.compare_and_set("kept", b"1", b"2"))
    await store.compare_and_set("brief", None, b"1", 0.3)
    await store.compare_and_set("past", None, b"1", -1)

    async def only_one_is_left():
        return await store.scan("") == [("kept", b"2")]

    await eventually(only_one_is_left)
    assert await store.compare_and_set("brief", None, b"2")


async def test_a_scan_takes_its_prefix_literally_and_finds_everything(store):
    keys = [f"a*[1]:{number:04}" for number in range(3000)]
    await asyncio.gather(*(store.compare_and_set(key, None, key.encode()) for key in [*keys, "ab1:0", "b"]))
    await store.increment("a*[1]:counter", 60)

    assert await store.scan("a*[1]:") == [(key, key.encode()) for key in keys]


async def test_a_count_starts_again_after_its_window(store):
    counts = [await store.increment("long", 60) for _ in range(3)]
    await store.increment("short", 0.05)

    async def starts_again():
        return (await store.increment("short", 0.05))[0] == 1

    assert [count for count, _ in counts] == [1, 2, 3]
    assert 0 < counts[-1][1] <= 60.001
    await eventually(starts_again)


async def is_back(store):
    with suppress(StoreError):
        return await store.get("nothing") is None


async def test_counts_go_on_through_an_outage_and_the_store_comes_back(redis_server):
    async with closing(RedisStore(redis_server.url)) as store:
        counts = [await store.increment("n", 60) for _ in range(2)]
        redis_server.close()
        counts.append(await store.increment("n", 60))
        with pytest.raises(StoreError, match="cannot be reached"):
            await store.get("k")
        redis_server.start()
        await eventually(lambda: is_back(store))
        counts.append(await store.increment("n", 60))

    assert [count for count, _ in counts] == [1, 2, 3, 4]


async def test_only_the_first_commands_wait_for_a_frozen_server_and_none_is_repeated(redis_server):
    async with closing(RedisStore(f"{redis_server.url}?socket_timeout=0.5")) as store:
        await eventually(lambda: is_back(store))
        redis_server.freeze()
        with pytest.raises(StoreError, match="did not answer in time"):
            await store.compare_and_set("k", None, b"1")
        counting = asyncio.create_task(store.increment("n", 60))
        await asyncio.sleep(0)
        assert counting.result()[0] == 1
        redis_server.thaw()
        await eventually(lambda: is_back(store))

    assert redis_server.client.info("commandstats").get("cmdstat_eval", {"calls": 0})["calls"] <= 1


async def test_a_connection_that_was_closed_while_idle_costs_no_command(redis_server):
    async with closing(RedisStore(redis_server.url)) as store:
        await store.get("k")
        redis_server.client.client_kill_filter(_type="normal", skipme=True)
        await asyncio.sleep(0.05)

        assert await store.compare_and_set("k", None, b"1")


async def test_prefixes_keep_gateways_apart_and_another_format_is_refused(redis_server):
    redis_server.client.set("reach:format", "99")
    async with (
        closing(RedisStore(redis_server.url)) as usual,
        closing(RedisStore(f"{redis_server.url}?prefix=b:")) as b,
    ):
        assert await b.compare_and_set("k", None, b"1")
        with pytest.raises(StoreError, match="another format"):
            await usual.get("k")


@pytest.mark.parametrize("password", ["hunter2", "hunter2/x", "hunter2?x", "hunter2#x", "[hunter2"])
async def test_no_error_quotes_the_password(redis_server, caplog, password):
    with pytest.raises(StoreError, match="password") as raised:
        async with closing(RedisStore(f"valkey://:{password}@127.0.0.1:{redis_server.port}")) as store:
            await store.get("k")

    assert "hunter2" not in f"{raised.value} {caplog.text}"


async def test_a_key_that_is_not_utf8_stops_nothing_on_redis(redis_server):
    async with closing(RedisStore(redis_server.url)) as store, asyncio.timeout(30):
        assert await store.compare_and_set("user:\udcff", None, b"x")
        assert await store.scan("user:") == [("user:\udcff", b"x")]
