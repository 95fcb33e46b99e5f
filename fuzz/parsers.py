"""Each function takes any bytes, and may fail only in the way that its part of the gateway is meant to."""

import asyncio
import json
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

from multidict import CIMultiDict

from reach_proxy.call import Call, Failure, HttpRequest, Reply
from reach_proxy.compile import compile_table
from reach_proxy.config.loader import load
from reach_proxy.config.problems import ConfigError, Mistake
from reach_proxy.faces import mcp, proxy
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.expression import Expression
from reach_proxy.mapping.mask import Secrets
from reach_proxy.mapping.template import ABSENT, Template
from reach_proxy.mapping.text import JsonCleaner, clean_json
from reach_proxy.protocols import BUILT_IN, Ticket
from reach_proxy.protocols.documents import Fetcher
from reach_proxy.protocols.http.base import PathTemplate
from reach_proxy.values import decode, encode

ROOT, HERE = Path(__file__).parents[1], Path(__file__).parent
PARSERS = {}
"""Name → the function, and inputs to start from."""

# An input may name any address, and none is ever called.
mock.patch.object(Fetcher, "_fetch", side_effect=ValueError("nothing is fetched")).start()
mock.patch.dict(BUILT_IN, grpc=BUILT_IN["http"], python=BUILT_IN["http"]).start()

_scratch = tempfile.TemporaryDirectory()
_folder = Path(_scratch.name)
_runner = asyncio.Runner()
_table = compile_table(load(HERE / "reach.yaml"), {"state_dir": _folder})


def parser(*seeds):
    def register(function):
        PARSERS[function.__name__] = function, [each.encode() if isinstance(each, str) else each for each in seeds]
        return function

    return register


def _compile(name, content, config=None):
    (_folder / name).write_bytes(content)
    if config:
        (_folder / "reach.yaml").write_text(config)
    with suppress(ConfigError):
        for route in compile_table(load(_folder / "reach.yaml"), {"state_dir": _folder}).routes:
            encode(route.tool)


@parser(
    "targets: {a: {address: 'http://127.0.0.1:9', auth: {basic: 'u:p'}}}\nagents: {b: {key: k, rate: 1/s}}\n"
    "routes:\n- {id: r, target: a, match: {path: '/a/{b}/*', when: 'b'}, mask: [x], fallback: [a], cache: {ttl_ms: 1}}",
    (ROOT / "routes/orders.yaml").read_text().partition("    fallback")[0] + "targets: {order_service: {address: h}}",
)
def configuration(data):
    _compile("reach.yaml", data)


@parser((HERE / "kinds.wsdl").read_bytes())
def wsdl(data):
    _compile("any.wsdl", data, "targets: {t: {wsdl: any.wsdl, address: '127.0.0.1:9', expose: ['*']}}")


@parser('["/a/{x}/{y.z}", {"x": "1", "y": {"z": [2]}}]', '["items[?n > `1`].{a: b} | sum(@)", {"items": [{"n": 2}]}]')
def templates(data):
    try:
        written, params = decode(data)
    except (ValueError, TypeError):
        return
    if not isinstance(params, dict):
        return
    with suppress(Failure):
        if (filled := Template(written).fill(params)) is not ABSENT:
            encode(filled)
        if isinstance(written, str):
            assert PathTemplate(written)(params).count("/") == f"/{written}".count("/") - (written[:1] in ("", "/"))
    with suppress(Mistake):
        expression = Expression(str(written))
        expression.finds_nothing(params)
        encode(expression(params))


@parser(b'\xef\xbb\xbf{"a": "x\ty\\\\", \x00"b": ["\\"\x01", 1.10]}')
def json_cleaning(data):
    """Where the chunks are cut makes no difference to valid UTF-8, and valid JSON is never changed."""
    cleaner, size = JsonCleaner(), len(data) % 7 + 1
    in_pieces = b"".join(cleaner.feed(data[at : at + size]) for at in range(0, len(data), size)) + cleaner.finish()
    try:
        json.loads(data.decode())
    except (ValueError, RecursionError):
        return
    assert in_pieces == clean_json(data) == data


def _read(route, raw):
    leg = _table.router.by_id[route].invoke.legs[0]
    with suppress(ValueError, Failure, RecursionError):
        return leg.shaper.shape(leg.exchange.read(raw), {}, Secrets()).data
    return None


def _build(route, params):
    route = _table.router.by_id[route]
    with suppress(Failure):
        params = route.schema.clean(params, reject_unknown=False).checked() if route.schema else params
        route.invoke.legs[0].exchange.build(params, Call("fuzz"), Ticket())


@parser(*(path.read_bytes() for path in sorted(HERE.glob("*.xml"))))
def xml_codec(data):
    """Whatever is read can be encoded as JSON, and is either written back or refused."""
    for route in ("soap_Literal", "soap_Encoded", "xml", "xmlrpc"):
        value = _read(route, Reply(200, "OK", CIMultiDict({"Content-Type": "text/xml"}), data))
        if isinstance(value, dict):
            _build(route, decode(encode(value)))


@parser(b"\x00\x09\x00\x01ok  \x02hi")
def tcp_frames(data):
    framing = _table.router.by_id["tcp"].invoke.legs[0].exchange._framing
    with suppress(ValueError, Failure):
        size = framing.frame_size(bytearray(data), 0)
        if (
            size is not None
            and size <= len(data)
            and isinstance(value := _read("tcp", framing.unwrap(data[:size])), dict)
        ):
            _build("tcp", decode(encode(value)))


class _Responder:
    async def send_json(self, status, value, headers=None):
        assert status != 500
        assert b'"code":"internal"' not in encode(value)
        assert b'"code":-32603' not in encode(value)

    async def send(self, reply):
        assert reply.status != 500


def _serve(face, request):
    async def serve():
        pipeline = Pipeline(_table)
        pipeline.recorder.sinks.clear()
        await face.serve(pipeline, request, _Responder())

    _runner.run(serve())


_META = '"_meta": {"io.modelcontextprotocol/protocolVersion": "2025-11-25", "reach/timeoutMs": 1, "progressToken": 1}'


@parser(
    '{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}}',
    '{"jsonrpc": "2.0", "id": "a", "method": "tools/list"}',
    '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "json", "arguments": {"n": "1"}, '
    + _META
    + "}}",
)
def mcp_messages(data):
    headers = CIMultiDict({"Mcp-Session-Id": "s", "MCP-Protocol-Version": "2025-11-25", "X-AR-Timeout-Ms": "1"})
    _serve(mcp, HttpRequest("POST", "/_reach/mcp", headers, data, peer="127.0.0.1"))


@parser('/json/1?tags=a&tags=b\n{"at": {"x": "1.5"}}', "/open/../a%2fb;x?y\nn=1", '/\n{"text": "look up 12"}')
def requests(data):
    target, _, body = data.partition(b"\n")
    if target.startswith(b"/") and not any(byte <= 32 for byte in target):
        headers = CIMultiDict({"Content-Type": "application/x-www-form-urlencoded", "X-AR-Timeout-Ms": "1"})
        _serve(proxy, HttpRequest("POST", target.decode(errors="surrogateescape"), headers, body, peer="127.0.0.1"))
