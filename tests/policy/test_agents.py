"""Who may call, and what."""

import asyncio
import time

import pytest

from reach_proxy.policy.signing import sign
from tests.support.simulation import Act, simulated, two_targets

AGENTS = """
    admin: {token: admin-token}
    agents:
      support: {key: [old-key, new-key], scopes: [order_*], asserts_user: true, values: {region: eu}}
      batch: {key: batch-key}
      signer: {key: signer-key, signing_secret: shared-secret}
"""
SUPPORT = {"X-AR-Key": "new-key"}


@pytest.fixture
def guarded(gateway, target):
    async def start(top=AGENTS, state_dir=None):
        api = await target()
        routes = f"""
    targets: {{api: {{address: "{api.url}"}}}}
    routes:
      - {{id: order_any, target: api, match: {{path: /*}}}}
      - {{id: payroll, target: api, effect: read}}
      - id: order_mine
        target: api
        match: {{path: "/customers/{{customer}}", methods: [GET]}}
        params: {{required: [customer], properties: {{region: {{}}, limit: {{type: integer}}}}}}
        bind: {{customer: user, region: values.region}}
        allow: "params.limit <= `10` || user == 'boss'"
        """
        return await gateway(top + routes, state_dir=state_dir), api

    return start


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:3000"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "orders.internal"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
async def test_without_agents_only_local_programs_may_call(guarded, headers, status):
    proxy, api = await guarded("    allowed_hosts: [orders.internal]")
    assert [(await proxy.get(path, headers)).status for path in ("/x", "/_reach/tools")] == [status] * 2
    assert len(api.seen) == (status == 200)


@pytest.mark.parametrize("headers", [{}, {"X-AR-Key": "wrong"}, {"Authorization": "Bearer admin-token"}])
async def test_with_agents_a_key_is_needed(guarded, headers):
    proxy, api = await guarded()
    replies = [
        await proxy.get("/x", headers),
        await proxy.get("/_reach/tools", headers),
        await proxy.tool("nothing", {}, headers),
    ]
    assert ([reply.code for reply in replies], api.seen) == (["unauthenticated"] * 3, [])


async def test_both_keys_serve_during_rotation_and_no_key_of_ours_reaches_a_target(guarded):
    proxy, api = await guarded()
    await proxy.get("/x", {"Authorization": "Bearer old-key"})
    await proxy.get("/x", {**SUPPORT, "Authorization": "Bearer admin-token"})
    await proxy.get("/x", {**SUPPORT, "Authorization": "Bearer for-the-target"})
    sent = [{name: value for name, value in seen.headers.items() if name != "Host"} for seen in api.seen]
    assert sent == [{}, {}, {"Authorization": "Bearer for-the-target"}]


async def test_the_loopback_agent_needs_no_key_but_a_wrong_one_is_refused(guarded):
    proxy, _ = await guarded(AGENTS + "      near: {loopback: true, scopes: [payroll]}")
    assert [(await proxy.tool(name)).code for name in ("payroll", "order_any")] == [None, "forbidden"]
    assert (await proxy.tool("payroll", {}, {"X-AR-Key": "wrong"})).code == "unauthenticated"


async def test_scopes_bound_calls_lists_and_hints(guarded):
    proxy, api = await guarded()
    assert ((await proxy.tool("payroll", {}, SUPPORT)).code, api.seen) == ("forbidden", [])
    assert [tool["name"] for tool in (await proxy.get("/_reach/tools", SUPPORT)).json["tools"]] == [
        "order_any",
        "order_mine",
    ]
    assert "payroll" not in (await proxy.tool("payrol", {}, SUPPORT)).error["message"]


async def test_bound_params_are_the_callers_own_and_hidden_from_the_model(guarded):
    proxy, api = await guarded()
    ann = {**SUPPORT, "X-AR-User": "ann"}
    await proxy.tool("order_mine", {"Customer": "bob", "region": "us", "limit": 1}, ann)
    await proxy.get("/customers/ann?region=us&limit=1", ann)
    assert [seen.target for seen in api.seen] == ["/customers/ann?limit=1&region=eu"] * 2

    refused = [
        await proxy.get("/customers/bob?limit=1", ann),
        await proxy.tool("order_mine", {"limit": 1}, SUPPORT),
        await proxy.tool("order_mine", {"limit": 1}, {"X-AR-Key": "batch-key", "X-AR-User": "ann"}),
    ]
    assert ([reply.code for reply in refused], len(api.seen)) == (["forbidden"] * 3, 2)
    schema = (await proxy.get("/_reach/tools", SUPPORT)).json["tools"][1]["inputSchema"]
    assert schema == {"type": "object", "properties": {"limit": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("user", "params", "code"), [("ann", {"limit": "11"}, "forbidden"), ("ann", {}, "forbidden"), ("boss", {}, None)]
)
async def test_allow_must_be_exactly_true(guarded, user, params, code):
    proxy, _ = await guarded()
    assert (await proxy.tool("order_mine", params, {**SUPPORT, "X-AR-User": user})).code == code


async def test_a_signature_covers_the_request_and_serves_once_even_across_a_restart(guarded, monkeypatch):
    proxy, api = await guarded()

    def signed():
        return {"X-AR-Key": "signer-key", **sign("shared-secret", "POST", "/x?a=1", b"body", {})}

    headers = signed()
    tampered = [
        await proxy.send("POST", "/x?a=1", b"body", {"X-AR-Key": "signer-key"}),
        await proxy.send("PUT", "/x?a=1", b"body", headers),
        await proxy.send("POST", "/x?a=2", b"body", headers),
        await proxy.send("POST", "/x?a=1", b"other", headers),
        await proxy.send("POST", "/x?a=1", b"body", {**headers, "X-AR-Intent": "payroll"}),
    ]
    assert [reply.code for reply in tampered] == ["unauthenticated"] * 5
    assert ((await proxy.send("POST", "/x?a=1", b"body", headers)).status, api.seen[0].body) == (200, b"body")

    restarted, _ = await guarded(state_dir=proxy.state_dir)
    for each in (proxy, restarted):
        assert "already used" in (await each.send("POST", "/x?a=1", b"body", headers)).error["message"]

    with monkeypatch.context() as patch:
        an_hour_ago = time.time() - 3600
        patch.setattr(time, "time", lambda: an_hour_ago)
        late = signed()
    assert "s behind the gateway's" in (await proxy.send("POST", "/x?a=1", b"body", late)).error["message"]


@simulated(
    two_targets("effect: read, rate: 5/min", top="agents: {a: {key: a, rate: 3/10s}, b: {key: b, max_concurrency: 2}}")
)
async def test_rates_and_concurrency(world):
    results = [(await world.call(agent_name="a"))[0] for _ in range(4)]
    assert [result.error and (result.error.code, round(result.error.retry_after)) for result in results] == [
        None
    ] * 3 + [("rate_limited", 10)]

    world.scripts["main"] = Act(seconds=10)
    assert await asyncio.gather(*(world.code(agent_name="b") for _ in range(3))) == ["live", "live", "rate_limited"]
    assert await world.code(agent_name="a") == "rate_limited"
    await asyncio.sleep(50)
    assert [await world.code(agent_name=name) for name in "ab"] == ["live", "live"]
