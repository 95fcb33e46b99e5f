from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from yarl import URL

from reach_proxy.call import Failure
from reach_proxy.compile import compile_table
from reach_proxy.compile.registered import compile_service
from reach_proxy.config.loader import load
from reach_proxy.config.problems import ConfigError, Mistake, validated
from reach_proxy.config.services import ServiceSettings
from reach_proxy.discovery import Endpoint
from reach_proxy.discovery.allowed import AllowedAddresses, Guarded
from reach_proxy.discovery.sources import Fixed
from reach_proxy.faces import hub as hub_face
from reach_proxy.faces.hub import leases
from reach_proxy.values import encode
from tests.nodes.support import TOKEN, hub_config, tools_of
from tests.support.gateways import eventually, write_config

LOOPBACK = ["127.0.0.1/32"]
QUOTE = {"id": "quote", "request": {"method": "GET", "path": "/quotes/{sku}"}, "response": {"data": "price"}}


@pytest.fixture(autouse=True)
def _quick_refresh(monkeypatch):
    monkeypatch.setattr(hub_face, "REFRESH_SECONDS", 0.02)


@pytest.fixture
async def prices(target):
    return await target(lambda seen: seen.send({"price": 5}))


def register(hub, address, *routes, **more):
    body = {"name": "prices", "address": address, "routes": routes or [QUOTE]} | more
    return hub.admin("POST", "/services/register", body, TOKEN)


async def has_tools(hub, *names):
    return tuple(await tools_of(hub)) == names


async def test_a_service_registers_renews_changes_and_leaves(gateway, prices):
    hub = await gateway(hub_config(LOOPBACK))
    assert (await register(hub, prices.url)).json == {"name": "prices", "routes": ["quote"], "lease_ms": 60_000}
    assert (await hub.tool("quote", {"sku": "A1"})).data == 5
    table = hub.pipeline.table
    assert (await register(hub, prices.url)).status == 200
    assert hub.pipeline.table is table
    await register(hub, prices.url, {"id": "all_prices", "match": {"path": "/prices/*"}})
    assert (await hub.get("/prices/today")).json == {"price": 5}
    assert [seen.target for seen in prices.seen] == ["/quotes/A1", "/prices/today"]
    assert await has_tools(hub, "all_prices")
    assert [(await hub.admin("DELETE", "/services/prices", token=TOKEN)).status for _ in range(2)] == [200, 404]
    assert await has_tools(hub)


async def test_a_registration_reaches_replicas_and_restarts_and_ends_with_its_lease(gateway, prices):
    first = await gateway(hub_config(LOOPBACK))
    replica = await gateway(hub_config(LOOPBACK), state_dir=first.state_dir)
    await register(first, prices.url)
    await eventually(lambda: has_tools(replica, "quote"))
    await first.stop()
    restarted = await gateway(hub_config(LOOPBACK), state_dir=first.state_dir)
    assert (await restarted.tool("quote", {"sku": "A1"})).data == 5
    store = restarted.pipeline.store
    store.clock = lambda now=store.clock: now() + 61
    await eventually(lambda: has_tools(restarted))


@pytest.mark.parametrize(
    "route",
    [
        {"id": "orders"},
        {"id": "x", "match": {"intents": ["order_status"]}},
        {"id": "order_status"},
        {"id": "x", "match": {"intents": "orders"}},
        {"id": "x", "match": {"path": "/orders/special"}},
        {"id": "x", "match": {"path": "/ORDERS//{id}/pay"}},
        {"id": "x", "match": {"path": "/%6Frders/1"}},
        {"id": "x", "match": {"path": "/{anything}/1"}},
        {"id": "x", "match": {"path": "/*"}},
        {"id": "quote"},
    ],
)
async def test_a_service_takes_nothing_from_an_earlier_route(gateway, prices, route):
    orders = {"id": "orders", "target": "own", "match": {"intents": ["order_status"], "path": "/orders/*"}}
    hub = await gateway(hub_config(LOOPBACK, targets={"own": {"address": prices.url}}, routes=[orders]))
    await register(hub, prices.url)
    assert (await register(hub, prices.url, route, name="late")).code == "forbidden"
    assert await has_tools(hub, "orders", "quote")


async def test_a_reload_keeps_registrations_and_its_routes_win(gateway, prices):
    hub = await gateway(hub_config(LOOPBACK))
    await register(hub, prices.url)

    async def reload(config):
        write_config(hub.folder, config)
        await hub.service.reload()

    own = {"targets": {"own": {"address": prices.url}}}
    await reload(hub_config(LOOPBACK, **own, routes=[{"id": "other", "target": "own"}]))
    assert await has_tools(hub, "other", "quote")
    await reload(hub_config(LOOPBACK, **own, routes=[{"id": "quote", "target": "own"}]))
    assert (await hub.tool("quote")).meta["target"] == "own"
    await reload(hub_config(LOOPBACK, **own, routes=[{"id": "other", "target": "own"}]))
    await eventually(lambda: has_tools(hub, "other", "quote"))
    await reload(hub_config(**own, routes=[{"id": "other", "target": "own"}]))
    assert await has_tools(hub, "other")


@pytest.mark.parametrize(
    "more",
    [
        {"protocol": "python"},
        {"wsdl": "reach.yaml"},
        {"openapi": "reach.yaml"},
        {"tls": {"ca": "reach.yaml"}},
        {"proxy": "http://127.0.0.1:9"},
        {"discovery": "srv"},
        {"address": "file:///reach.yaml"},
        {"address": []},
        {"name": "a/b"},
        {"routes": [QUOTE | {"target": "own"}]},
        {"routes": [QUOTE | {"protocol": "python"}]},
        {"routes": [QUOTE | {"fallback": ["own"]}]},
        {"routes": [QUOTE | {"bind": {"leak": "values.tenant"}}]},
        {"routes": [QUOTE | {"match": {"host": "api.example"}}]},
        {"routes": [QUOTE | {"response": {"data": "]["}}]},
        {"routes": [QUOTE | {"params": {"$ref": "file:///reach.yaml"}}]},
        {"routes": [QUOTE | {"request": "text", "mask": 3}]},
        {"routes": [QUOTE, QUOTE]},
        {"routes": [{}]},
    ],
)
async def test_a_faulty_registration_is_refused_and_the_last_good_one_stands(gateway, prices, more):
    hub = await gateway(hub_config(LOOPBACK))
    await register(hub, prices.url)
    body = {"name": "prices", "address": prices.url} | more
    assert (await hub.admin("POST", "/services/register", body, TOKEN)).code == "bad_request"
    assert (await hub.tool("quote", {"sku": "A1"})).data == 5


async def test_references_stay_text(gateway, prices, monkeypatch):
    monkeypatch.setenv("HUB_ONLY", "the hub's own")
    hub = await gateway(hub_config(LOOPBACK))
    body = {"variable": "${HUB_ONLY:-x}", "file": f"${{file:{hub.folder / 'reach.yaml'}}}"}
    await register(hub, prices.url, {"id": "quote", "description": "${HUB_ONLY}", "request": {"body": body}})
    await hub.tool("quote")
    assert (prices.seen[0].json, (await tools_of(hub))["quote"]["description"]) == (body, "${HUB_ONLY}")


async def test_only_allowed_addresses_are_reached(gateway, prices):
    assert (await register(await gateway(hub_config()), prices.url)).code == "forbidden"
    hub = await gateway(hub_config(LOOPBACK))
    for address in (hub.url, hub.admin_url):
        assert (await register(hub, address)).code == "forbidden"
    elsewhere = await gateway(hub_config(["127.0.0.2/32"]))
    assert (await register(elsewhere, prices.url)).code == "forbidden"
    await register(elsewhere, f"http://localhost:{prices.port}")
    assert "allowed_addresses" in (await elsewhere.tool("quote", {"sku": "A1"})).error["message"]
    assert not prices.seen
    await register(hub, f"http://localhost:{prices.port}")
    assert (await hub.tool("quote", {"sku": "A1"})).data == 5


@pytest.mark.parametrize(
    ("entry", "name", "address", "admitted"),
    [
        ("192.0.2.0/24", "any.example", "192.0.2.7", True),
        ("192.0.2.0/24", "any.example", "::ffff:192.0.2.7", True),
        ("192.0.2.0/24", "any.example", "198.51.100.7", False),
        ("192.0.2.0/24", "any.example", "any.example", False),
        ("192.0.2.0/24:8000", "any.example", "192.0.2.7", True),
        ("192.0.2.0/24:8001", "any.example", "192.0.2.7", False),
        ("[2001:db8::/32]:8000", "any.example", "2001:db8::1", True),
        ("*.Svc.example", "a.svc.example.", "198.51.100.7", True),
        ("*.svc.example", "a.svc.example.org", "198.51.100.7", False),
        ("*.svc.example", "a.svc.example", "127.0.0.1", False),
        ("*.svc.example", "a.svc.example", "::ffff:127.0.0.1", False),
        ("*.svc.example", "a.svc.example", "fe80::1", False),
        ("*", "a.svc.example", "0.0.0.0", False),
        ("localhost", "localhost", "127.0.0.1", True),
    ],
)
def test_what_an_entry_admits(entry, name, address, admitted):
    assert AllowedAddresses([entry]).admits(Endpoint(URL(f"http://{name}:8000"), address)) is admitted


async def test_a_name_that_comes_to_resolve_elsewhere_is_no_longer_dialled():
    inside, outside = (Endpoint(URL("http://a.example"), address) for address in ("192.0.2.7", "198.51.100.7"))
    resolved = Fixed((inside, outside))
    guarded = Guarded("prices", resolved, AllowedAddresses(["192.0.2.0/24"]))
    assert guarded.known == (inside,)
    resolved.known = (outside,)
    assert guarded.known == ()
    with pytest.raises(Failure, match="allowed_addresses"):
        await guarded.look_up()


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        (hub_config(["10.0.*"]), "CIDR range"),
        (hub_config(["http://a.example"]), "CIDR range"),
        (hub_config(overrides={"*": {"requires_aproval": True}}), "unknown key 'requires_aproval'"),
        (hub_config(overrides={"*": {"target": "x"}}), "cannot be overridden"),
    ],
)
def test_mistakes_are_reported_at_load(tmp_path, config, complaint):
    with pytest.raises(ConfigError, match=complaint):
        compile_table(load(write_config(tmp_path, config)))


KEYS = st.sampled_from(
    ["path", "body", "headers", "query", "properties", "required", "type", "$ref", "data", "errors", "when", "intents"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.sampled_from(["", "a", "/a/{b}", "{", "#", "string", "a\n"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


def test_any_route_is_compiled_or_refused(tmp_path):
    base = compile_table(load(write_config(tmp_path, hub_config(LOOPBACK, {"*": {"mask": "phone"}}))))

    @settings(max_examples=400)
    @given(st.sampled_from(["match", "params", "request", "response", "mask", "cache", "reply", "id"]), VALUES)
    def check(key, value):
        with suppress(ConfigError, Mistake):
            written = {"name": "prices", "address": "http://127.0.0.1:9", "routes": [{"id": "quote", key: value}]}
            (route,) = compile_service(validated(ServiceSettings, written), base, AllowedAddresses(LOOPBACK)).routes
            assert route.mask.covers("phone")
            assert route.id.encode() in encode(route.tool)

    check()


async def test_past_the_limit_a_new_service_waits_for_a_place(gateway, prices, monkeypatch):
    monkeypatch.setattr(leases, "MAX_REGISTRATIONS", 1)
    hub = await gateway(hub_config(LOOPBACK))
    assert [(await register(hub, prices.url)).status for _ in range(2)] == [200, 200]
    assert (await register(hub, prices.url, {"id": "other"}, name="other")).code == "rate_limited"
    await hub.admin("DELETE", "/services/prices", token=TOKEN)
    assert (await register(hub, prices.url, {"id": "other"}, name="other")).status == 200
