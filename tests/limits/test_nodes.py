"""What a hub takes from nodes and services, and a node from its hub."""

import asyncio
from collections import Counter

import pytest

from reach_proxy.call import Call
from reach_proxy.faces.hub import leases, registry
from reach_proxy.protocols.node import wire
from tests.limits.clock import ends_after, until
from tests.limits.documents import MIB, nested, padded
from tests.nodes.support import TOKEN, hub_config, node_config, tools_of
from tests.nodes.test_nodes import offer, scripted_node
from tests.support.gateways import eventually
from tests.support.servers import free_port

pytestmark = pytest.mark.filterwarnings("ignore:Sending a large body")


def register(hub, name="prices", **keys):
    return hub.admin("POST", "/services/register", {"name": name, "address": "http://127.0.0.1:1", **keys}, TOKEN)


@pytest.fixture
async def hub(gateway):
    return await gateway(hub_config(["127.0.0.1/32"]))


@pytest.mark.parametrize(
    ("key", "last", "beyond"),
    [
        ("lease_ms", 1000, 999),
        ("lease_ms", 86_400_000, 86_400_001),
        ("routes", *([{"id": f"r{number}"} for number in range(count)] for count in (200, 201))),
    ],
    ids=["shortest lease", "longest lease", "routes"],
)
async def test_what_a_service_may_register(hub, key, last, beyond):
    assert [(await register(hub, **{key: value})).status for value in (last, beyond)] == [200, 400]


async def test_a_service_has_60_s_and_a_dropped_nodes_routes_10_minutes(clock, hub):
    hub.pipeline.store.clock = clock.time
    await register(hub)
    socket, _ = await scripted_node(hub, offer("pay"))
    await socket.close()

    async def lists(*names):
        return set(await tools_of(hub)) == set(names)

    for seconds, before, after in ((58, ["prices", "pay"], ["pay"]), (536, ["pay"], [])):
        hub.pipeline.store.clock = lambda now=hub.pipeline.store.clock, seconds=seconds: now() + seconds
        await clock.skip(1.5)
        assert await lists(*before)
        await clock.skip(2.5)
        await until(lambda after=after: lists(*after))


@pytest.fixture
def room_for_three(monkeypatch):
    for module in (leases, registry):
        monkeypatch.setattr(module, "MAX_REGISTRATIONS", 3)


@pytest.mark.usefixtures("room_for_three")
async def test_a_hub_takes_a_bounded_number_of_nodes_and_services(hub):
    nodes = [await scripted_node(hub, offer("pay")) for _ in range(4)]
    assert [type(wire.from_hub(answer)) for _, answer in nodes] == [wire.Welcome] * 3 + [wire.Refusal]
    assert [(await register(hub, name)).status for name in "abc"] == [200, 200, 429]
    for socket, _ in nodes:
        await socket.close()


async def test_a_node_may_offer_5000_routes(capped):
    hub = await capped(hub_config())
    for count, kind in ((5001, wire.Refusal), (5000, wire.Welcome)):
        socket, answer = await scripted_node(hub, *(offer(f"r{number}") for number in range(count)))
        assert (type(wire.from_hub(answer)), len(await tools_of(hub))) == (kind, 5000 * (kind is wire.Welcome))
        await socket.close()


@pytest.mark.usefixtures("many_files")
async def test_a_node_runs_1000_calls_from_a_hub_even_in_a_burst(gateway, node, target):
    async def hold(seen):
        await release.wait()
        seen.send()

    release, wms = asyncio.Event(), await target(hold)
    hub = await gateway(hub_config(overrides={"*": {"retries": 0}}))
    await node(node_config(wms.url, params={}), hub)
    calls = [asyncio.create_task(hub.pipeline.handle(Call("test", tool="stock"))) for _ in range(1001)]
    await eventually(lambda: len(wms.seen) + sum(call.done() for call in calls) >= 1001, 30)
    release.set()
    codes = Counter(result.error and result.error.code for result in await asyncio.gather(*calls))
    assert codes == {None: 1000, "rate_limited": 1}


async def test_params_may_have_16_mib_and_results_96(capped, node, target):
    hub, wms = await capped(hub_config(limits={"request_bytes": 17 * MIB})), await target()
    settings = node_config(wms.url, params={"properties": {"a": {}}}) | {"limits": {"reply_bytes": 97 * MIB}}
    await node(settings, hub)
    assert [(await hub.tool("stock", padded(16 * MIB + more))).status for more in (0, 1)] == [200, 413]
    for size, status in ((96 * MIB, 200), (96 * MIB + 1, 413)):
        wms.script = lambda seen, size=size: seen.send(padded(size))
        assert (await hub.tool("stock")).status == status


async def test_200_levels_cross_to_a_node_and_back(hub, node, target):
    wms = await target(lambda seen: seen.send(seen.body))
    await node(node_config(wms.url), hub)
    assert nested(200) in (await hub.tool("reserve", nested(200))).body
    wms.script = lambda seen: seen.send(nested(201))
    assert (await hub.tool("stock", {"sku": "A1"})).code == "too_large"


async def test_the_hubs_and_the_nodes_dropped_names_are_100_together(gateway, node, target):
    params = {"properties": {f"n{number}": {} for number in range(60)}}
    route = {"id": "it", "target": "site", "effect": "read", "params": params, "request": {"operation": "stock"}}
    hub = await gateway(hub_config(targets={"site": {"protocol": "node"}}, routes=[route]))
    await node(node_config((await target()).url, params={"properties": {"sku": {}}}), hub)
    for at_the_hub in (40, 41):
        given = {f"h{number}": 1 for number in range(at_the_hub)} | dict.fromkeys(params["properties"], 1)
        assert (await hub.tool("it", given)).meta["dropped"] == list(given)[:100]


async def test_a_silent_node_is_dropped_after_22_and_a_half_seconds(clock, hub):
    socket, _ = await scripted_node(hub, offer("pay", budget_ms=60_000), autoping=False)
    call = asyncio.create_task(hub.tool("pay"))
    await socket.receive_bytes()
    assert "dropped" in (await ends_after(call, 22.5, late=2)).error["message"]
    await socket.close()


async def test_a_nodes_pause_before_it_dials_again_grows_to_10_s(clock, node, caplog):
    await node(node_config("http://127.0.0.1:1"), f"http://127.0.0.1:{free_port()}", waits=False)

    def pauses():
        return [record.args[-1] for record in caplog.records if "trying again" in record.msg]

    for count, most in enumerate((0.25, 0.5, 1, 2, 4, 8, 10, 10), 1):
        await until(lambda count=count: len(pauses()) == count)
        assert most / 2 <= pauses()[-1] <= most
        await clock.skip(pauses()[-1] + 0.001)
