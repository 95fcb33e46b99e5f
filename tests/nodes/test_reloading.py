import asyncio

from tests.nodes.support import TOKEN, hub_config, node_config, tools_of
from tests.support.gateways import eventually, write_config


async def test_a_nodes_reload_changes_the_hubs_tools_and_fails_no_call(gateway, node, target):
    released = asyncio.Event()

    async def script(seen):
        if "slow" in seen.json:
            await released.wait()
        seen.send({"done": True})

    wms, hub = await target(script), await gateway(hub_config())
    plant = await node(config := node_config(wms.url), hub)
    write = asyncio.create_task(hub.tool("reserve", {"slow": True}))
    await eventually(lambda: wms.seen)

    config["routes"][1]["id"] = "book"
    write_config(plant.folder, config)
    await plant.reloader.reload()

    async def is_offered():
        assert (await hub.tool("stock", {"sku": "A1"})).status == 200
        return (await hub.tool("book")).status == 200

    await eventually(is_offered)
    released.set()
    assert (await write).data == {"done": True}

    async def is_withdrawn():
        assert await is_offered()
        return set(await tools_of(hub)) == {"stock", "book"}

    await eventually(is_withdrawn)


async def test_a_reload_that_changes_no_offer_keeps_the_connection(gateway, node, target):
    old, new, hub = await target(), await target(), await gateway(hub_config())
    plant = await node(node_config(old.url), hub)
    uplinks = plant.uplinks
    write_config(plant.folder, node_config(new.url))
    await plant.reloader.reload()
    await hub.tool("reserve")
    assert (plant.uplinks, len(old.seen), len(new.seen)) == (uplinks, 0, 1)


async def test_turning_registration_on_asks_for_a_restart(gateway, target):
    config = node_config((await target()).url)
    plain = await gateway(config)
    write_config(plain.folder, config | hub_config())
    await plain.service.reload()
    assert plain.service.reloader.awaiting_restart == ["registration"]


async def test_the_tokens_scheme_may_be_in_lower_case(gateway):
    hub = await gateway(hub_config())
    headers = {"Authorization": f"bearer {TOKEN}"}
    assert (await hub.send("DELETE", "/services/none", None, headers, hub.admin_url)).code == "no_route"
