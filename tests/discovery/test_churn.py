"""Endpoints come, go and move, and their registry dies, while reads go on."""

import signal

import pytest

from reach_proxy.discovery import dns
from tests.discovery.registries import Consul, Dnsmasq, Etcd, config
from tests.operation.load import no_failed_read
from tests.support.gateways import eventually


@pytest.mark.parametrize("kind", [Dnsmasq, Consul, Etcd])
async def test_no_read_fails_while_endpoints_and_the_registry_come_and_go(kind, registry, target, gateway, monkeypatch):
    monkeypatch.setattr(dns, "LOOK_UP_SECONDS", 1)
    server = await registry(kind)
    first, second, third = await target(), await target(), await target()
    await server.offer(first)
    proxy = await gateway(config(server.backends, server.target))
    source = proxy.pipeline.table.targets["orders"].source

    async with no_failed_read(proxy) as load:
        await server.offer(first, second)
        await eventually(lambda: second.seen)

        await server.offer(second)
        await eventually(lambda: first.open_connections == 0)
        calls_before = len(first.seen)
        await load.more()
        assert len(first.seen) == calls_before

        await server.stop()
        await eventually(lambda: source.is_stale)
        await load.more()

        await server.start()
        await load.more(200)
        await server.offer(second, third)
        await eventually(lambda: third.seen and not source.is_stale)

        await second.stop()
        await load.more()
    assert source.failures > 0


@pytest.mark.parametrize("kind", [Dnsmasq, Consul, Etcd])
async def test_a_service_without_instances_is_unavailable_until_it_has_one(kind, registry, target, gateway):
    server, orders = await registry(kind), await target()
    proxy = await gateway(config(server.backends, server.target))

    async def answers(status):
        return (await proxy.get("/read")).status == status

    reply = await proxy.get("/read")
    assert (reply.status, reply.code) == (503, "unavailable")
    assert "orders cannot be found" in reply.error["message"]
    await server.offer(orders)
    await eventually(lambda: answers(200))
    await server.offer()
    await eventually(lambda: answers(503))


@pytest.mark.parametrize("kind", [Consul, Etcd])
async def test_a_registry_that_is_stopped_politely_takes_no_endpoint_with_it(kind, registry, target, gateway):
    server = await registry(kind)
    await server.offer(await target())
    proxy = await gateway(config(server.backends, server.target))
    async with no_failed_read(proxy):
        server.process.send_signal(signal.SIGINT)
        await eventually(lambda: proxy.pipeline.table.targets["orders"].source.is_stale, 30)
