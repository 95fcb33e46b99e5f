"""An agent that worked before it was repointed keeps working."""

import asyncio
import gzip
import json
import zlib

import brotli
import pytest
import websockets

from reach_proxy.protocols.http.pool import Connection
from tests.support.gateways import eventually

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def through(gateway, target):
    async def start(script=None, route="", address="{url}", more=""):
        api = await target(script)
        address = address.format(url=api.url, port=api.port)
        config = f"""
            targets:
              api: {{address: "{address}", {more}}}
            routes:
              - {{id: all, target: api, match: {{path: /*}}, {route}}}
        """
        return await gateway(config), api

    return start


async def raw(proxy, request):
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
    writer.write(request)
    return reader, writer


@pytest.mark.parametrize(
    "path",
    ["/check/http%3A%2F%2Fh%2Fx/?a=%2f&a=b+c", "/a/../%7e?x=%2f", "//a//b/", "/line%0Abreak", "/x?", "/%E5%88%98"],
)
async def test_the_path_and_query_arrive_byte_for_byte(through, path):
    proxy, api = await through()
    reader, writer = await raw(proxy, f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    assert (await reader.readline()).startswith(b"HTTP/1.1 200")
    assert api.seen[0].target == path
    writer.close()


async def test_only_hop_by_hop_and_our_own_headers_change(through):
    proxy, api = await through(
        lambda seen: seen.send(b"x", kind=None, headers={"X-Name": "caf\xe9", "X-AR-Route": "lie"})
    )
    head = b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: X-Hop\r\nX-Hop: 1\r\nX-AR-Tags: a\r\n"
    head += b"X-Latin: \xe9\r\nX-Two: 1\r\nX-Two: 2"
    reader, writer = await raw(proxy, head + b"\r\n\r\n")
    lines = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")
    writer.close()

    expected = [("Host", f"127.0.0.1:{api.port}"), ("X-Latin", "\xe9"), ("X-Two", "1"), ("X-Two", "2")]
    assert list(api.seen[0].headers.items()) == expected
    assert [line for line in lines if not line.startswith(b"X-AR-")][:-2] == [
        b"HTTP/1.1 200 Scripted",
        b"Content-Length: 1",
        b"X-Name: caf\xe9",
    ]
    assert [line for line in lines if line.startswith(b"X-AR-Route")] == [b"X-AR-Route: all"]


async def test_three_cookies_stay_three_on_a_404(through):
    cookies = ["a=1; Path=/", "b=2; Expires=Wed, 21 Oct 2037 07:28:00 GMT", "a=3"]
    proxy, _ = await through(
        lambda seen: seen.send(b"gone", 404, "text/plain", [("Set-Cookie", each) for each in cookies])
    )
    reply = await proxy.get("/")
    assert (reply.status, reply.body, reply.headers.getall("Set-Cookie")) == (404, b"gone", cookies)


async def test_one_callers_cookie_never_goes_out_on_anothers_call(through):
    proxy, api = await through(
        lambda seen: seen.send(headers={"Set-Cookie": "id=first"}), address="http://localhost:{port}"
    )
    await proxy.get("/", {"Cookie": "mine=1"})
    await proxy.get("/")
    assert [seen.headers.get("Cookie") for seen in api.seen] == ["mine=1", None]
    assert api.seen[0].headers["Host"] == f"localhost:{api.port}"


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("{target}/base/next?a=1", "{proxy}/shop/next?a=1"),
        ("/base/next", "/shop/next"),
        ("/baseless", "/baseless"),
        ("next", "next"),
        ("https://elsewhere.example/base/x", "https://elsewhere.example/base/x"),
    ],
)
async def test_a_redirect_is_relayed_and_names_the_gateway(gateway, target, location, expected):
    api = await target(lambda seen: seen.send(b"", 302, headers={"Location": location.format(target=api.url)}))
    proxy = await gateway(f"""
        targets: {{api: {{address: "{api.url}/base"}}}}
        routes: [{{id: shop, target: api, match: {{path: /shop/*}}, strip_prefix: /shop}}]
    """)
    reply = await proxy.get("/shop/cart?x=1")
    assert (reply.status, reply.headers["Location"]) == (302, expected.format(proxy=proxy.url))
    assert [seen.target for seen in api.seen] == ["/base/cart?x=1"]


async def test_a_clean_compressed_reply_keeps_its_bytes(through):
    packed = gzip.compress(b'{\n  "a": 1.10\n}')
    proxy, api = await through(lambda seen: seen.send(packed, headers={"Content-Encoding": "gzip"}))
    reply = await proxy.get("/")
    assert (reply.body, reply.headers["Content-Encoding"]) == (packed, "gzip")
    assert "Accept-Encoding" not in api.seen[0].headers


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(
    ("encoding", "pack"), [(None, bytes), ("gzip", gzip.compress), ("deflate", zlib.compress), ("br", brotli.compress)]
)
async def test_json_loses_its_byte_order_mark_and_stray_controls(through, encoding, pack, chunked):
    body = pack(BOM + b'{"a": "x\ty\\\\",\x00\n "b": "\\"\x01"}\x1a')

    async def script(seen):
        if not chunked:
            return seen.send(body, headers={"Content-Encoding": encoding} if encoding else {})
        seen.start_chunked("application/json", f"Content-Encoding: {encoding}\r\n" if encoding else "")
        for byte in body:
            seen.chunk(bytes([byte]))
            await asyncio.sleep(0)
        return seen.chunk(b"")

    proxy, _ = await through(script)
    reply = await proxy.get("/")
    assert json.loads(reply.body.decode()) == {"a": "x\ty\\", "b": '"\x01'}
    assert "Content-Encoding" not in reply.headers


async def test_utf16_json_loses_its_mark_too(through):
    proxy, _ = await through(
        lambda seen: seen.send('{"a": "刘"}'.encode("utf-16"), kind="application/json; charset=utf-16")
    )
    reply = await proxy.get("/")
    assert (reply.body.decode(), reply.headers["Content-Type"]) == ('{"a": "刘"}', "application/json; charset=utf-8")


async def test_other_bodies_are_left_alone(through):
    gbk = '{"a": "乗"}'.encode("gbk")  # Its second byte is a backslash.
    bodies = {"/csv": (BOM + b"a\x00", "text/csv"), "/gbk": (gbk + b"\n", "application/json; charset=gbk")}
    bodies["/undeclared"] = gbk + b"\n", "application/json"
    proxy, _ = await through(lambda seen: seen.send(bodies[seen.target][0], kind=bodies[seen.target][1]))
    for path, (body, _) in bodies.items():
        assert (await proxy.get(path)).body == body


async def test_each_event_arrives_before_the_next_is_sent_and_leaving_closes_the_target(through):
    async def script(seen):
        seen.start_chunked()
        seen.chunk(b"data: 1\n\n")
        await seen.hang()

    proxy, api = await through(script)
    async with proxy.session.get(proxy.url) as reply:
        assert await reply.content.readany() == b"data: 1\n\n"
        assert api.open_connections == 1
    await eventually(lambda: api.open_connections == 0)
    await eventually(lambda: not proxy.pipeline.recorder.live)


@pytest.mark.parametrize(
    "framing", [b"Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n", b"Content-Length: 9\r\n\r\nabc"]
)
async def test_a_stream_that_breaks_does_not_end_as_if_whole(through, framing):
    may_break = asyncio.Event()

    async def script(seen):
        seen.write(b"HTTP/1.1 200 OK\r\n" + framing)
        await may_break.wait()

    proxy, _ = await through(script)
    async with proxy.session.get(proxy.url) as reply:
        assert await reply.content.readany() == b"abc"
        may_break.set()
        with pytest.raises(Exception, match="not completed"):
            await reply.read()


async def test_a_silent_stream_ends_at_its_idle_timeout(through):
    async def script(seen):
        seen.start_chunked()
        await seen.hang()

    proxy, _ = await through(script, more="idle_timeout_ms: 50")
    with pytest.raises(Exception, match="not completed"):
        await proxy.get("/")


async def test_a_download_goes_no_faster_than_the_agent_reads(through):
    progress = []

    async def script(seen):
        seen.start_chunked("application/octet-stream")
        for number in range(200):
            seen.chunk(bytes(2**20))
            await seen.writer.drain()
            progress.append(number)
        seen.chunk(b"")

    proxy, _ = await through(script)
    async with proxy.session.get(proxy.url) as reply:
        stalled_at = -1
        while stalled_at != (stalled_at := len(progress)):
            await asyncio.sleep(0.1)
        assert stalled_at < 100
        assert sum([len(chunk) async for chunk in reply.content.iter_any()]) == 200 * 2**20


@pytest.mark.parametrize("sized", [False, True])
async def test_an_upload_past_the_limit_for_translation_streams_through(through, sized):
    async def chunks():
        for _ in range(20):
            yield b"x" * 2**20

    proxy, api = await through()
    reply = await proxy.send("PUT", "/file", chunks(), {"Content-Length": str(20 * 2**20)} if sized else {})
    assert (reply.status, len(api.seen[0].body)) == (200, 20 * 2**20)
    assert ("Content-Length" in api.seen[0].headers) == sized


async def test_an_upload_that_breaks_off_is_not_completed_for_the_agent(through):
    proxy, api = await through()
    _, writer = await raw(
        proxy, b"POST / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n"
    )
    await eventually(lambda: api.open_connections)
    writer.close()
    await eventually(lambda: not api.open_connections)
    assert api.seen == []


async def test_expect_is_answered_here_and_not_forwarded(through):
    proxy, api = await through()
    head = b"POST / HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"
    reader, writer = await raw(proxy, head)
    assert await reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
    writer.write(b"hi")
    assert (await reader.readline()).startswith(b"HTTP/1.1 200")
    assert (api.seen[0].body, "Expect" in api.seen[0].headers) == (b"hi", False)
    writer.close()


async def test_head_keeps_its_length_and_the_connection_stays_usable(through):
    proxy, api = await through(lambda seen: seen.send(b"12345"))
    head, get = await proxy.send("HEAD", "/"), await proxy.get("/")
    assert (head.headers["Content-Length"], head.body, get.body) == ("5", b"", b"12345")
    assert api.seen[1].number_on_connection == 2


async def test_a_reply_that_ends_by_closing_is_whole(through):
    proxy, _ = await through(lambda seen: seen.write(b"HTTP/1.0 200 OK\r\n\r\nold server"))
    assert (await proxy.get("/")).body == b"old server"


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "DELETE"])
async def test_a_kept_connection_that_drops_repeats_only_a_read(through, method):
    proxy, api = await through(lambda seen: seen.send() if seen.number_on_connection == 1 else None, "retries: 0")
    await proxy.get("/warm")
    reply = await proxy.send(method, "/once")
    if method == "GET":
        assert (reply.status, len(api.seen)) == (200, 3)
    else:
        assert (reply.status, reply.code, len(api.seen)) == (504, "outcome_unknown", 2)
        assert reply.headers["X-Should-Retry"] == "false"


async def test_a_kept_connection_that_drops_before_the_request_is_written_costs_nothing(through, monkeypatch):
    proxy, api = await through(lambda seen: seen.send(), "retries: 0")
    await proxy.get("/warm")
    send_soon = Connection.send_soon

    def drop_first(connection, *message):
        send_soon(connection, *message)
        connection.transport.abort()
        monkeypatch.undo()

    monkeypatch.setattr(Connection, "send_soon", drop_first)
    assert (await proxy.send("POST", "/once")).status == 200
    assert [(seen.target, seen.number_on_connection) for seen in api.seen] == [("/warm", 1), ("/once", 1)]


async def test_a_websocket_keeps_its_subprotocol_pings_large_messages_and_close_code(gateway):
    async def echo(socket):
        async for message in socket:
            if message == "bye":
                await socket.close(4001, "as asked")
            else:
                await socket.send(message)

    async with websockets.serve(echo, "127.0.0.1", 0, subprotocols=["chat"], max_size=None) as server:
        proxy = await gateway(f"""
            targets: {{api: {{address: "127.0.0.1:{server.sockets[0].getsockname()[1]}"}}}}
            routes: [{{id: all, target: api, match: {{path: /*}}}}]
        """)
        url = f"ws://127.0.0.1:{proxy.port}/"
        async with websockets.connect(url, subprotocols=["other", "chat"], max_size=None, compression=None) as socket:
            for message in ("刘", bytes(range(256)) * 2**15):
                await socket.send(message)
                assert await socket.recv() == message
            await (await socket.ping())
            await socket.send("bye")
            await socket.wait_closed()
        assert (socket.subprotocol, socket.close_code, socket.close_reason) == ("chat", 4001, "as asked")
    await eventually(lambda: not proxy.pipeline.recorder.live)


PARAMS = "params: {properties: {a: {type: integer}, b: {type: string}}}"


@pytest.mark.parametrize(
    ("path", "body", "kind", "sent_path", "sent_body"),
    [
        ("/x?a=1&secret=2", None, None, "/x?a=1", b""),
        ("/x?b=a+b&a=1", None, None, "/x?b=a+b&a=1", b""),
        ("/x", b'{"a": "1", "admin": true}', "application/json", "/x", b'{"a":1}'),
        ("/x", b'{ "a": 1 }', "application/json", "/x", b'{ "a": 1 }'),
        ("/x", b'{"a": "evil", "a": 1}', "application/json", "/x", b'{"a":1}'),
        ("/x?a=1", b"b=x&admin=1", "application/x-www-form-urlencoded", "/x?a=1", b"b=x"),
    ],
)
async def test_params_filter_the_query_and_body(through, path, body, kind, sent_path, sent_body):
    proxy, api = await through(route=PARAMS)
    await proxy.send("POST", path, body, {"Content-Type": kind} if kind else {})
    assert (api.seen[0].target, api.seen[0].body) == (sent_path, sent_body)


async def test_params_refuse_a_body_that_they_cannot_filter(through):
    proxy, api = await through(route=PARAMS)
    reply = await proxy.send("POST", "/", b"<admin/>", {"Content-Type": "text/xml"})
    assert (reply.code, api.seen) == ("bad_request", [])


async def test_a_malformed_request_gets_an_envelope_that_quotes_nothing(through):
    proxy, _ = await through()
    reader, writer = await raw(proxy, b"GET / HTTP/1.1\r\nAuthorization: Bearer hunter2" + b"x" * 70_000 + b"\r\n\r\n")
    answer = await reader.read()
    assert (b" 413 " in answer, b'"too_large"' in answer, b"hunter2" in answer) == (True, True, False)
    writer.close()


@pytest.mark.parametrize("route", [PARAMS, 'allow: "params.a < `10`"'])
async def test_the_target_reads_the_same_params_that_were_checked(through, route):
    proxy, api = await through(route=route)
    await proxy.send("POST", "/", b'{"a":1,"b":"&a=5000&"}', {"Content-Type": "application/x-www-form-urlencoded"})
    await proxy.send("POST", "/", b'{"a":5000,"a":1}', {"Content-Type": "application/json"})
    assert (api.seen[0].headers["Content-Type"], api.seen[1].body) == ("application/json", b'{"a":1}')


async def test_the_addresss_own_query_and_host_cannot_be_overridden(through):
    proxy, api = await through(address="{url}/api?tenant=a", more="headers: {Host: virtual.test}")
    await proxy.get("/x?tenant=b&q=1+1")
    assert (api.seen[0].target, api.seen[0].headers["Host"]) == ("/api/x?tenant=a&q=1+1", "virtual.test")


async def test_an_agent_that_stops_reading_loses_its_stream(through):
    proxy, api = await through(lambda seen: seen.send(bytes(50 * 2**20), kind="x/y"), more="idle_timeout_ms: 200")
    _, writer = await raw(proxy, b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    await eventually(lambda: api.seen and not proxy.pipeline.recorder.live)
    writer.close()


@pytest.mark.parametrize(("filler", "expected"), [(b"x", b"x"), (b"\t", b"\\u0009")])
async def test_large_json_is_cleaned_to_its_end_or_keeps_its_length(through, filler, expected):
    start = b'["' + b"a" * 3_000_000
    proxy, _ = await through(lambda seen: seen.send(start + filler + b'"]'))
    reply = await proxy.get("/")
    assert (reply.body, int(reply.headers["Content-Length"])) == (start + expected + b'"]', len(reply.body))


@pytest.mark.parametrize("header", ["Content-MD5", "Content-Digest", "Repr-Digest", "Digest"])
async def test_a_digest_goes_only_with_the_body_that_it_is_of(through, header):
    proxy, api = await through(route=PARAMS)
    for body in ({"a": 1}, {"a": 1, "admin": True}):
        await proxy.send("POST", "/", body, {header: "x"})
    assert [seen.headers.get(header) for seen in api.seen] == ["x", None]
