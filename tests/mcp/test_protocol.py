"""What the official clients do not send: mistakes, refusals and exact bytes."""

import asyncio
import json
import subprocess
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reach_proxy.call import Failure
from reach_proxy.faces.mcp.messages import Message
from reach_proxy.values import encode
from tests.mcp.shop import STATELESS, cancellation, over_http, post, request, tool_call
from tests.support.gateways import REACH, eventually, reach, write_config
from tests.support.servers import free_port

AGENTS = {
    "agents": {
        "reader": {"key": "reader-key", "scopes": ["order_*"]},
        "front": {"key": "front-key", "asserts_user": True},
    }
}
STATELESS_HEADERS = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "label"}


@pytest.mark.parametrize(
    ("body", "headers", "status", "code"),
    [
        (b"{", {}, 400, -32700),
        (b"", {}, 400, -32700),
        ([request("ping")], {}, 400, -32600),
        ({"id": 1, "method": "ping"}, {}, 400, -32600),
        (request("ping", request_id=True), {}, 400, -32600),
        (request("ping", [1]), {}, 400, -32602),
        (request("tools/call", {"name": 7}), {}, 200, -32602),
        (tool_call("label", [1]), {}, 200, -32602),
        (request("prompts/list"), {}, 200, -32601),
        (request("ping"), {"MCP-Protocol-Version": "1999-01-01"}, 400, -32022),
        (tool_call("label"), STATELESS_HEADERS, 400, -32602),
        (tool_call("refund", {}, STATELESS), STATELESS_HEADERS, 400, -32020),
        (tool_call("label", {}, STATELESS), {}, 400, -32020),
        (tool_call("label", {"text": "x" * 5000}), {}, 413, -32700),
        (tool_call("label"), {"Origin": "https://page.example"}, 403, -32000),
        (request("tools/list"), {"Host": "page.example"}, 403, -32000),
    ],
)
async def test_a_faulty_message_gets_a_json_rpc_error_and_sends_nothing(shop, gateway, body, headers, status, code):
    proxy = await gateway(shop.config | {"limits": {"request_bytes": 4000}})

    reply = await post(proxy, body, headers)

    assert (reply.status, reply.error["code"], shop.seen) == (status, code, [])


async def test_there_is_no_stream_and_a_notification_has_no_answer(shop, gateway):
    proxy = await gateway(shop.config)

    opened = await proxy.get("/_reach/mcp")
    told = await post(proxy, {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "refund"}})

    assert (opened.status, opened.headers["Allow"]) == (405, "POST")
    assert (told.status, told.body, shop.seen) == (202, b"", [])


@pytest.mark.parametrize(("wanted", "agreed"), [("2025-06-18",) * 2, ("2024-11-05",) * 2, ("2031-01-01", "2025-11-25")])
async def test_the_handshake_agrees_on_a_version(shop, gateway, wanted, agreed):
    reply = await post(await gateway(shop.config), request("initialize", {"protocolVersion": wanted}))

    assert reply.json["result"]["protocolVersion"] == agreed


async def test_numbers_keep_every_digit(shop, gateway):
    numbers = {"id": 2**70 + 1, "amount": Decimal("0.10000000000000000001"), "price": Decimal("1.10")}

    result = (await post(await gateway(shop.config), tool_call("refund", numbers))).json["result"]

    assert shop.seen[0].body == result["content"][0]["text"].encode() == encode(numbers)
    assert encode(result["structuredContent"]) == encode(numbers)


async def test_what_only_looks_like_a_file_stays_data(shop, gateway):
    data = {"media_type": "image/png", "base64": "not base64!"}

    result = (await post(await gateway(shop.config), tool_call("refund", data))).json["result"]

    assert ([each["type"] for each in result["content"]], result["structuredContent"]) == (["text"], data)


async def test_keys_and_scopes_hold(shop, gateway):
    proxy = await gateway(shop.config | AGENTS)

    for message in (request("tools/list"), tool_call("label"), b"{"):
        refused = await post(proxy, message)
        assert (refused.status, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    async with over_http(proxy, headers={"Authorization": "Bearer reader-key"}) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["order_query"]
        outside = await client.call_tool("refund")
        as_user = await client.call_tool("order_query", {"order_id": "SO1"}, meta={"reach/user": "u1"})

    assert [each.structured_content["error"]["code"] for each in (outside, as_user)] == ["forbidden"] * 2
    assert shop.seen == []


async def test_options_come_from_meta_unless_a_header_sets_them(shop, gateway):
    shop.config["routes"][3]["bind"] = {"customer": "user"}
    proxy, key = await gateway(shop.config | AGENTS), {"X-AR-Key": "front-key"}

    await post(proxy, tool_call("refund", meta={"reach/user": "u1", "Idempotency-Key": "k1"}), key)
    await post(proxy, tool_call("refund", meta={"reach/user": "u1"}), key | {"X-AR-User": "u2"})
    hurried = await post(proxy, tool_call("slow_refund", meta={"reach/timeout_ms": 50}), key)
    faulty = await post(proxy, tool_call("refund", meta={"reach/session": "a\nb"}), key)

    assert [seen.json for seen in shop.seen[:2]] == [{"customer": "u1"}, {"customer": "u2"}]
    assert shop.seen[0].headers["Idempotency-Key"]
    assert "50 ms" in hurried.json["result"]["content"][0]["text"]
    assert faulty.json["result"]["structuredContent"]["error"]["code"] == "bad_request"


async def test_only_its_own_session_cancels_a_request(shop, gateway):
    proxy = await gateway(shop.config)
    calls = [
        asyncio.create_task(post(proxy, tool_call("slow_refund", {"by": by}), {"Mcp-Session-Id": by})) for by in "ab"
    ]
    await eventually(lambda: len(shop.seen) == 2)

    await post(proxy, cancellation(1), {"Mcp-Session-Id": "a"})

    assert (await calls[0]).error["code"] == -32800
    shop.may_answer.set()
    assert (await calls[1]).json["result"]["structuredContent"] == {"by": "b"}


async def piped(lines, *arguments, cwd=None):
    command = [*REACH, "mcp", *arguments]
    text = b"\r\n".join(line if isinstance(line, bytes) else encode(line) for line in lines)
    output = await asyncio.to_thread(subprocess.check_output, command, input=text, cwd=cwd, timeout=60)
    return {each["id"]: each for each in map(json.loads, output.splitlines())}


async def test_standard_input_goes_on_after_bad_lines_and_is_answered_to_its_end(shop, tmp_path):
    write_config(tmp_path, shop.config | {"limits": {"request_bytes": 4000}})
    too_long = {"method": "tools/call", "params": {"arguments": {"id": 9, "text": "x" * 200_000}}, "id": 2}
    lines = [
        b"\xef\xbb\xbf" + encode(request("ping")),
        b"",
        b"\xff",
        too_long,
        tool_call("refund", {"n": 1}, None, "last"),
    ]

    answers = await piped(lines, cwd=tmp_path)

    assert answers.keys() == {1, None, 2, "last"}
    assert answers[None]["error"]["code"] == -32700
    assert "limit of 4000 bytes" in answers[2]["error"]["message"]
    assert answers["last"]["result"]["structuredContent"] == {"n": 1}


async def test_a_source_needs_no_configuration(shop, tmp_path):
    answers = await piped([tool_call("upstream", {"n": 1})], f"{shop.url}/refunds", cwd=tmp_path)

    assert answers[1]["result"]["structuredContent"] == {"n": 1}


async def test_the_bridge_answers_when_the_gateway_cannot(shop, gateway, target):
    lines = [request("tools/list"), tool_call("refund", request_id=2), tool_call("order_query", None, STATELESS, 3)]
    hanging_up = await target(lambda seen: None)
    for url, code in [(f"127.0.0.1:{free_port()}", "unavailable"), (hanging_up.url, "outcome_unknown")]:
        answers = await piped(lines, "--url", url)
        assert answers[1]["error"]["data"]["code"] == answers[2]["result"]["structuredContent"]["error"]["code"] == code
    assert len(hanging_up.seen) == 3

    answers = await piped(lines, "--url", f"{(await gateway(shop.config | AGENTS)).url}/_reach/mcp")
    assert {answer["error"]["data"]["code"] for answer in answers.values()} == {"unauthenticated"}


def test_mistakes_go_to_standard_error(tmp_path):
    write_config(tmp_path, AGENTS)

    ran = reach("mcp", "--agent", "raeder", cwd=tmp_path, input="")

    assert (ran.returncode, ran.stdout) == (1, "")
    assert "did you mean 'reader'" in ran.stderr


@given(st.integers(-(2**63), 2**63) | st.from_regex(r"[\w-]{0,40}", fullmatch=True).filter(str.isascii), st.booleans())
def test_the_id_of_an_unreadable_message_is_never_an_argument(request_id, comes_first):
    rest = {"jsonrpc": "2.0", "method": "tools/call", "params": {"id": 5, "arguments": {"a": 1, "id": 6}}}
    message = {"id": request_id, **rest} if comes_first else {**rest, "id": request_id}
    failure = Failure.too_large("The message", 1)

    assert Message.unreadable(failure, json.dumps(message).encode()).id == request_id
    assert Message.unreadable(failure, json.dumps(rest).encode()).id is None
