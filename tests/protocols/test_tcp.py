"""Frames of each kind, against scripted bytes. The documented example and the shared rules run on memcached."""

import asyncio
import ssl
import struct
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reach_proxy.config.problems import ConfigError
from reach_proxy.protocols.tcp.layout import Reader, Writer
from reach_proxy.protocols.tcp.settings import TcpRequest

PREFIXED = {"length_bytes": 2}


@pytest.fixture
async def answering(gateway):
    """A gateway whose target sends `reply` byte by byte, and the requests that the target got."""
    servers = []

    async def start(reply, framing, request, tls_context=None, **more):
        async def respond(reader, writer):
            while data := await reader.read(2**16):
                seen.append(data)
                for byte in reply:
                    writer.write(bytes([byte]))
                    await asyncio.sleep(0)
            writer.close()

        seen = []
        servers.append(server := await asyncio.start_server(respond, "127.0.0.1", 0, ssl=tls_context))
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        target = {"protocol": "tcp", "address": address, "framing": framing, "retries": 0, **more}
        route = {"id": "it", "target": "host", "effect": "read", "request": request}
        return await gateway({"targets": {"host": target}, "routes": [route]}), seen

    yield start
    for server in servers:
        server.close()


async def test_padded_text_in_a_charset_and_exact_amounts(answering):
    fields = [
        {"name": "name", "size": 6},
        {"name": "account", "size": 5, "pad": "0", "align": "right"},
        {"name": "amount", "type": "digits", "size": 7, "scale": 2},
        {"name": "change", "type": "i16"},
    ]
    frame = b"0020" + "刘明  ".encode("gbk") + b"000420001990" + struct.pack("<h", -2)
    framing, request = {"length_bytes": 4, "length_as": "digits"}, {"fields": fields, "reply": fields}
    proxy, seen = await answering(frame, framing, request, charset="gbk", byte_order="little")
    params = {"name": "刘明", "account": "42", "amount": Decimal("19.90"), "change": -2}

    assert (await proxy.tool("it", params)).data == params
    for name, value in {"name": "刘明明明", "amount": Decimal("1.999"), "change": 2**15, "account": None}.items():
        assert (await proxy.tool("it", params | {name: value})).error["fields"][0]["field"] == name
    assert seen == [frame]


async def test_an_argument_cannot_add_a_field_or_a_line(answering):
    request = {"separator": "|", "fields": [{"value": "GET"}, {"name": "id"}], "reply": [{"name": n} for n in "abc"]}
    proxy, seen = await answering("OK|億\r\n".encode("gbk"), {"delimiter": "\r\n"}, request, charset="gbk")

    assert (await proxy.tool("it", {"id": "SO1"})).data == {"a": "OK", "b": "億", "c": None}
    assert {(await proxy.tool("it", {"id": value})).code for value in ("a|b", "a\r\nDEL", "a\n")} == {"invalid_params"}
    assert seen == [b"GET|SO1\r\n"]


@pytest.mark.parametrize(
    ("framing", "reply", "sent", "outcome"),
    [
        ({"fixed_bytes": 4}, b"pong", b"ping", "pong"),
        (PREFIXED, b"\0\4pong", b"\0\4ping", "pong"),
        (PREFIXED | {"counts_from": 0}, b"\0\6pong", b"\0\6ping", "pong"),
        (PREFIXED | {"counts_from": 0}, b"\0\1", b"\0\6ping", "upstream_failed"),
        (PREFIXED | {"length_as": "digits"}, b"-1", b"04ping", "upstream_failed"),
        (PREFIXED, b"\0\1\xff", b"\0\4ping", "upstream_failed"),
        ({"length_bytes": 4}, b"HTTP/1.1 400", b"\0\0\0\4ping", "too_large"),
    ],
)
async def test_framing(answering, framing, reply, sent, outcome):
    proxy, seen = await answering(reply, framing, {"fields": [{"value": "ping"}]})
    answer = await proxy.tool("it")

    assert (answer.code or answer.data, seen) == (outcome, [sent])


async def test_a_second_frame_never_answers_the_next_call(answering):
    proxy, _ = await answering(b"one\ntwo\n", {"delimiter": "\n"}, {"fields": [{"value": "go"}]})

    assert [(await proxy.tool("it")).data for _ in range(3)] == ["one"] * 3


async def test_tls(answering, certificates):
    certificates.issued.configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    for name, code in {"inside.test": None, "other.test": "unavailable"}.items():
        tls = {"ca": certificates.ca, "server_name": name}
        proxy, _ = await answering(b"\0\2ok", PREFIXED, {"fields": [{"value": "go"}]}, context, tls=tls)
        assert (await proxy.tool("it")).code == code


@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 2**16 - 1), st.text(max_size=20), st.sampled_from("<>"))
def test_fields_agree_with_struct(large, small, text, order):
    fields = [{"name": "large", "type": "i64"}, {"name": "small", "type": "u16"}, {"name": "text"}]
    layout = TcpRequest(fields=fields, reply=fields), {"<": "little", ">": "big"}[order], "utf-8"
    params, packed = {"large": large, "small": small, "text": text}, struct.pack(f"{order}qH", large, small)

    assert Writer(*layout, is_delimited=False).write(params) == packed + text.encode()
    assert Reader(*layout).read(packed + text.encode()) == params


@pytest.mark.parametrize(
    ("framing", "request_", "words"),
    [
        ({"delimiter": "\n", "fixed_bytes": 4}, {"fields": []}, "exactly one"),
        (PREFIXED, {"fields": [{"value": "get {key}"}]}, "whole field"),
        (PREFIXED, {"fields": [{"type": "u8", "value": 256}]}, "from 0 to 255"),
        (PREFIXED, {"fields": [{"type": "u8", "size_of": "kye"}, {"name": "key"}]}, "did you mean 'key'"),
        (PREFIXED, {"fields": [], "reply": [{"name": "a"}, {"name": "b"}]}, "only the last"),
    ],
)
async def test_a_layout_that_cannot_work_is_a_mistake(answering, framing, request_, words):
    with pytest.raises(ConfigError, match=words):
        await answering(b"", framing, request_)
