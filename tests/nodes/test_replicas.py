"""Replicas that share only a real Redis."""

import pytest

from tests.jobs.support import RESULT, SHAPED, SHORT, Reports, config
from tests.nodes.support import TOKEN, hub_config, tools_of
from tests.support.gateways import eventually
from tests.support.servers import free_port, program, running


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("redis")
    with running([program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--dir", folder], port):
        yield f"redis://127.0.0.1:{port}"


async def test_a_service_registers_with_one_and_serves_the_other(gateway, target, redis):
    first, second = [await gateway(hub_config(["127.0.0.1"], redis=f"{redis}/0")) for _ in range(2)]
    prices = await target(lambda seen: seen.send({"price": 5}))
    await first.admin("POST", "/services/register", {"name": "prices", "address": prices.url}, TOKEN)
    await eventually(lambda: tools_of(second))
    assert (await second.tool("prices")).data == {"price": 5}


async def test_a_job_starts_on_one_and_ends_on_the_other(gateway, target, redis):
    server = await target(reports := Reports())
    first, second = [await gateway(config(server.url, {"redis": f"{redis}/1"})) for _ in range(2)]
    url = (await first.tool("report", {}, SHORT)).data["url"]
    assert (await second.tool("report", {}, SHORT)).data["url"] == url
    reports.status = RESULT
    assert (await second.get(url)).data == SHAPED
    assert len(reports.starts) == 1
