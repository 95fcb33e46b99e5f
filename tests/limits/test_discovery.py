"""How long answers are kept and waited for, and how many."""

import asyncio
import gzip
from functools import partial
from types import SimpleNamespace

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset
import pytest

from reach_proxy.config.discovery import Dns
from reach_proxy.discovery import names
from tests.discovery.registries import config
from tests.limits.clock import ends_after, until
from tests.limits.documents import MIB, bomb
from tests.operation.scrape import metric, reaches
from tests.support.gateways import eventually
from tests.support.targets import Seen

CONSUL = "{discovery: consul, service_name: orders, retries: 0}"
ETCD = "{discovery: etcd, service_name: orders, retries: 0}"


class NameServer(asyncio.DatagramProtocol):
    """Names that start with `silent` get no answer, and those that start with `absent` do not exist."""

    ttl = 300

    def connection_made(self, transport):
        self.transport, self.asked = transport, []

    def datagram_received(self, data, address):
        reply = dns.message.make_response(dns.message.from_wire(data))
        name, is_ipv4 = str(reply.question[0].name), reply.question[0].rdtype == dns.rdatatype.A
        self.asked += [name] * is_ipv4
        if name.startswith("absent"):
            reply.set_rcode(dns.rcode.NXDOMAIN)
        elif is_ipv4:
            reply.answer.append(dns.rrset.from_text(name, self.ttl, "IN", "A", "127.0.0.1"))
        if not name.startswith("silent"):
            self.transport.sendto(reply.to_wire(), address)


@pytest.fixture
async def name_server(clock, monkeypatch, tmp_path):
    (tmp_path / "hosts").write_text("127.0.0.9 listed.test\n")
    monkeypatch.setattr(names, "HOSTS_FILE", tmp_path / "hosts")
    monkeypatch.setattr("reach_proxy.discovery.dns.RESOLV_CONF", str(tmp_path / "absent"))
    for module in ("dns.resolver", "dns.asyncresolver", "reach_proxy.discovery.dns"):
        monkeypatch.setattr(f"{module}.time", SimpleNamespace(time=clock.time))
    transport, server = await clock.create_datagram_endpoint(NameServer, ("127.0.0.1", 0))
    server.settings = Dns(nameservers=f"127.0.0.1:{transport.get_extra_info('sockname')[1]}")
    server.names = names.Names(server.settings)
    yield server
    transport.close()


@pytest.mark.parametrize(
    ("name", "ttl", "kept"),
    [*(("a.test.", *each) for each in [(0, 1), (2, 2), (299, 299), (301, 300)]), ("absent.test.", 300, 2)],
)
async def test_how_long_an_answer_is_kept(clock, name_server, name, ttl, kept):
    name_server.ttl = ttl
    for seconds, queries in ((0, 1), (kept - 0.05, 1), (0.1, 2)):
        await clock.skip(seconds)
        await name_server.names.addresses(name)
        assert len(name_server.asked) == queries


async def test_the_hosts_file_is_read_again_after_5_s(clock, name_server):
    await name_server.names.addresses("listed.test")
    names.HOSTS_FILE.write_text("127.0.0.8 listed.test\n")
    for seconds, address in ((4.95, "127.0.0.9"), (0.1, "127.0.0.8")):
        await clock.skip(seconds)
        assert (await name_server.names.addresses("listed.test")).records == [address]


async def test_a_look_up_has_1_s_for_each_try_and_4_in_all(clock, name_server):
    look_up = asyncio.create_task(name_server.names.addresses("silent.test."))
    await until(lambda: name_server.asked)
    await ends_after(asyncio.create_task(until(lambda: len(name_server.asked) == 2)), 1, late=0.1)
    assert "in time" in (await ends_after(look_up, 2.85, late=0.8)).error


async def test_a_slow_name_is_waited_for_half_a_second(clock, name_server):
    await name_server.names.addresses("a.test.")
    both = asyncio.create_task(name_server.names.addresses_of(["a.test.", "silent.test."]))
    await until(lambda: "silent.test." in name_server.asked)
    assert list(await ends_after(both, 0.5)) == ["a.test."]
    await clock.skip(5)


@pytest.mark.parametrize(("others", "queries"), [(9, 1), (10, 2)])
async def test_the_cache_of_names_is_bounded(name_server, monkeypatch, others, queries):
    monkeypatch.setattr(names, "MAX_NAMES", 10)
    resolver = names.Names(name_server.settings)
    for number in (*range(1 + others), 0):
        await resolver.addresses(f"n{number}.test.")
    assert name_server.asked.count("n0.test.") == queries


@pytest.fixture
def consul(gateway, target):
    """A scripted Consul, and a gateway that follows it. `listing` names a running instance."""

    async def start(script):
        server = await target(script)
        server.listing = [{"Service": {"Address": "127.0.0.1", "Port": (await target()).port}}]
        return await gateway(config(f"{{consul: {{addresses: ['127.0.0.1:{server.port}']}}}}", CONSUL)), server

    return start


async def test_a_registry_has_3_s_for_an_answer(clock, consul):
    proxy, server = await consul(Seen.hang)
    call = asyncio.create_task(proxy.get("/read"))
    await until(lambda: server.seen)
    assert "did not answer in time" in (await ends_after(call, 3)).error["message"]


async def test_a_silent_watch_is_noticed_within_25_s(clock, consul):
    proxy, server = await consul(lambda seen: seen.hang() if "index" in seen.target else seen.send(server.listing))
    assert (await proxy.get("/read")).status == 200
    await clock.skip(0.06)
    await until(lambda: len(server.seen) == 2)
    await clock.skip(24)
    assert await metric(proxy, "reach_discovery_failures_total") == 0
    await clock.skip(1)
    await until(lambda: reaches(proxy, "reach_discovery_failures_total", 1))


async def test_the_pause_after_a_failed_look_up_doubles_to_2_s(clock, consul, monkeypatch):
    monkeypatch.setattr("random.uniform", lambda least, most: most)
    proxy, server = await consul(lambda seen: seen.send({}, 500))
    await proxy.get("/read")
    for count, pause in enumerate((0.1, 0.2, 0.4, 0.8, 1.6, 2, 2), 1):
        await clock.skip(pause - 0.01)
        assert len(server.seen) == count
        await clock.skip(0.011)
        await until(lambda count=count: reaches(proxy, "reach_discovery_failures_total", count + 1))


async def test_a_registry_that_comes_back_empty_is_doubted_for_15_s(clock, consul):
    async def answer(seen):
        status, listing = await answers.get()
        seen.send(listing, status)

    async def give(status, listing):
        asked = len(server.seen)
        answers.put_nowait((status, listing))
        while len(server.seen) == asked:
            await clock.skip(0.01)

    answers = asyncio.Queue()
    proxy, server = await consul(answer)
    answers.put_nowait((200, server.listing))
    await proxy.get("/read")
    await clock.skip(0.06)
    await until(lambda: len(server.seen) == 2)
    await give(500, [])
    await give(200, [])
    for seconds, status in ((12, 200), (3, 503)):
        await clock.skip(seconds)
        await give(200, [])
        assert (await proxy.get("/read")).status == status


@pytest.mark.parametrize("is_called", [True, False])
async def test_a_departed_endpoints_connections_close_at_the_next_call_or_within_20_s(clock, consul, target, is_called):
    async def answer(seen):
        seen.send([{"Service": {"Address": "127.0.0.1", "Port": each.port}} for each in await listings.get()])

    listings, leaving, staying = asyncio.Queue(), await target(), await target()
    listings.put_nowait([leaving])
    proxy, server = await consul(answer)
    await proxy.get("/read")
    listings.put_nowait([staying])
    while len(server.seen) < 3:
        await clock.skip(0.01)
    assert leaving.open_connections == 1
    await (proxy.get("/read") if is_called else clock.skip(20))
    await until(lambda: leaving.open_connections == 0)


@pytest.mark.parametrize(("kind", "keys"), [("consul", CONSUL), ("etcd", ETCD)], ids=["consul", "etcd"])
async def test_a_registrys_answer_may_have_64_mib(capped, target, kind, keys):
    def answer(seen, body):
        if seen.target == "/v3/watch":
            seen.send(b'{"result": {"created": true}}\n')
        else:
            seen.send(body, headers={"Content-Encoding": "gzip"})

    nothing = b"[]" if kind == "consul" else b'{"header":{}}'
    fits, too_large = (gzip.compress(nothing.ljust(64 * MIB + more), 1) for more in (0, 1))
    server = await target()
    proxy = await capped(config(f"{{{kind}: {{addresses: ['127.0.0.1:{server.port}']}}}}", keys), 400 * MIB)

    async def says(words):
        return words in (await proxy.get("/read")).error["message"]

    for body, words in ((bomb("gzip"), "over the limit"), (fits, "lists no healthy"), (too_large, "over the limit")):
        server.script = partial(answer, body=body)
        await eventually(partial(says, words))
