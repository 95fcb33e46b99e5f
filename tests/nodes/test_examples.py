"""The manual's examples, with the node as a real `reach node`."""

import json
import re
import signal
import subprocess

import pytest

from tests.nodes.support import TOKEN, tools_of
from tests.support.gateways import REACH, ROOT, eventually, reach, write_config

PAGE = (ROOT / "docs/nodes.md").read_text()
HUB, NODE, WRAPPING_HUB = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(autouse=True)
async def warehouse(target, monkeypatch):
    server = await target(lambda seen: seen.send({"count": 3, "phone": "138"}))
    for name, value in {"REACH_REGISTRATION_TOKEN": TOKEN, "SERVICE_RANGE": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("WAREHOUSE_URL", server.url)
    return server


async def test_one_node_serves_both_hubs_and_stops_cleanly(gateway, tmp_path):
    hub, wrapping = await gateway(HUB), await gateway(WRAPPING_HUB)
    hubs = ["--hub", hub.admin_url, "--hub", wrapping.admin_url.replace("http", "ws") + "/"]
    node = subprocess.Popen([*REACH, "node", *hubs, "--name", "plant-1"], cwd=write_config(tmp_path / "node", NODE))

    async def both_answer():
        answers = [await hub.tool("stock", {"sku": "A1"}), await wrapping.get("/articles/A1/count")]
        return all(answer.status == 200 for answer in answers) and answers

    try:
        offered, wrapped = await eventually(both_answer, 90)
        assert (offered.data, offered.meta["node"], wrapped.json) == ({"count": 3, "phone": "***"}, "plant-1", 3)
        assert list(await tools_of(wrapping)) == ["article_count"]
        node.send_signal(signal.SIGHUP)
        write_config(tmp_path / "node", NODE.replace("id: stock", "id: supply"))

        async def is_reloaded():
            return (await hub.tool("supply", {"sku": "A1"})).status == 200

        await eventually(is_reloaded, 60)
        node.send_signal(signal.SIGTERM)
        await eventually(lambda: node.poll() is not None, 60)
        assert (node.returncode, (await hub.tool("supply", {"sku": "A1"})).code) == (0, "unavailable")
    finally:
        node.kill()
        node.wait()


async def test_the_service_example(gateway, warehouse):
    hub = await gateway(HUB)
    body = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1]) | {"address": warehouse.url}
    assert (await hub.admin("POST", "/services/register", body, TOKEN)).status == 200
    assert (await hub.tool("quote", {"sku": "A1"})).data == {"count": 3, "phone": "***"}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--hub", "ftp://hub"], "--hub should look like"),
        (["--hub", ","], "names no hub"),
        (["--hub", "127.0.0.1:1", "--token", " "], "needs the hub's"),
    ],
)
def test_a_mistaken_command_says_why(tmp_path, arguments, complaint):
    done = reach("node", *arguments, cwd=write_config(tmp_path, NODE))
    assert (done.returncode, complaint in done.stderr) == (1, True)
