"""Which route serves a call, and what naming one cannot get round."""

import pytest

ROUTES = """
    - {id: everything, match: {path: /*}}
    - {id: orders, match: {path: /orders/*}}
    - {id: order, match: {path: "/orders/{id}", methods: [GET], intents: [look_up]}}
    - {id: export, match: {path: /orders/export}}
    - {id: file, match: {path: "/files/{name}.json"}}
    - {id: tenant, match: {path: /orders/*, host: "*.shop.test"}}
    - {id: urgent, match: {intents: [ship], tags: [urgent]}}
    - {id: heavy, match: {intents: [ship], when: "kg > `30.5`"}, params: {properties: {kg: {type: number}}}}
    - {id: usual, match: {intents: [ship]}}
    - {id: admin, match: {path: /admin/*}}
    - {id: big_refund, match: {path: /refund, when: "amount > `100`"}}
    - {id: fair_refund, match: {path: /refund, when: "amount > `200`"}}
    - {id: section, request: {method: GET, path: "/{name}/index"}}
    - {id: refund, match: {path: /refund}}
    - {id: v2, match: {path: /v2/*}, strip_prefix: /v2}
"""


@pytest.fixture
async def proxy(gateway, target):
    api = await target()
    made = await gateway(
        f"targets: {{api: {{address: '{api.url}'}}}}\nroutes:" + ROUTES.replace("{id: ", "{target: api, id: ")
    )
    made.api = api
    return made


@pytest.mark.parametrize(
    ("method", "path", "headers", "body", "route"),
    [
        ("GET", "/anything", {}, None, "everything"),
        ("GET", "/orders", {}, None, "orders"),
        ("GET", "/orders/1", {}, None, "order"),
        ("POST", "/orders/1", {}, None, "orders"),
        ("GET", "/orders/1/lines", {}, None, "orders"),
        ("GET", "/orders/export", {}, None, "export"),
        ("GET", "/files/a.b.json", {}, None, "file"),
        ("GET", "/%61dmin/users", {}, None, "admin"),
        ("GET", "/orders/1/lines", {"Host": "eu.shop.test:8080"}, None, "tenant"),
        ("GET", "/orders/1", {"X-AR-Intent": "look_up"}, None, "order"),
        ("POST", "/", {"X-AR-Intent": "ship", "X-AR-Tags": "fragile, urgent"}, {"kg": 99}, "urgent"),
        ("POST", "/", {"X-AR-Intent": "ship"}, {"KG": "30.6"}, "heavy"),
        ("POST", "/", {"X-AR-Intent": "ship"}, {"kg": 30}, "usual"),
        ("POST", "/refund", {}, {"amount": 101}, "big_refund"),
        ("POST", "/refund", {}, {"amount": 100}, "refund"),
    ],
)
async def test_the_route_that_serves(proxy, method, path, headers, body, route):
    reply = await proxy.send(method, path, body, headers)
    assert (reply.status, reply.headers["X-AR-Route"]) == (200, route)


async def test_an_unknown_intent_never_falls_to_another_route(proxy):
    reply = await proxy.get("/orders/1", {"X-AR-Intent": "lookup"})
    assert (reply.status, reply.code, proxy.api.seen) == (404, "no_route", [])
    assert "did you mean 'look_up'" in reply.error["message"]


@pytest.mark.parametrize(
    ("method", "path", "intent", "body"),
    [("DELETE", "/orders/1", "order", None), ("GET", "/admin/x", "order", None), ("POST", "/", "heavy", {"kg": 1})],
)
async def test_a_named_routes_own_match_still_binds(proxy, method, path, intent, body):
    reply = await proxy.send(method, path, body, {"X-AR-Intent": intent})
    assert (reply.code, proxy.api.seen) == ("no_route", [])


@pytest.mark.parametrize(
    "path",
    [
        "/admin/users",
        "/ADMIN/users",
        "//admin//users",
        "/./admin/users",
        "/x/../admin/users",
        "/x/%2e%2e/admin/users",
        "/x/..%2fadmin/users",
        "/x/..;/admin/users",
        "/x/%252e%252e/admin/users",
        "/admin;v=1/users",
        "/admin%5cusers",
        "/admin./users",
        "/%61dmin",
        "/../etc",
    ],
)
async def test_a_general_route_cannot_reach_a_claimed_path_in_any_spelling(proxy, path):
    reply = await proxy.get(path, {"X-AR-Intent": "everything"})
    assert (reply.code, proxy.api.seen) == ("forbidden", [])


async def test_other_ways_round_a_route_are_closed_too(proxy):
    replies = [
        await proxy.get("/v2/admin/users"),
        await proxy.get("/orders/../private"),
        await proxy.send("POST", "/refund", {"amount": 500}, {"X-AR-Intent": "refund"}),
        await proxy.tool("order", {"id": "export"}),
        await proxy.tool("refund", {"amount": 500}),
        await proxy.send("POST", "/refund", {"amount": 500}, {"X-AR-Intent": "fair_refund"}),
        await proxy.tool("section", {"name": "admin"}),
    ]
    assert ([reply.code for reply in replies], proxy.api.seen) == (["forbidden"] * 7, [])
    assert (await proxy.tool("section", {"name": "news"})).status == 200


async def test_a_route_with_no_request_is_called_as_a_tool_by_its_match(proxy):
    await proxy.tool("order", {"id": "a/b", "expand": True})
    await proxy.tool("usual", {"kg": 1})
    sent = [(seen.method, seen.target, seen.body) for seen in proxy.api.seen]
    assert sent == [("GET", "/orders/a%2Fb?expand=true", b""), ("POST", "/", b'{"kg":1}')]


async def test_our_own_paths_are_never_proxied(proxy):
    assert ((await proxy.get("/_reach/nothing")).code, proxy.api.seen) == ("no_route", [])
