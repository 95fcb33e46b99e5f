"""What MCP lists and finds, and how much `reach mcp` takes."""

import asyncio
import json

import pytest

from reach_proxy.values import encode
from tests.limits.caps import cap
from tests.limits.clock import ends_after, until
from tests.limits.documents import MIB, padded
from tests.mcp.shop import STATELESS, post, request, tool_call
from tests.support.gateways import REACH, eventually, write_config
from tests.support.targets import Seen


def config(url, count=1):
    routes = [{"id": f"read_{n}", "description": "Read.", "target": "api", "effect": "read"} for n in range(count)]
    return {"targets": {"api": {"address": url}}, "routes": routes}


async def test_a_search_gives_8_tools_or_up_to_50(gateway):
    proxy, found = await gateway(config("127.0.0.1:1", 60)), []
    for limit in ({}, {"limit": 50}, {"limit": 51}):
        result = (await post(proxy, tool_call("search_tools", {"query": "read", **limit}))).json["result"]
        content = result["structuredContent"]
        found.append(content["error"]["code"] if result.get("isError") else len(content["tools"]))
    assert found == [8, 50, "invalid_params"]


async def test_a_client_may_keep_the_list_for_10_s(gateway):
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/list"}
    reply = await post(await gateway(config("127.0.0.1:1")), request("tools/list", {"_meta": STATELESS}), headers)
    assert reply.json["result"]["ttlMs"] == 10_000


def wide(count):
    return {f"f{number}": {"type": "string"} for number in range(count)}


def deep(levels):
    return {"a": {"type": "object", "properties": deep(levels - 1)} if levels > 1 else {"type": "string"}}


def fields_in(schema):
    return sum(1 + fields_in(field) for field in schema.get("properties", {}).values())


@pytest.mark.parametrize(("fields", "named"), [(wide(200), 200), (wide(201), 200), (deep(4), 4), (deep(5), 4)])
async def test_an_output_schema_names_200_fields_4_levels_deep(gateway, fields, named):
    content = {"application/json": {"schema": {"type": "object", "properties": fields}}}
    operation = {"operationId": "it", "responses": {"200": {"description": "It.", "content": content}}}
    document = {"openapi": "3.1.0", "info": {"title": "It", "version": "1"}, "paths": {"/": {"get": operation}}}
    api = {"address": "127.0.0.1:1", "openapi": "api.json", "expose": ["*"]}
    proxy = await gateway({"targets": {"api": api}}, {"api.json": document})
    [tool] = (await post(proxy, request("tools/list"))).json["result"]["tools"]
    assert fields_in(tool["outputSchema"]) == named


async def test_progress_comes_after_2_s(clock, gateway, target):
    api = await target(Seen.hang)
    proxy, message = await gateway(config(api.url)), tool_call("read_0", {}, {"progressToken": 1})
    headers = {"Accept": "application/json, text/event-stream"}
    call = asyncio.create_task(proxy.session.post(f"{proxy.url}/_reach/mcp", json=message, headers=headers))
    await until(lambda: api.seen)
    async with await ends_after(call, 2) as reply:
        assert b"notifications/progress" in await reply.content.readuntil(b"\n\n")


@pytest.fixture
async def stdio(tmp_path, target, many_files):
    """`reach mcp`, and its target."""
    api = await target()
    write_config(tmp_path, config(api.url))
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.DEVNULL}
    process = await asyncio.create_subprocess_exec(*REACH, "mcp", cwd=tmp_path, **pipes)
    cap(process.pid)
    yield process, api
    process.kill()
    await process.communicate()


async def test_a_line_may_have_16_mib(stdio):
    process, api = stdio
    start = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read_0","arguments":{"a":"'
    for size, key in ((16 * MIB, "result"), (16 * MIB + 1, "error")):
        process.stdin.write(padded(size, start, b'"}}}') + b"\n")
        assert (key in json.loads(await process.stdout.readline()), len(api.seen)) == (True, 1)


async def test_1000_requests_run_at_once(stdio):
    process, api = stdio
    api.script = Seen.hang
    messages = [tool_call("read_0", request_id=number) for number in range(1000)]
    process.stdin.write(b"\n".join([*map(encode, messages), encode(request("ping", request_id="next")), b""]))
    await eventually(lambda: len(api.seen) == 1000, 30)
    api.seen[0].send()
    first, second = [json.loads(await process.stdout.readline())["id"] for _ in range(2)]
    assert (first in range(1000), second) == (True, "next")
