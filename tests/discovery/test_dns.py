import asyncio
import socket
import ssl
from collections import Counter

import pytest
import trustme

from reach_proxy.config.discovery import Dns
from reach_proxy.discovery import dns, names
from tests.discovery.registries import Dnsmasq, config
from tests.operation.load import no_failed_read
from tests.support.gateways import eventually


def srv(host, port, priority=0, weight=1, name="_http._tcp.orders.test"):
    return f"--srv-host={name},{host},{port},{priority},{weight}"


NODE = "--host-record=node.test,127.0.0.1"


async def test_a_host_name_follows_its_record_and_stays_the_host(registry, target, gateway):
    old = await target()
    new = await target(host="127.0.0.2", port=old.port)
    server = await registry(Dnsmasq, options=["--host-record=orders.test,127.0.0.1"])
    proxy = await gateway(config(server.backends, f'{{address: "http://orders.test:{old.port}"}}'))
    async with no_failed_read(proxy):
        await server.serve("--host-record=orders.test,127.0.0.2")
        await eventually(lambda: new.seen and old.open_connections == 0)
    assert {seen.headers["Host"] for seen in old.seen + new.seen} == {f"orders.test:{old.port}"}


async def test_identical_look_ups_are_joined_and_kept_for_their_ttl(registry, target, gateway):
    server = await registry(Dnsmasq, ttl=300, options=[NODE])
    one, other = await target(), await target()
    proxy = await gateway(f"""
        discovery: {{backends: {server.backends}}}
        targets: {{one: {{address: "node.test:{one.port}"}}, other: {{address: "node.test:{other.port}"}}}}
        routes: [{{id: one, target: one, match: {{path: /one}}}}, {{id: other, target: other, match: {{path: /other}}}}]
        """)
    for _ in range(2):
        replies = await asyncio.gather(*(proxy.get(path) for path in ["/one", "/other"] * 20))
        assert {reply.status for reply in replies} == {200}
    assert server.queries("A", "node.test") == 1


async def test_a_negative_answer_is_kept(registry, gateway, monkeypatch):
    monkeypatch.setattr(names, "NEGATIVE_TTL_SECONDS", 300)
    server = await registry(Dnsmasq)
    proxy = await gateway(config(server.backends, "{address: 'http://nobody.test:1'}"))
    for _ in range(20):
        assert "its name does not resolve" in (await proxy.get("/read")).error["message"]
    assert server.queries("A", "nobody.test") == 1


async def test_names_resolve_through_the_search_list_aliases_and_the_hosts_file(registry, tmp_path, monkeypatch):
    records = [NODE, "--host-record=six.test,::1", "--cname=alias.test,node.test", "--address=/four.example/127.0.0.4"]
    server = await registry(Dnsmasq, options=records)
    (tmp_path / "hosts").write_bytes(b"# 127.0.0.8 listed\r\n\r\n127.0.0.9\tother LISTED # node\r\n")
    monkeypatch.setattr(names, "HOSTS_FILE", tmp_path / "hosts")
    resolver = names.Names(Dns(nameservers=f"127.0.0.1:{server.port}", search="test"))
    expected = {
        "node": ["127.0.0.1"],
        "node.test.": ["127.0.0.1"],
        "alias": ["127.0.0.1"],
        "six.test": ["::1"],
        "four.example": ["127.0.0.4"],
        "listed": ["127.0.0.9"],
        "localhost": ["127.0.0.1", "::1"],
    }
    assert {name: (await resolver.addresses(name)).records for name in expected} == expected


async def test_the_system_resolves_what_dns_cannot(tmp_path, monkeypatch):
    monkeypatch.setattr(dns, "RESOLV_CONF", str(tmp_path / "absent"))
    assert (await names.Names(Dns()).addresses("127.1")).records == ["127.0.0.1"]


async def test_a_name_with_both_kinds_of_address_is_dialled_over_ipv4_first(registry, target, gateway):
    server, orders = await registry(Dnsmasq, options=["--host-record=node.test,127.0.0.1,::1"]), await target()
    proxy = await gateway(config(server.backends, f"{{address: 'node.test:{orders.port}'}}"))
    for _ in range(20):
        assert (await proxy.get("/read")).status == 200
    assert not any(health.failures for health in proxy.pipeline.table.targets["orders"].balancer.healths)


async def test_srv_priority_and_weight(registry, target, gateway):
    heavy, light, spare = await target(), await target(), await target()
    records = [
        srv("node.test", heavy.port, 1, 500),
        srv("node.test", light.port, 1, 0),
        srv("node.test", spare.port, 2),
    ]
    server = await registry(Dnsmasq, options=[NODE, *records])
    proxy = await gateway(config(server.backends, server.target))

    async def statuses():
        return Counter([(await proxy.get("/read")).status for _ in range(30)])

    assert await statuses() == {200: 30}
    assert len(heavy.seen) > 25
    assert heavy.seen[0].headers["Host"] == f"node.test:{heavy.port}"
    await heavy.stop()
    assert await statuses() == {200: 30}
    assert not spare.seen
    await light.stop()
    assert await statuses() == {200: 30}
    assert len(spare.seen) == 30


async def test_a_refused_srv_refresh_keeps_the_port(registry, target, gateway):
    orders, name = await target(), "_http._tcp.orders.example"
    server = await registry(Dnsmasq, options=[NODE, srv("node.test", orders.port, name=name)])
    proxy = await gateway(config(server.backends, f"{{discovery: srv, service_name: {name}}}"))
    source = proxy.pipeline.table.targets["orders"].source
    async with no_failed_read(proxy):
        await server.serve(NODE)
        await eventually(lambda: source.is_stale)
    assert [endpoint.port for endpoint in source.known] == [orders.port]


async def test_an_srv_record_that_says_there_is_no_service(registry, gateway):
    server = await registry(Dnsmasq, options=["--srv-host=_http._tcp.orders.test"])
    proxy = await gateway(config(server.backends, server.target))
    assert "has no SRV records" in (await proxy.get("/read")).error["message"]


@pytest.mark.parametrize(
    ("keys", "name", "path"),
    [("address: 'https://orders.test/v1', ", "orders.test", "/v1/read"), ("", "node.test", "/read")],
)
async def test_the_tls_name_stays_right_when_an_address_is_dialled(keys, name, path, registry, target, gateway):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    orders = await target(ssl=context)
    server = await registry(Dnsmasq, options=[NODE, srv("node.test", orders.port)])
    settings = f"{{{keys}discovery: srv, service_name: _http._tcp.orders.test, tls: {{ca: ca.pem}}}}"
    proxy = await gateway(config(server.backends, settings), {"ca.pem": authority.cert_pem.bytes()})
    assert (await proxy.get("/read")).status == 200
    assert (orders.seen[0].headers["Host"].partition(":")[0], orders.seen[0].target) == (name, path)


async def test_a_server_that_never_answers_costs_the_call_only_its_budget(gateway):
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        backends = f"{{dns: {{nameservers: '127.0.0.1:{silent.getsockname()[1]}'}}}}"
        proxy = await gateway(config(backends, "{address: orders.test, budget_ms: 500}"))
        assert "while looking for orders" in (await proxy.get("/read")).error["message"]


async def test_a_name_that_gets_no_answer_does_not_hold_up_the_others(registry, target, gateway, monkeypatch):
    monkeypatch.setattr(dns, "LOOK_UP_SECONDS", 600)
    orders = await target()
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        records = [NODE, f"--server=/lost.example/127.0.0.1#{silent.getsockname()[1]}", srv("lost.example", 1)]
        server = await registry(Dnsmasq, options=[*records, srv("node.test", orders.port)])
        proxy = await gateway(config(server.backends, server.target))
        assert (await proxy.get("/read", {"X-AR-Timeout-Ms": "10000"})).status == 200
        await server.serve(*records, srv("node.test", orders.port), "--host-record=lost.example,127.0.0.2")
        await eventually(lambda: len(proxy.pipeline.table.targets["orders"].source.known) == 2, 30)
