import asyncio
import gc
import shutil
import signal
import ssl
import weakref

import pytest
import trustme

from reach_proxy.compile import Table, compile_table
from reach_proxy.config.fields import Listener
from reach_proxy.config.problems import ConfigError
from reach_proxy.config.sources import source_for
from reach_proxy.faces import reload
from reach_proxy.faces.service import Service
from tests.discovery.registries import Etcd
from tests.operation.load import no_failed_read
from tests.operation.scrape import metric, reaches
from tests.support.gateways import ROOT, eventually, write_config


def config(url, top="", keys="", route=""):
    return f"""
{top}
targets:
  api: {{address: "{url}", {keys}}}
routes:
  - {{id: read, target: api, match: {{path: /read}}, {route}}}
"""


@pytest.fixture
def watching(gateway, monkeypatch):
    monkeypatch.setattr(reload, "POLL_SECONDS", 0.02)

    async def start(*arguments):
        proxy = await gateway(*arguments)
        proxy.service.reloader.watch()
        return proxy

    return start


async def test_a_hundred_reloads_under_load_fail_no_call_and_keep_nothing(gateway, target):
    targets = [await target(), await target()]
    proxy = await gateway(config(targets[0].url))
    gc.freeze()
    try:
        async with no_failed_read(proxy) as load:
            for number in range(1, 101):
                write_config(proxy.folder, config(targets[number % 2].url, keys=f"timeout_ms: {60_000 + number}"))
                await proxy.service.reload()
                await load.more(2)

        def tables():
            gc.collect()
            return sum(isinstance(each, Table) for each in gc.get_objects())

        await eventually(lambda: tables() == 1)
    finally:
        gc.unfreeze()
    assert all(each.seen for each in targets)
    await eventually(lambda: targets[1].open_connections == 0)
    assert await metric(proxy, "reach_config_reloads_total", outcome="ok") == 100


async def test_the_command_reloads_on_a_change_and_on_sighup_and_logs_a_mistake(gateway_process, target):
    old, new = await target(), await target()
    proxy = await gateway_process(config(old.url))
    async with no_failed_read(proxy):
        write_config(proxy.folder, config(new.url, "state_dir: flagged\nlimits: {cache_bytes: 5000}"))
        await eventually(lambda: new.seen)
        await eventually(lambda: 'a restart is needed for the change to limits.cache_bytes"' in proxy.log)
        assert await metric(proxy, "reach_config_restart_needed") == 1

        proxy.process.send_signal(signal.SIGHUP)
        await eventually(lambda: reaches(proxy, "reach_config_reloads_total", 2, outcome="ok"))

        write_config(proxy.folder, config(old.url, keys="timeuot_ms: 5"))
        await eventually(lambda: "reach.yaml:4: target api: unknown key 'timeuot_ms'" in proxy.log)
        assert await metric(proxy, "reach_config_last_reload_successful") == 0
        assert await metric(proxy, "reach_config_reloads_total", outcome="failed") == 1


def publish(folder, version, files):
    """What the kubelet does: a new folder, a new link renamed over `..data`, and the old folder deleted."""
    write_config(folder / f"..{version}", files["reach.yaml"], files)
    (folder / "..data_tmp").symlink_to(f"..{version}")
    (folder / "..data_tmp").rename(folder / "..data")
    for name in files:
        if not (folder / name).is_symlink():
            (folder / "..link").symlink_to(f"..data/{name}")
            (folder / "..link").rename(folder / name)
    shutil.rmtree(folder / f"..{version - 1}", ignore_errors=True)


async def test_a_config_maps_swap_and_a_rotated_secret(watching, target):
    old, new = await target(), await target()
    keys = "auth: {bearer: '${file:token}'}"
    proxy = await watching(config(old.url, keys=keys), {"token": "first-token"})
    async with no_failed_read(proxy):
        for version, (api, token) in enumerate([(new, "first-token"), (new, "second-token"), (old, "third-token")]):
            publish(proxy.folder, version, {"reach.yaml": config(api.url, keys=keys), "token": token})
            await eventually(lambda: api.seen and api.seen[-1].headers["Authorization"] == f"Bearer {token}")  # noqa: B023


async def test_a_client_certificate_is_rotated_one_file_at_a_time(watching, target):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    api = await target(lambda seen: seen.send(seen.writer.get_extra_info("peercert")["subjectAltName"]), ssl=context)
    old, new = authority.issue_cert("old.test"), authority.issue_cert("new.test")
    files = {"ca": authority.cert_pem, "cert": old.cert_chain_pems[0], "key": old.private_key_pem}
    proxy = await watching(
        config(api.url, keys="tls: {ca: ca, cert: cert, key: key}"), {name: pem.bytes() for name, pem in files.items()}
    )
    async with no_failed_read(proxy):
        new.cert_chain_pems[0].write_to_path(proxy.folder / "cert")
        await eventually(lambda: proxy.service.reloader.problems)
        new.private_key_pem.write_to_path(proxy.folder / "key")
        await eventually(lambda: not proxy.service.reloader.problems)
    assert b"new.test" in (await proxy.get("/read")).body


async def test_a_failed_reload_is_tried_again_when_the_missing_document_arrives(watching, target):
    proxy = await watching(config((await target()).url))
    (proxy.folder / "adapters").mkdir()
    (proxy.folder / "adapters/erp.yaml").write_text("targets: {erp: {wsdl: erp.wsdl, expose: ['*']}}")
    await eventually(lambda: proxy.service.reloader.problems)
    shutil.copy(ROOT / "adapters/erp.wsdl", proxy.folder / "adapters")
    await eventually(lambda: "erp" in proxy.pipeline.table.targets)


WHOLE = "agents: {one: {loopback: true}}\n" + config("http://127.0.0.1:1")


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ("", "has become empty"),
        (WHOLE[:-10], "reach.yaml:"),
        (WHOLE.partition("routes:")[0], "all routes are gone"),
        (WHOLE.partition("\n")[2], "all agents are gone"),
        ("- a list", "a file is a mapping"),
        (WHOLE.replace("targets:", "targets: 7\nother:"), "targets"),
    ],
)
async def test_a_bad_or_half_written_file_leaves_the_table_running(written, problem, gateway):
    proxy = await gateway(WHOLE)
    table = proxy.pipeline.table
    write_config(proxy.folder, written)
    with pytest.raises(ConfigError, match=problem):
        await proxy.service.reload()
    assert proxy.pipeline.table is table


async def test_the_last_route_can_be_withdrawn_on_purpose(gateway):
    proxy = await gateway(WHOLE)
    write_config(proxy.folder, WHOLE.partition("routes:")[0] + "routes: []")
    assert (await proxy.service.reload()).routes == []


async def test_breakers_caches_and_connections_of_unchanged_targets_survive(gateway, target):
    api, broken = await target(), await target(lambda seen: seen.send(status=500))
    more = {
        "registry.yaml": f"targets: {{broken: {{address: '{broken.url}', retries: 0}}}}",
        "router.yaml": "routes: [{id: fail, target: broken, match: {path: /fail}}]",
    }
    proxy = await gateway(config(api.url, route="cache: {ttl_ms: 600000}"), more)
    for path in ["/read"] + ["/fail"] * 5:
        await proxy.get(path)
    (proxy.folder / "routes").mkdir()
    (proxy.folder / "routes/new.yaml").write_text("routes: [{id: new, target: api, match: {path: /new}}]")
    await proxy.service.reload()
    assert (await proxy.get("/read")).headers["X-AR-Source"] == "cache"
    assert (await proxy.get("/new")).status == 200
    assert api.seen[-1].number_on_connection == 2
    assert await metric(proxy, "reach_breakers_open", target="broken") == 1


async def test_a_changed_target_never_gets_an_earlier_ones_cached_answer(gateway, target):
    api = await target(lambda seen: seen.send({"as": seen.headers["X-Tenant"]}))
    proxy = await gateway(config(api.url))
    for number in range(8):
        keys = f"headers: {{X-Tenant: t{number}}}"
        write_config(proxy.folder, config(api.url, keys=keys, route="cache: {ttl_ms: 600000}"))
        await proxy.service.reload()
        assert (await proxy.get("/read")).json == {"as": f"t{number}"}


async def test_a_long_stream_keeps_only_its_own_target_through_reloads(gateway, target):
    ending = asyncio.Event()

    async def stream(seen):
        seen.start_chunked()
        await ending.wait()
        seen.chunk(b"data: last\n\n")
        seen.chunk(b"")

    api = await target(stream)
    proxy, tables = await gateway(config(api.url)), weakref.WeakSet()
    streaming = asyncio.create_task(proxy.get("/read"))
    await eventually(lambda: api.seen)
    for retries in range(2, 6):
        write_config(proxy.folder, config(api.url, "", f"retries: {retries}"))
        tables.add(await proxy.service.reload())

    def only_the_first_and_last_are_left():
        gc.collect()
        return len(tables) == 2

    await eventually(only_the_first_and_last_are_left)
    ending.set()
    assert (await streaming).body == b"data: last\n\n"


async def test_a_call_keeps_the_table_that_it_started_with(gateway, target):
    released = asyncio.Event()

    async def slowly(seen):
        await released.wait()
        seen.send({"from": "old"})

    old, new = await target(slowly), await target()
    proxy = await gateway(config(old.url))
    call = asyncio.create_task(proxy.get("/read"))
    await eventually(lambda: old.seen)
    write_config(proxy.folder, config(new.url))
    await proxy.service.reload()
    assert (await proxy.get("/read")).json == {}
    released.set()
    assert (await call).json == {"from": "old"}


async def test_a_changed_target_keeps_its_endpoints_while_the_registry_is_down(gateway, target, started, tmp_path):
    started.append(etcd := Etcd(tmp_path / "etcd"))
    await (await etcd.start()).offer(await target())
    top = f"discovery: {{backends: {etcd.backends}}}"
    proxy = await gateway(config("http://orders.test", top, "discovery: etcd, service_name: orders"))
    async with no_failed_read(proxy):
        await etcd.stop()
        top += "\nlimits: {request_bytes: 100000}"
        write_config(
            proxy.folder, config("http://orders.test", top, "discovery: etcd, service_name: orders, retries: 2")
        )
        await proxy.service.reload()


async def test_a_document_that_is_served_by_itself_is_read_again(tmp_path, started):
    wsdl, anywhere = tmp_path / "erp.wsdl", Listener("127.0.0.1", 0)
    wsdl.write_text((ROOT / "adapters/erp.wsdl").read_text())
    overrides = {"listen": anywhere, "admin_listen": anywhere, "state_dir": tmp_path}
    started.append(service := Service(compile_table(source_for(str(wsdl)), overrides)))
    await service.start()
    service.reloader.watch()
    wsdl.write_text(wsdl.read_text().replace("Refund", "Repay"))
    await eventually(lambda: "erp_Repay" in [route.id for route in service.pipeline.table.routes])
