import re
import ssl

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from reach_proxy.compile import compile_table
from reach_proxy.config.discovery import DiscoverySettings
from reach_proxy.config.files import Files
from reach_proxy.config.loader import load
from reach_proxy.config.problems import ConfigError
from reach_proxy.config.targets import TargetSettings
from reach_proxy.discovery import Discovery
from reach_proxy.discovery import registry as registry_module
from reach_proxy.discovery.etcd import instances_in
from reach_proxy.protocols import protocol_named
from tests.discovery.registries import Consul, Etcd, base64, config
from tests.support.gateways import ROOT, eventually, write_config
from tests.support.servers import free_port


def ports(proxy):
    return {endpoint.port for endpoint in proxy.pipeline.table.targets["orders"].source.known}


async def test_consul_with_a_token_tags_health_and_a_dead_first_server(registry, target, gateway):
    acl = 'acl { enabled = true default_policy = "deny" tokens { master = "s3cret" agent = "s3cret" } }'
    server = await registry(Consul, options=["-hcl", acl], headers={"X-Consul-Token": "s3cret"})
    good, untagged, sick = await target(), await target(), await target()
    await server.register(good, Tags=["v2", "eu"], Address="localhost", Weights={"Passing": 7, "Warning": 1})
    await server.register(untagged, Tags=["v2"])
    await server.register(sick, Tags=["v2", "eu"], Check={"TTL": "10m"})
    await server.register(good, ID="portless", Tags=["v2", "eu"], Port=0)

    def configured(token):
        addresses = f"['127.0.0.1:{free_port()}', '127.0.0.1:{server.port}']"
        return config(f"{{consul: {{addresses: {addresses}, token: {token}}}}}", "{discovery: consul, tags: [v2, eu]}")

    proxy = await gateway(configured("s3cret"))
    await eventually(lambda: _served(proxy))
    assert ports(proxy) == {good.port}
    assert proxy.pipeline.table.targets["orders"].source.known[0].weight == 7
    await server.ask("PUT", f"/v1/agent/check/pass/service:{sick.port}", headers=server.headers)
    await eventually(lambda: ports(proxy) == {good.port, sick.port})

    refused = await (await gateway(configured("wr0ng"))).get("/read")
    assert "Consul answered with status 403" in refused.error["message"]
    assert b"wr0ng" not in refused.body


async def _served(proxy):
    return (await proxy.get("/read")).status == 200


async def test_a_registry_that_comes_back_empty_is_believed_in_the_end(registry, target, gateway, monkeypatch):
    monkeypatch.setattr(registry_module, "REFILL_SECONDS", 0)
    server = await registry(Consul)
    await server.offer(await target())
    proxy = await gateway(config(server.backends, server.target))
    await eventually(lambda: _served(proxy))
    await server.stop()
    await eventually(lambda: proxy.pipeline.table.targets["orders"].source.is_stale)
    await server.start()
    await eventually(lambda: not ports(proxy))


async def test_etcd_with_a_password_leases_compaction_and_neighbours(registry, target, gateway, caplog):
    server, first, second = await registry(Etcd), await target(), await target()
    await server.put("/services/orders/a", {"host": "127.0.0.1", "port": first.port})
    await server.put("/services/orders/broken", "not an address")
    await server.put("/services/orders-v2/a", f"127.0.0.1:{second.port}")
    await server.ask("POST", "/v3/auth/user/add", {"name": "root", "password": "pw"})
    await server.ask("POST", "/v3/auth/role/add", {"name": "root"})
    await server.ask("POST", "/v3/auth/user/grant", {"user": "root", "role": "root"})
    await server.ask("POST", "/v3/auth/enable", {})
    token = (await server.ask("POST", "/v3/auth/authenticate", {"name": "root", "password": "pw"}))["token"]
    root = {"Authorization": token}
    backends = f"{{etcd: {{addresses: '{server.url}', username: root, password: pw}}}}"
    proxy = await gateway(config(backends, "{discovery: etcd}"))

    await eventually(lambda: _served(proxy))
    assert ports(proxy) == {first.port}
    lease = (await server.ask("POST", "/v3/lease/grant", {"TTL": 600}, root))["ID"]
    put = await server.put("/services/orders/b", second.url, root, lease=lease)
    await server.ask("POST", "/v3/kv/compaction", {"revision": put["header"]["revision"]}, root)
    await eventually(lambda: ports(proxy) == {first.port, second.port})
    await server.ask("POST", "/v3/lease/revoke", {"ID": lease}, root)
    await eventually(lambda: ports(proxy) == {first.port})
    assert caplog.text.count("/services/orders/broken") == 1


async def test_a_registry_behind_tls_cannot_turn_the_targets_tls_off(target, gateway):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    orders = await target(ssl=context)
    pair = {"key": base64("/services/orders"), "value": base64(f"http://127.0.0.1:{orders.port}")}
    etcd = await target(lambda seen: seen.send({"header": {}, "kvs": [pair]}), ssl=context)
    backends = f"{{etcd: {{addresses: '127.0.0.1:{etcd.port}', tls: {{ca: ca.pem}}}}}}"
    files = {"ca.pem": authority.cert_pem.bytes()}
    proxy = await gateway(config(backends, "{discovery: etcd, tls: {ca: ca.pem}}"), files)
    assert await _served(proxy)


@pytest.mark.parametrize(
    ("protocol", "plain", "secured"),
    [("http", "http", "https"), ("tcp", "tcp", "tls"), ("websocket", "ws", "wss"), ("grpc", "grpc", "grpcs")],
)
@pytest.mark.parametrize("entry", ["127.0.0.1:1", "{}://127.0.0.1:1"])
async def test_instances_get_the_protocols_own_scheme(protocol, plain, secured, entry, target):
    pair = {"key": base64("/services/orders"), "value": base64(entry.format(plain))}
    etcd = await target(lambda seen: seen.send({"header": {}, "kvs": [pair]}))
    discovery = Discovery(DiscoverySettings(backends={"etcd": {"addresses": etcd.url}}))
    for tls, scheme in [(None, plain), ({}, secured)]:
        settings, schemes = TargetSettings(discovery="etcd", tls=tls), protocol_named(protocol).schemes
        source = discovery.source("orders", settings, (), Files(), resolve=True, schemes=schemes)
        assert [endpoint.url.scheme for endpoint in await source.look_up()] == [scheme]
        await source.close()


@pytest.mark.parametrize("body", [b"<html>", b'{"header": 1}', b"[1]"])
@pytest.mark.parametrize("kind", ["consul", "etcd"])
async def test_an_unreadable_answer_is_named(kind, body, target, gateway):
    server = await target(lambda seen: seen.send(body))
    proxy = await gateway(config(f"{{{kind}: {{addresses: '{server.url}'}}}}", f"{{discovery: {kind}}}"))
    assert "sent an unreadable answer" in (await proxy.get("/read")).error["message"]


@pytest.mark.parametrize(
    ("value", "places"),
    [
        (b"10.0.0.1:80\n", [("10.0.0.1", 80)]),
        (b"[::1]:81", [("::1", 81)]),
        (b"https://orders.example/v1", [("orders.example", 443)]),
        (b'{"Op": 0, "Addr": "10.0.0.1:82", "Metadata": null}', [("10.0.0.1", 82)]),
        (b'{"host": "::1", "port": "83"}', [("::1", 83)]),
        (b'["a:1", {"address": "b", "port": 2}]', [("a", 1), ("b", 2)]),
    ],
)
def test_the_forms_of_an_etcd_value(value, places):
    assert [instance[:2] for instance in instances_in(value, ())] == places


@given(st.binary() | st.text('ab:/[]{}",.019 ').map(str.encode))
def test_an_etcd_value_gives_a_host_and_port_or_is_refused(value):
    try:
        instances = instances_in(value, ())
    except (ValueError, TypeError):
        return
    assert all(instance.host and 0 < instance.port < 65536 for instance in instances)


@pytest.mark.parametrize(
    ("backends", "settings", "problem"),
    [
        ("{}", "{discovery: consul}", "discovery.backends.consul.addresses"),
        ("{}", "{discovery: srv}", "needs a 'service_name'"),
        ("{}", "{address: a.test, service_name: a}", "needs 'discovery'"),
        ("{}", "{address: a.test, tags: [a]}", "Consul or etcd only"),
        ("{}", "{address: a.test, scheme: https}", "start it with https://"),
        ("{dns: {nameservers: [dns.test]}}", "{address: a.test}", "should be an IP address"),
        ("{etcd: {addresses: []}}", "{address: a.test}", "addresses"),
    ],
)
def test_mistakes_are_found_at_load(backends, settings, problem, tmp_path):
    with pytest.raises(ConfigError, match=problem):
        compile_table(load(write_config(tmp_path, config(backends, settings))))


@pytest.mark.parametrize("page", ["discovery", "monitoring"])
def test_the_manuals_examples_compile(page, tmp_path, monkeypatch):
    for name in ("CONSUL_TOKEN", "ETCD_PASSWORD", "COLLECTOR_KEY"):
        monkeypatch.setenv(name, "secret")
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        compile_table(load(write_config(tmp_path, example)))
