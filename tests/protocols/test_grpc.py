"""Unary calls to grpcio's own server."""

from decimal import Decimal

import pytest

from reach_proxy.config.problems import ConfigError
from tests.protocols.servers import Certificates, Shop
from tests.support.servers import free_port

EMPTY_ORDER = {"order_id": "", "cents": 0, "weight": 0, "state": "NEW", "lines": [], "notes": {}, "label": ""}


def exposing(port, routes=(), **more):
    target = {"protocol": "grpc", "address": f"127.0.0.1:{port}", "expose": ["*"], "reads": ["Echo"], **more}
    return {"targets": {"shop": target}, "routes": list(routes)}


@pytest.fixture(params=["reflection", "descriptor set"])
async def proxy(request, shop, gateway):
    if request.param == "reflection":
        return await gateway(exposing(shop.port))
    return await gateway(exposing(shop.port, descriptor_set="shop.pb"), {"shop.pb": shop.descriptor_set})


async def test_unary_methods_become_tools_with_schemas(proxy):
    tools = {tool["name"]: tool for tool in (await proxy.get("/_reach/tools")).json["tools"]}
    fields = tools["shop_Echo"]["inputSchema"]["properties"]

    assert tools.keys() == {"shop_Echo", "shop_Act", "shop_Orders_Ping", "shop_Stock_Ping"}
    assert fields["state"]["enum"] == ["NEW", "SHIPPED"]
    assert fields["lines"]["items"]["properties"]["sku"] == {"type": "string"}
    assert (await proxy.tool("shop_Orders_Ping")).data == {"value": "1970-01-02T00:00:00Z"}
    assert (await proxy.tool("shop_Stock_Ping", {"value": "刘"})).data == {"value": "刘"}


async def test_a_descriptor_sets_comments_describe_the_tools(shop, gateway):
    proxy = await gateway(exposing(shop.port, descriptor_set="shop.pb"), {"shop.pb": shop.descriptor_set})
    descriptions = [tool["description"] for tool in (await proxy.get("/_reach/tools")).json["tools"]]

    assert "Gives back the order that it gets." in descriptions


async def test_a_message_comes_back_as_it_went(proxy):
    order = {
        "order_id": "SO1 刘",
        "cents": 9007199254740993,
        "weight": Decimal("0.1"),
        "state": "SHIPPED",
        "lines": [{"sku": "A1", "count": 0}],
        "notes": {"7": "fragile"},
        "label": "AP8=",
        "placed": "2026-01-31T09:30:00Z",
        "points": 0,
        "extra": {"gift": True, "tags": ["a", None, Decimal("1.5")]},
        "parent": {**EMPTY_ORDER, "phone": ""},
        "email": "a@example.com",
    }

    assert (await proxy.tool("shop_Echo", order)).data == order
    assert (await proxy.tool("shop_Echo")).data == EMPTY_ORDER
    loose = await proxy.tool("shop_Echo", {"orderId": 5, "cents": "12", "state": "shipped"})
    assert loose.data == {**EMPTY_ORDER, "order_id": "5", "cents": 12, "state": "SHIPPED"}


@pytest.mark.parametrize(
    "params", [{"cents": 2**63}, {"placed": "soon"}, {"email": "a", "phone": "1"}, {"state": "LOST"}, {"label": "a?b!"}]
)
async def test_what_does_not_fit_the_message_is_invalid(shop, gateway, params):
    assert (await (await gateway(exposing(shop.port))).tool("shop_Echo", params)).code == "invalid_params"


async def test_the_server_gets_the_budget_the_credentials_and_the_key(shop, gateway):
    request = {"operation": "shop.v1.Orders/Act", "body": {"note": "for {user}"}, "headers": {"X-User": "{user}"}}
    route = {"id": "act", "target": "shop", "budget_ms": 20_000, "request": request}
    proxy = await gateway(exposing(shop.port, [route], auth={"bearer": "tok"}))
    seen = (await proxy.tool("act", {"user": "ada"}, {"Idempotency-Key": "k1"})).data

    assert seen["note"] == "for ada"
    assert 5 < seen["seconds_left"] < 21
    assert seen["metadata"].items() >= {"x-user": "ada", "idempotency-key": "k1", "authorization": "Bearer tok"}.items()
    assert (await proxy.tool("act", {"user": "a\nb"})).code == "invalid_params"


@pytest.mark.parametrize(
    ("status", "as_read", "as_write"),
    [
        ("NOT_FOUND", "rejected", "rejected"),
        ("INVALID_ARGUMENT", "rejected", "rejected"),
        ("UNIMPLEMENTED", "rejected", "rejected"),
        ("RESOURCE_EXHAUSTED", "unavailable", "unavailable"),
        ("UNAVAILABLE", "unavailable", "outcome_unknown"),
        ("INTERNAL", "upstream_failed", "outcome_unknown"),
        ("DEADLINE_EXCEEDED", "timeout", "outcome_unknown"),
    ],
)
async def test_statuses(shop, gateway, status, as_read, as_write):
    route = {"id": "look", "target": "shop", "effect": "read", "retries": 0, "request": {"method": "Act"}}
    proxy = await gateway(exposing(shop.port, [route]))

    assert [(await proxy.tool(name, {"fail_with": status})).code for name in ("look", "shop_Act")] == [
        as_read,
        as_write,
    ]
    assert len(shop.notes) == 2


async def test_replies_are_bounded_by_the_gateways_limit_not_by_grpcs(shop, gateway):
    proxy = await gateway({**exposing(shop.port, reads=["*"]), "limits": {"reply_bytes": 6_000_000}})

    assert len((await proxy.tool("shop_Act", {"padding": 5_000_000})).data["padding"]) == 5_000_000
    assert (await proxy.tool("shop_Act", {"padding": 7_000_000})).code == "too_large"
    assert (await proxy.tool("shop_Act", {"note": "x" * 5_000_000})).code == "rejected"


async def test_a_server_that_was_seen_before_may_be_down_at_the_start(gateway, tmp_path):
    config = exposing(port := free_port())
    with pytest.raises(ConfigError, match="descriptor_set"):
        await gateway(config, state_dir=tmp_path / "state")
    with Shop(port):
        await (await gateway(config, state_dir=tmp_path / "state")).stop()

    proxy = await gateway(config, state_dir=tmp_path / "state")
    assert (await proxy.tool("shop_Act")).code == "unavailable"
    with Shop(port):
        assert (await proxy.tool("shop_Act")).status == 200


async def test_certificates_are_verified(gateway, certificates, tmp_path):
    with Shop(certificates=certificates) as shop:
        trusting = await gateway(exposing(shop.port, tls={"ca": certificates.ca, "server_name": "inside.test"}))
        assert (await trusting.tool("shop_Echo")).data == EMPTY_ORDER
        for tls in ({"ca": certificates.ca}, {"ca": Certificates(tmp_path).ca, "server_name": "inside.test"}):
            proxy = await gateway(exposing(shop.port, tls=tls, descriptor_set="a.pb"), {"a.pb": shop.descriptor_set})
            assert (await proxy.tool("shop_Act")).code == "unavailable"


@pytest.mark.parametrize(
    ("name", "words"), [("Eho", "did you mean 'Echo'"), ("Ping", "could be"), ("Watch", "streams")]
)
async def test_a_method_that_cannot_be_called_is_a_mistake(shop, gateway, name, words):
    with pytest.raises(ConfigError, match=words):
        await gateway(exposing(shop.port, [{"id": "it", "target": "shop", "request": {"operation": name}}]))


async def test_no_reflection_and_a_proto_file_in_place_of_descriptors_are_explained(gateway):
    with Shop(reflects=False) as shop, pytest.raises(ConfigError, match="does not offer reflection"):
        await gateway(exposing(shop.port))
    with pytest.raises(ConfigError, match="protoc"):
        await gateway(exposing(1, descriptor_set="shop.proto"), {"shop.proto": 'syntax = "proto3";'})
