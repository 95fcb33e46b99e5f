import asyncio
from decimal import Decimal

import pytest

from reach_proxy.faces import hub as hub_face
from reach_proxy.protocols.node import wire
from reach_proxy.values import encode
from tests.nodes.support import TOKEN, hub_config, node_config, tools_of
from tests.support.gateways import eventually, write_config

SKU = {"sku": "A1"}
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def echo(seen):
    seen.send(seen.body)


async def test_a_nodes_routes_are_the_hubs_tools(gateway, node, target):
    hub = await gateway(hub_config())
    await node(node_config((await target(echo)).url), hub)
    tools = await tools_of(hub)
    assert [tools[name]["annotations"]["readOnlyHint"] for name in ("stock", "reserve")] == [True, False]
    assert (tools["stock"]["description"], tools["stock"]["inputSchema"]["required"]) == ("Count stock.", ["sku"])
    numbers = {"amount": Decimal("12345678901234567890.10"), "count": 10**30, "text": "库存"}
    answer = await hub.tool("reserve", numbers)
    assert encode(answer.data) == encode(numbers)
    assert answer.meta["node"] == "plant"


async def test_calls_share_the_connection_and_answer_in_any_order(gateway, node, target):
    async def last_first(seen):
        await eventually(lambda: len(wms.seen) == 30)
        await asyncio.sleep((30 - int(seen.json["sku"])) / 1000)
        echo(seen)

    hub, wms = await gateway(hub_config()), await target(last_first)
    await node(node_config(wms.url), hub)
    answers = await asyncio.gather(*(hub.tool("stock", {"sku": number}) for number in range(30)))
    assert [answer.data for answer in answers] == [{"sku": str(number)} for number in range(30)]


async def test_the_hubs_policy_applies(gateway, node, target):
    overrides = {"*": {"mask": "phone"}, "st*": {"mask": ["sku"]}, "reserve": {"requires_approval": True}}
    agents = {"a": {"key": "key-a"}, "b": {"key": "key-b", "scopes": ["stock"]}}
    top = {"agents": agents, "admin": {"token": "admin-token"}, "approval": {"wait_ms": 0}}
    hub, wms = await gateway(hub_config(overrides=overrides, **top)), await target(lambda seen: seen.send(reply))
    await node(node_config(wms.url), hub)
    reply = {"phone": "138", "sku": "A1", "count": 3}
    assert (await hub.tool("reserve", {}, {"X-AR-Key": "key-b"})).code == "forbidden"
    assert (await hub.tool("reserve", {}, {"X-AR-Key": "key-a"})).code == "approval_required"
    assert not wms.seen
    assert (await hub.tool("stock", SKU, {"X-AR-Key": "key-b"})).data == {"phone": "***", "sku": "***", "count": 3}


async def test_the_hubs_agents_stay_apart_on_the_node(gateway, node, target):
    hub, wms = await gateway(hub_config(agents={name: {"key": f"key-{name}"} for name in "ab"})), await target(echo)
    await node(node_config(wms.url, cache={"ttl_ms": 60_000}), hub)
    sources = [(await hub.tool("stock", SKU, {"X-AR-Key": f"key-{name}"})).headers["X-AR-Source"] for name in "aba"]
    assert sources == ["live", "live", "cache"]
    for name in "ab":
        assert (await hub.tool("reserve", {}, {"X-AR-Key": f"key-{name}", "Idempotency-Key": "k"})).status == 200
    assert [seen.headers["Idempotency-Key"] for seen in wms.seen[2:]] == ["k", "k"]


async def test_a_node_with_agents_of_its_own_holds_the_hubs_to_them(gateway, node, target):
    hub = await gateway(hub_config(agents={name: {"key": f"key-{name}"} for name in "ab"}))
    await node(node_config((await target(echo)).url) | {"agents": {"a": {"key": "x", "scopes": "stock"}}}, hub)
    calls = [("stock", "a"), ("reserve", "a"), ("stock", "b")]
    codes = [(await hub.tool(tool, SKU, {"X-AR-Key": f"key-{name}"})).code for tool, name in calls]
    assert codes == [None, "forbidden", "forbidden"]


@pytest.mark.parametrize(
    ("status", "code", "sends"), [(409, "rejected", 1), (500, "outcome_unknown", 1), (429, "unavailable", 2)]
)
async def test_a_nodes_verdict_on_a_write_keeps_its_meaning(gateway, node, target, status, code, sends):
    hub, wms = await gateway(hub_config()), await target(lambda seen: seen.send({"message": "no stock"}, status))
    for name in ("one", "two"):
        await node(node_config(wms.url), hub, name=name)
    for _ in range(2):
        error = (await hub.tool("reserve", SKU, {"Idempotency-Key": "k"})).error
        assert (error["code"], error["upstream_status"], error["detail"]) == (code, status, {"message": "no stock"})
        assert error["message"].count("Do not repeat it") == (code == "outcome_unknown")
    assert len(wms.seen) == sends


async def test_invalid_params_on_the_node_spend_no_key(gateway, node, target):
    hub, wms = await gateway(hub_config()), await target()
    await node(node_config(wms.url, effect="write", request={"path": "/stock/{sku}"}), hub)
    error = (await hub.tool("stock", {"sku": ".."}, {"Idempotency-Key": "k"})).error
    assert (error["code"], error["fields"][0]["field"]) == ("invalid_params", "sku")
    assert (await hub.tool("stock", SKU, {"Idempotency-Key": "k"})).status == 200


async def test_a_write_that_never_left_one_node_goes_to_another(gateway, node, target):
    hub, wms, gone = await gateway(hub_config()), await target(echo), await target()
    await gone.stop()
    await node(node_config(gone.url), hub, name="cut-off")
    assert (await hub.tool("reserve")).code == "unavailable"
    await node(node_config(wms.url), hub, name="sound")
    assert {(await hub.tool("reserve", {"n": n})).meta["node"] for n in range(10)} == {"sound"}
    assert len(wms.seen) == 10


async def test_when_a_node_drops(gateway, node, target):
    hub, stuck, sound = await gateway(hub_config()), await target(lambda seen: seen.hang()), await target(echo)
    first = await node(node_config(stuck.url), hub, name="one")
    read, write = (asyncio.create_task(hub.tool(name, SKU)) for name in ("stock", "reserve"))
    await eventually(lambda: len(stuck.seen) == 2)
    second = await node(node_config(sound.url), hub, name="two")
    await first.stop()
    assert ((await read).meta["node"], (await write).code) == ("two", "outcome_unknown")
    assert (await hub.tool("reserve", SKU)).code == "outcome_unknown"
    assert len(sound.seen) == 1
    await second.stop()
    assert (await hub.tool("stock", SKU)).code == "unavailable"
    assert (await hub.tool("reserve", {"other": 1})).code == "unavailable"


async def test_a_node_that_stops_cleanly_finishes_its_calls(gateway, node, target):
    may_answer = asyncio.Event()

    async def slowly(seen):
        await may_answer.wait()
        echo(seen)

    hub, wms = await gateway(hub_config()), await target(slowly)
    plant = await node(node_config(wms.url), hub)
    write = asyncio.create_task(hub.tool("reserve", SKU))
    await eventually(lambda: wms.seen)
    stopping = asyncio.create_task(plant.stop(grace=30))
    assert (await hub.tool("reserve", {"late": 1})).code == "unavailable"
    may_answer.set()
    await stopping
    assert (await write).data == SKU


async def test_the_budget_and_a_callers_leaving_reach_the_nodes_target(gateway, node, target):
    hub, wms = await gateway(hub_config()), await target(lambda seen: seen.hang())
    plant = await node(node_config(wms.url), hub)
    read = asyncio.create_task(hub.tool("stock", SKU, {"X-AR-Timeout-Ms": "25000"}))
    await eventually(lambda: wms.seen)
    assert [15 < call.budget.seconds < 25 for call in plant.pipeline.recorder.live] == [True]
    read.cancel()
    await eventually(lambda: wms.open_connections == 0)
    assert (await hub.tool("stock", SKU, {"X-AR-Timeout-Ms": "200"})).code == "timeout"


async def test_one_node_serves_each_replica(gateway, node, target):
    first = await gateway(hub_config())
    second = await gateway(hub_config(), state_dir=first.state_dir)
    await node(node_config((await target(echo)).url), first, second)
    assert [(await hub.tool("stock", SKU)).data for hub in (first, second)] == [SKU, SKU]


async def test_a_restarted_hub_knows_the_routes_before_the_node_is_back(gateway, node, target):
    first = await gateway(hub_config())
    await node(node_config((await target(echo)).url), first)
    await first.stop()
    assert (await (await gateway(hub_config(), state_dir=first.state_dir)).tool("stock", SKU)).code == "unavailable"


async def test_a_configured_route_is_never_replaced_and_can_use_a_node(gateway, node, target):
    own, wms = await target(lambda seen: seen.send({"from": "hub"})), await target(echo)
    wrapper = {"id": "count", "target": "site", "effect": "read", "response": {"data": "sku"}}
    hub = await gateway(
        hub_config(
            targets={"own": {"address": own.url}, "site": {"protocol": "node", "nodes": "pl*"}},
            routes=[
                {"id": "reserve", "target": "own"},
                wrapper | {"request": {"operation": "stock", "body": {"sku": "{item}"}}},
            ],
        )
    )
    await node(node_config(wms.url), hub, name="other")
    assert (await hub.tool("count", {"item": "A1"})).code == "unavailable"
    await node(node_config(wms.url), hub)
    assert list(await tools_of(hub)) == ["reserve", "count"]
    assert (await hub.tool("reserve")).data == {"from": "hub"}
    assert (await hub.tool("count", {"item": "A1"})).data == "A1"


async def test_the_hub_can_poll_a_job_behind_a_node(gateway, node, target):
    wms = await target(lambda seen: seen.send({"ticket": "T1", "done": len(wms.seen) > 2, "asked": seen.json}))
    poll = {"request": {"operation": "stock", "body": {"sku": "{ticket}"}}, "until": "done", "interval_ms": 10}
    route = {"id": "slow", "target": "site", "request": {"operation": "reserve"}, "poll": poll}
    hub = await gateway(hub_config(targets={"site": {"protocol": "node"}}, routes=[route]))
    await node(node_config(wms.url), hub)
    assert (await hub.tool("slow")).data["asked"] == {"sku": "T1"}
    assert list(await tools_of(hub)) == ["slow", "reach_job"]


async def test_a_message_past_a_limit_fails_its_call_and_not_the_connection(gateway, node, target):
    hub = await gateway(hub_config(limits={"reply_bytes": 1000}))
    wms = await target(lambda seen: seen.send({"filler": "x" * int(seen.json["sku"])}))
    await node(node_config(wms.url) | {"limits": {"request_bytes": 500}}, hub)
    assert (await hub.tool("reserve", {"sku": "0" * 2_000_000})).code == "too_large"
    assert (await hub.tool("stock", {"sku": "2000000"})).code == "too_large"
    assert (await hub.tool("stock", {"sku": "1"})).data == {"filler": "x"}


async def test_large_values_cross_whole(gateway, node, target):
    hub, params = await gateway(hub_config()), {"text": "x" * 9_000_000}
    await node(node_config((await target(echo)).url), hub)
    assert (await hub.tool("reserve", params)).data == params


def offer(name, **more):
    return {"id": name, "effect": "write", "budget_ms": 20_000, "schema": {}} | more


async def scripted_node(hub, *offers, **options):
    socket = await hub.session.ws_connect(hub.admin_url + wire.NODES_PATH, headers=BEARER, **options)
    await socket.send_bytes(encode({"type": "hello", "name": "scripted", "routes": offers, "max_bytes": 1000}))
    return socket, await socket.receive_bytes()


async def test_what_a_node_offers_is_only_data(gateway, monkeypatch):
    monkeypatch.setenv("HUB_ONLY", "the hub's own")
    hub = await gateway(hub_config())
    extras = {"protocol": "python", "match": {"path": "/*"}, "description": "${HUB_ONLY}"}
    faulty = [offer("no spaces"), offer("reach_job"), offer("late", budget_ms=-500)]
    faulty += [offer("odd", schema={"properties": 3}), offer("far", schema={"$ref": (hub.folder / "x").as_uri()})]
    socket, welcome = await scripted_node(hub, offer("plain", **extras), *faulty)
    assert set(wire.from_hub(welcome).refused) == {each["id"] for each in faulty}
    assert {name: tool["description"] for name, tool in (await tools_of(hub)).items()} == {"plain": "${HUB_ONLY}"}
    assert (await hub.get("/anything")).code == "no_route"
    await socket.close()


@pytest.mark.parametrize(
    "frame", [b"[", {"type": "outcome", "fault": {"code": "new_code", "message": "hm", "sent": False}}]
)
async def test_an_answer_that_cannot_be_understood_leaves_a_write_unknown(gateway, frame):
    hub = await gateway(hub_config())
    socket, _ = await scripted_node(hub, offer("pay"))
    call = asyncio.create_task(hub.tool("pay"))
    request = wire.from_hub(await socket.receive_bytes())
    await socket.send_bytes(frame if isinstance(frame, bytes) else encode(frame | {"id": request.id}))
    assert (await call).code == "outcome_unknown"
    await socket.close()


async def test_a_silent_node_is_found_by_the_heartbeat(gateway, monkeypatch):
    monkeypatch.setattr(wire, "HEARTBEAT_SECONDS", 1)
    hub = await gateway(hub_config())
    socket, _ = await scripted_node(hub, offer("pay"), autoping=False)
    error = (await hub.tool("pay")).error
    assert (error["code"], "dropped" in error["message"]) == ("outcome_unknown", True)
    await socket.close()


async def test_a_new_token_ends_the_connections_of_the_old(gateway, node, target, monkeypatch):
    monkeypatch.setattr(hub_face, "REFRESH_SECONDS", 0.02)
    hub = await gateway(hub_config())
    plant = await node(node_config((await target(echo)).url), hub)
    write_config(hub.folder, {"registration": {"token": "another"}})
    await hub.service.reload()
    await eventually(lambda: not plant.uplinks[0].is_connected)
    assert (await hub.tool("stock", SKU)).code == "unavailable"


async def test_the_hub_needs_its_own_token_and_is_off_without_one(gateway):
    hub, plain = await gateway(hub_config(admin={"token": "admin-token"})), await gateway({"routes": []})
    for method, path in (("GET", wire.NODES_PATH), ("POST", "/services/register"), ("DELETE", "/services/x")):
        assert [(await hub.admin(method, path, token=token)).status for token in (None, "admin-token")] == [401, 401]
        assert (await plain.admin(method, path, token=TOKEN)).status == 404


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize("kind", ["application/json", "text/plain"])
async def test_the_hubs_mask_covers_a_nodes_failures(gateway, node, target, status, kind):
    words = "no customer has 13800001111"
    body = words.encode() if kind == "text/plain" else {"message": words, "phone": "13800001111"}
    hub = await gateway(hub_config(overrides={"*": {"mask": "phone"}}))
    await node(node_config((await target(lambda seen: seen.send(body, status, kind))).url), hub)
    for _ in ("sent", "replayed"):
        answer = await hub.tool("reserve", {}, {"Idempotency-Key": "k"})
        assert answer.error["upstream_status"] == status
        assert b"13800001111" not in answer.body


async def test_an_odd_schema_spoils_no_other_tool(gateway_process):
    schemas = [
        {"$ref": "#"},
        {"allOf": [{"$ref": "#"}]},
        {"properties": {"a": {"$ref": "#/properties/a"}}},
        {"properties": {"a": True, "b": False}, "required": ["c"]},
        {"properties": {"a": {"pattern": "("}}},
        {"patternProperties": {"\\p{L}+": {}}},
        {"type": "array"},
        {"$schema": "urn:unknown"},
    ]
    hub, odd = await gateway_process(hub_config()), [offer(f"odd{n}", schema=each) for n, each in enumerate(schemas)]
    socket, _ = await scripted_node(hub, *odd, offer("plain"))
    await socket.close()
    assert "plain" in await tools_of(hub)
    for each in odd:
        assert (await hub.tool(each["id"], {"a": 1})).code in ("no_route", "invalid_params", "unavailable")


async def test_a_hello_that_cannot_be_read_is_refused_with_the_reason(gateway):
    hub, deep = await gateway(hub_config()), {}
    for _ in range(300):
        deep = {"not": deep}
    for faulty, reason in ((offer("x", effect="maybe"), "effect"), (offer("x", schema=deep), "deeper")):
        socket, answer = await scripted_node(hub, faulty)
        assert reason in wire.from_hub(answer).reason
        await socket.close()
    assert not await tools_of(hub)


async def test_a_nodes_rate_limit_does_not_count_as_its_failing(gateway, node, target):
    hub = await gateway(hub_config())
    await node(node_config((await target(echo)).url, rate="1/h"), hub)
    answers = [await hub.tool("stock", SKU) for _ in range(25)]
    assert [answer.code for answer in answers] == [None] + ["rate_limited"] * 24
    assert int(answers[-1].headers["Retry-After"]) > 3000
