"""The size of a file, the range of a setting, and the time that a stop takes."""

import asyncio

import pytest
from aiohttp import ClientError

from reach_proxy.config.problems import ConfigError
from reach_proxy.config.settings import Settings
from tests.limits.clock import ends_after, until
from tests.limits.documents import MIB
from tests.support.gateways import eventually
from tests.support.targets import Seen

ROUTES = {"targets": {"api": {"address": "127.0.0.1:1"}}, "routes": [{"id": "it", "target": "api"}]}


async def test_a_file_may_have_64_mib(capped):
    def file_of(size):
        return b"routes: []\n#".ljust(size, b"x")

    proxy = await capped(ROUTES, files={"routes/more.yaml": file_of(64 * MIB)})
    assert [tool["name"] for tool in (await proxy.get("/_reach/tools")).json["tools"]] == ["it"]
    (proxy.folder / "next").write_bytes(file_of(64 * MIB + 1))
    (proxy.folder / "next").rename(proxy.folder / "routes/more.yaml")
    await eventually(lambda: f"over the limit of {64 * MIB} bytes" in proxy.log, 60)
    assert (await proxy.get("/_reach/tools")).status == 200


@pytest.mark.parametrize(
    ("key", "settings", "last", "beyond"),
    [
        ("max_bytes", lambda value: {"audit": {"max_bytes": value}}, MIB, MIB - 1),
        ("count", lambda value: {"alerts": [{"id": "a", "count": value, "window_ms": 1}]}, 10_000, 10_001),
    ],
)
async def test_the_range_of_a_setting(gateway, key, settings, last, beyond):
    await gateway(ROUTES | settings(last))
    with pytest.raises(ConfigError, match=key):
        await gateway(ROUTES | settings(beyond))


async def test_running_calls_have_25_s_at_a_stop(clock, gateway, target):
    api = await target(Seen.hang)
    proxy = await gateway({**ROUTES, "targets": {"api": {"address": api.url}}})
    table = proxy.pipeline.table
    table.settings = table.settings.model_copy(update={"shutdown_grace_ms": Settings().shutdown_grace_ms})
    calls = [asyncio.create_task(proxy.tool("it", {"n": number})) for number in range(2)]
    await until(lambda: len(api.seen) == 2)
    stopping = asyncio.create_task(proxy.service.stop())
    await clock.skip(24.9)
    api.seen[0].send()
    assert (await calls.pop(api.seen[0].json["n"])).status == 200
    [cut] = await ends_after(asyncio.gather(*calls, return_exceptions=True), 0.1, late=0.3)
    assert isinstance(cut, ClientError)
    while not stopping.done():
        await clock.skip(0.05)
