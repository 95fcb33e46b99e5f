"""Time and failure for passed-through requests, over real sockets."""

import asyncio

import pytest

from tests.support.gateways import eventually
from tests.support.servers import free_port
from tests.support.targets import Seen


@pytest.fixture
def relaying(gateway, target):
    async def start(main, backup=None, route="", more=""):
        main, backup = main and await target(main), await target(backup)
        proxy = await gateway(f"""
            targets:
              main: {{address: "{main.url if main else f"http://127.0.0.1:{free_port()}"}", {more}}}
              backup: {{address: "{backup.url}"}}
            routes:
              - {{id: all, target: main, fallback: [backup], match: {{path: /*}}, {route}}}
        """)
        return proxy, main, backup

    return start


async def test_when_every_target_fails_a_read_gets_the_last_real_answer(relaying):
    proxy, main, _ = await relaying(lambda seen: seen.send(b"busy", 503, "text/plain"), lambda seen: None)
    reply = await proxy.get("/")
    assert (reply.status, reply.body, reply.headers["X-AR-Target"], len(main.seen)) == (503, b"busy", "main", 2)


async def test_a_post_is_sent_once_whatever_comes_back_and_is_not_held(relaying):
    proxy, main, backup = await relaying(lambda seen: seen.send(b"oops", 500, "text/plain"))
    replies = [await proxy.send("POST", "/", {"a": 1}, {"Idempotency-Key": "k"}) for _ in range(2)]
    assert [(reply.status, reply.body) for reply in replies] == [(500, b"oops")] * 2
    assert (len(main.seen), backup.seen, main.seen[0].headers["Idempotency-Key"]) == (2, [], "k")


async def test_an_upload_that_never_left_goes_whole_to_the_next_target(relaying):
    proxy, _, backup = await relaying(None)
    reply = await proxy.send("POST", "/", bytes(500_000))
    assert (reply.headers["X-AR-Source"], len(backup.seen[0].body)) == ("fallback", 500_000)


@pytest.mark.parametrize("head", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nx"], ids=["hangs", "drips"])
async def test_a_slow_primary_loses_to_the_backup_and_its_connection_closes(relaying, head):
    async def slow(seen):
        seen.write(head)
        await seen.hang()

    proxy, main, _ = await relaying(slow, route="budget_ms: 1500")
    assert (await proxy.get("/")).headers["X-AR-Source"] == "fallback"
    await eventually(lambda: main.open_connections == 0)


async def test_a_stream_outlives_the_budget_and_holds_its_slot_to_its_end(relaying):
    may_end = asyncio.Event()

    async def stream(seen):
        seen.start_chunked()
        await may_end.wait()
        seen.chunk(b"late")
        seen.chunk(b"")

    proxy, _, _ = await relaying(stream, Seen.hang, "budget_ms: 700", "max_concurrency: 1")
    async with proxy.session.get(proxy.url) as first:
        assert (await proxy.get("/")).code == "timeout"
        may_end.set()
        assert await first.read() == b"late"
    assert (await proxy.get("/")).body == b"late"


async def test_a_passed_through_write_is_replayed_byte_for_byte(relaying):
    proxy, main, _ = await relaying(
        lambda seen: seen.send(b"\xff", 201, "x/y", {"X-Id": "\xe9"}), route="effect: write"
    )
    first, second = [await proxy.send("POST", "/", b"data", {"Idempotency-Key": "k"}) for _ in range(2)]
    assert (second.status, second.body, second.headers["X-Id"]) == (201, b"\xff", first.headers["X-Id"])
    assert (second.headers["X-AR-Source"], len(main.seen)) == ("replay", 1)
    assert (await proxy.send("POST", "/", b"other", {"Idempotency-Key": "k"})).code == "key_reused"


async def test_a_cached_reply_is_never_served_across_credentials(relaying):
    proxy, main, _ = await relaying(lambda seen: seen.send([seen.headers["X-Token"]]), route="cache: {ttl_ms: 60000}")
    replies = [await proxy.get("/", {"X-Token": token}) for token in "aba"]
    assert [(reply.json, reply.headers["X-AR-Source"]) for reply in replies] == [
        (["a"], "live"),
        (["b"], "live"),
        (["a"], "cache"),
    ]
    assert len(main.seen) == 2


async def test_a_passed_through_write_is_never_replayed_to_another_credential(relaying):
    proxy, _, _ = await relaying(Seen.send, route="effect: write")
    headers = [{"Idempotency-Key": "k", "X-Api-Key": who} for who in ("alice", "bob")]
    assert [(await proxy.send("POST", "/", b"x", each)).status for each in headers] == [200, 422]
