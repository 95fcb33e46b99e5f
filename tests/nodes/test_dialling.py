"""A node's way out: TLS in front of the hub, a proxy, and what it says when it is turned away."""

import asyncio
import ssl
from contextlib import suppress

import pytest
import trustme

from reach_proxy.faces.node import uplink
from tests.nodes.support import hub_config, node_config
from tests.support.gateways import eventually


async def join(seen, port, first=b""):
    """Carries a scripted target's connection on to `port`."""

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(first)
    await asyncio.gather(copy(seen.reader, writer), copy(reader, seen.writer))


async def test_a_node_dials_through_a_proxy_to_a_hub_behind_tls(gateway, node, target, caplog):
    def ingress_script(seen):
        lines = [f"GET {seen.target.removeprefix('/reach')} HTTP/1.1", *map(": ".join, seen.headers.items()), "", ""]
        return join(seen, hub.admin_port, "\r\n".join(lines).encode())

    def proxy_script(seen):
        seen.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return join(seen, ingress.port)

    authority, serving, trusting = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(trusting)
    hub, ingress, proxy = (
        await gateway(hub_config()),
        await target(ingress_script, ssl=serving),
        await target(proxy_script),
    )
    config = node_config((await target()).url)
    await node(config, f"{ingress.url}/reach", name="distrustful", waits=False)
    await eventually(lambda: "certificate" in caplog.text)
    await node(config, f"{ingress.url}/reach", tls=trusting, proxy=proxy.url)
    assert (await hub.tool("reserve")).meta["node"] == "plant"
    assert [(seen.method, seen.target) for seen in proxy.seen] == [("CONNECT", f"127.0.0.1:{ingress.port}")]


@pytest.mark.parametrize(
    ("config", "reason"), [({"registration": {"token": "another"}}, "refused the token"), ({"routes": []}, "no admin")]
)
async def test_a_node_that_is_turned_away_says_why_and_backs_off(
    gateway, node, target, caplog, monkeypatch, config, reason
):
    monkeypatch.setattr(uplink, "FIRST_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr(uplink, "LONGEST_BACKOFF_SECONDS", 0.008)
    await node(node_config((await target()).url), await gateway(config), waits=False)

    def pauses():
        return [record.args[-1] for record in caplog.records if reason in record.getMessage()]

    await eventually(lambda: len(pauses()) >= 6)
    for pause, most in zip(pauses(), (0.001, 0.002, 0.004, 0.008, 0.008, 0.008), strict=False):
        assert most / 2 <= pause <= most
