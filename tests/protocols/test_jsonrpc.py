"""Calls to the json-rpc package's dispatcher, and to servers that answer badly."""

from decimal import Decimal

import pytest
from jsonrpc.exceptions import JSONRPCDispatchException

from tests.protocols.cases import answer_json_rpc


def refuse():
    raise JSONRPCDispatchException(4001, "No such order", {"order": "SO404"})


@pytest.fixture
def calling(gateway):
    async def start(server, request, effect="read"):
        route = {"id": "it", "target": "rpc", "protocol": "rpc", "effect": effect, "retries": 0, "request": request}
        return await gateway({"targets": {"rpc": {"address": server.url}}, "routes": [route]})

    return start


@pytest.mark.parametrize(
    ("written", "params", "arguments"),
    [
        (None, {"a": 2**70, "b": "刘"}, [[], {"a": 2**70, "b": "刘"}]),
        (None, {}, [[], {}]),
        ({"order": "{a}", "level": "{b}"}, {"a": Decimal("1.5")}, [[], {"order": Decimal("1.5")}]),
        (["{a}", "{b}", "{c}"], {"b": 2}, [[None, 2], {}]),
        ("[a, length(b)]", {"a": 1, "b": "xy"}, [[1, 2], {}]),
    ],
)
async def test_params_go_by_name_or_by_position(target, calling, written, params, arguments):
    server = await target(answer_json_rpc({"echo": lambda *listed, **named: [listed, named]}))
    proxy = await calling(server, {"method": "echo", "params": written})

    assert (await proxy.tool("it", params)).data == arguments


async def test_an_error_is_a_rejection_with_its_words_and_data(target, calling):
    proxy = await calling(await target(answer_json_rpc({"it": refuse})), {}, "write")
    error = (await proxy.tool("it")).error

    assert (error["code"], error["detail"]["data"]) == ("rejected", {"order": "SO404"})
    assert "No such order (4001)" in error["message"]


@pytest.mark.parametrize(
    ("status", "body", "code"),
    [
        (200, {"id": 1, "result": None, "error": None}, None),
        (500, {"jsonrpc": "2.0", "id": None, "error": {"code": -32602, "message": "Bad"}}, "rejected"),
        (429, {"jsonrpc": "2.0", "id": 1, "error": {"code": -32005, "message": "Slow down"}}, "unavailable"),
        (500, {"error": "Internal Server Error"}, "upstream_failed"),
        (401, {"message": "Who are you?"}, "rejected"),
        (200, {"jsonrpc": "2.0", "id": 2, "result": 1}, "upstream_failed"),
        (200, {"status": "ok"}, "upstream_failed"),
        (200, b"<title>Log in</title>", "upstream_failed"),
        (200, b"", "upstream_failed"),
    ],
)
async def test_only_a_result_for_this_request_is_a_success(target, calling, status, body, code):
    proxy = await calling(await target(lambda seen: seen.send(body, status)), {})

    assert (await proxy.tool("it")).code == code
