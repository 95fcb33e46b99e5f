"""The official clients, over each way in."""

import asyncio
import json
import subprocess
from base64 import b64decode
from contextlib import asynccontextmanager
from pathlib import Path

import mcp
import pytest

from tests.mcp.shop import PIXEL, over_http, over_stdio
from tests.support.gateways import REACH, eventually, write_config
from tests.support.servers import SERVERS, node_with

VERSIONS = {"auto": "2026-07-28", "legacy": "2025-11-25"}
SIGNED = {"agents": {"laptop": {"key": "laptop-key", "signing_secret": "laptop-secret"}}}
STRAYING = """
    from typing import Literal
    from pydantic import BaseModel
    from reach_proxy import tool

    print("this must not reach the protocol's stream")

    class Node(BaseModel):
        state: Literal["open", "closed"]
        children: list["Node"]

    @tool(effect="read")
    def stray(value) -> Node:
        print("nor this")
        return value
"""
STRAYS = [{"state": 7, "children": None, "more": 1}, {}, [1], "text", None]


@pytest.fixture
def connect(shop, gateway, tmp_path):
    @asynccontextmanager
    async def connected(way, mode):
        if way == "http":
            client = over_http(await gateway(shop.config), mode)
        elif way == "stdio":
            client = over_stdio(mode=mode, cwd=write_config(tmp_path, shop.config))
        else:
            secrets = {"REACH_KEY": "laptop-key", "REACH_SIGNING_SECRET": "laptop-secret"}
            client = over_stdio("--url", (await gateway(shop.config | SIGNED)).url, mode=mode, env=secrets)
        async with client as entered:
            yield entered

    return connected


@pytest.mark.parametrize("mode", VERSIONS)
@pytest.mark.parametrize("way", ["http", "stdio", "bridge"])
async def test_the_python_client_lists_and_calls(connect, shop, way, mode):
    async with connect(way, mode) as client:
        assert client.protocol_version == VERSIONS[mode]
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        rejected = await client.call_tool("order_query", {"order_id": "SO404"})
        invalid = await client.call_tool("order_query", {})
        with pytest.raises(mcp.MCPError, match="did you mean 'order_query'"):
            await client.call_tool("order_qeury", {})
        found = await client.call_tool("order_query", {"order_id": "SO1", "note": "x"})
        spelled_oddly = await client.call_tool("order_query", {"order_id": " 刘"})
        label, invoice = await client.call_tool("label"), await client.call_tool("invoice")
        keyed = [await client.call_tool("refund", {"n": 10**30}, meta={"reach/idempotencyKey": "k"}) for _ in "12"]

    assert list(tools) == ["order_query", "label", "invoice", "refund", "slow_refund"]
    assert (tools["order_query"].annotations.read_only_hint, tools["refund"].annotations.read_only_hint) == (
        True,
        False,
    )
    assert rejected.is_error
    assert "No such order" in rejected.content[0].text
    assert invalid.is_error
    assert invalid.structured_content["error"]["fields"][0]["field"] == "order_id"
    assert found.structured_content == json.loads(found.content[0].text) == {"id": "SO1", "status": "已发货"}
    assert "ignored: note" in found.content[1].text
    assert spelled_oddly.structured_content["id"] == "%20%E5%88%98"
    assert [(each.type, b64decode(each.data)) for each in label.content] == [("image", PIXEL)]
    assert b64decode(invoice.content[0].resource.blob) == b"%PDF-1.7\xff"
    assert [each.structured_content for each in keyed] == [{"n": 10**30}] * 2
    assert [each.meta["reach/meta"]["source"] for each in keyed] == ["live", "replay"]
    assert sum(seen.target == "/refunds" for seen in shop.seen) == 1


@pytest.mark.parametrize(
    ("way", "mode"), [("http", "auto"), ("http", "legacy"), ("stdio", "auto"), ("bridge", "legacy")]
)
async def test_a_write_that_the_client_gave_up_on_is_not_sent_again(connect, shop, way, mode):
    async with connect(way, mode) as client:
        first = asyncio.create_task(client.call_tool("slow_refund", {"n": 1}))
        await eventually(lambda: shop.seen)
        first.cancel()
        await asyncio.wait([first])
        while_running = await client.call_tool("slow_refund", {"n": 1})
        await client.call_tool("label")
        shop.may_answer.set()
        while (again := await client.call_tool("slow_refund", {"n": 1})).is_error:
            assert again.structured_content["error"]["code"] == "in_progress"

    assert while_running.structured_content["error"]["code"] == "in_progress"
    assert (again.structured_content, again.meta["reach/meta"]["source"]) == ({"n": 1}, "replay")
    assert sum(seen.target == "/slow" for seen in shop.seen) == 1


@pytest.mark.parametrize(("way", "mode"), [("http", "auto"), ("http", "legacy"), ("bridge", "auto")])
async def test_a_slow_call_reports_progress(connect, shop, way, mode, monkeypatch):
    monkeypatch.setattr("reach_proxy.faces.mcp.server.PROGRESS_SECONDS", 0.01)
    heard = []

    async def listen(progress, total, message):
        heard.append(progress)
        if message == "Waiting for shop." and len(heard) > 2:
            shop.may_answer.set()

    async with connect(way, mode) as client:
        result = await client.call_tool("slow_refund", {"text": "x" * 200_000}, progress_callback=listen)

    assert result.structured_content == {"text": "x" * 200_000}
    assert heard == sorted(set(heard))


@pytest.mark.parametrize("mode", VERSIONS)
async def test_a_reply_may_stray_from_its_output_schema(gateway, mode):
    config = {"targets": {"my": {"protocol": "python", "module": "stray.py", "expose": "*"}}}
    async with over_http(await gateway(config, {"stray.py": STRAYING}), mode) as client:
        [tool] = (await client.list_tools()).tools
        results = [await client.call_tool("my_stray", {"value": value}) for value in STRAYS]

    assert tool.output_schema["properties"]["state"] == {"description": 'one of ["open","closed"]'}
    assert "state" in tool.output_schema["properties"]["children"]["items"]["properties"]
    assert [each.structured_content for each in results] == [*STRAYS[:2], *({"result": each} for each in STRAYS[2:])]


@pytest.mark.parametrize("way", ["http", "stdio", "bridge"])
async def test_the_typescript_client_lists_and_calls(shop, gateway, way):
    shop.config["targets"]["my"] = {"protocol": "python", "module": "stray.py", "expose": "*"}
    proxy = await gateway(shop.config, {"stray.py": STRAYING})
    source = ["--url", proxy.url] if way == "bridge" else ["--config", str(proxy.folder)]
    server = {"command": REACH[0], "args": [*REACH[1:], "mcp", *source], "cwd": str(proxy.folder)}
    server = {"url": f"{proxy.url}/_reach/mcp"} if way == "http" else server
    calls = [
        ["order_query", {"order_id": "SO404"}],
        ["nothing", {}],
        ["order_query", {"order_id": "SO1"}],
        ["label", {}],
    ]
    calls += [["my_stray", {"value": value}] for value in STRAYS]
    command = [
        node_with("@modelcontextprotocol/sdk"),
        Path(__file__).with_name("client.mjs"),
        SERVERS,
        json.dumps(server),
        json.dumps(calls),
    ]

    seen = json.loads(await asyncio.to_thread(subprocess.check_output, command, timeout=120))

    rejected, unknown, found, label, *strays = seen["results"]
    assert (len(seen["tools"]), seen["errors"]) == (6, [])
    assert "outputSchema" in seen["tools"][-1]
    assert (rejected["isError"], unknown) == (True, {"thrown": -32602})
    assert found["structuredContent"] == {"id": "SO1", "status": "已发货"}
    assert label["content"][0]["mimeType"] == "image/png"
    assert [each["isError"] for each in strays] == [False] * len(STRAYS)
