"""The examples in docs/mcp.md and docs/python.md."""

import asyncio
import json
import os
import re
import subprocess
import sys

import pytest

from tests.mcp.shop import over_stdio
from tests.support.gateways import ROOT


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def act_as_a_model(seen):
    """Calls the first tool, and then says what it returned."""
    last = seen.json["messages"][-1]
    if last["role"] == "tool":
        message = {"content": json.loads(last["content"])["data"]["id"]}
    else:
        function = {"name": seen.json["tools"][0]["function"]["name"], "arguments": '{"order_id": "SO1"}'}
        message = {"tool_calls": [{"id": "1", "type": "function", "function": function}]}
    seen.send({"choices": [{"message": {"role": "assistant", **message}}]})


@pytest.mark.parametrize(
    ("page", "number", "printed"),
    [("mcp.md", 0, "SO1"), ("python.md", 0, "3.30"), ("python.md", 1, "SO1"), ("python.md", 2, "SO1")],
)
async def test_each_program_runs(shop, gateway, target, tmp_path, page, number, printed):
    program = examples(page, "python")[number].replace("http://127.0.0.1:8080", (await gateway(shop.config)).url)
    model = {"OPENAI_BASE_URL": (await target(act_as_a_model)).url, "OPENAI_API_KEY": "none", "NO_PROXY": "*"}
    command, environment = [sys.executable, "-c", program], {**os.environ, **model}

    output = await asyncio.to_thread(subprocess.check_output, command, cwd=tmp_path, env=environment, timeout=120)

    assert output.decode().strip() == printed


@pytest.mark.parametrize("name", ["standalone", "bridged"])
async def test_a_desktop_client_reaches_a_module_of_functions(gateway, name):
    config = examples("python.md", "yaml")[0] + "agents: {desk: {key: the-agents-key}}"
    proxy = await gateway(config, {"prices.py": examples("python.md", "python")[0].partition("with Gateway")[0]})
    written = examples("mcp.md", "json")[0].replace("/srv/reach", str(proxy.folder))
    server = json.loads(written.replace("http://127.0.0.1:8080", proxy.url))["mcpServers"][name]

    async with over_stdio(*server["args"][1:], env=server.get("env")) as client:
        result = await client.call_tool("prices_total", {"price": "1.10", "count": 3})

    assert (server["command"], server["args"][0], result.content[0].text) == ("reach", "mcp", "3.30")
