import asyncio
import json
import time

import yaml

from reach_proxy.config.settings import Settings
from reach_proxy.telemetry.audit.trail import Trail
from tests.audit.records import record
from tests.support import gateways
from tests.support.gateways import REACH, write_config
from tests.support.servers import free_port


async def reach(*arguments, **options):
    return await asyncio.to_thread(gateways.reach, *arguments, **options)


async def put_on_record(state_dir, records):
    trail = Trail(lambda: Settings(state_dir=state_dir))
    trail.write(records)
    await trail.close()


async def test_calls_lists_sums_exports_and_shows_with_no_gateway_running(shop, tmp_path):
    shop = await shop()
    ids = [(await shop.tool("order", {"id": "\x1b[2J"}, {"X-AR-Session": f"s{n}"})).meta["id"] for n in range(3)]
    await shop.tool("nothing", {}, {"X-AR-Key": "billing-key"})
    await shop.stop()

    async def calls(*arguments):
        done = await reach("calls", "--state-dir", shop.state_dir, *arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert [line.split()[2] for line in (await calls("--agent", "support", "-n", "2")).splitlines()[1:]] == ids[1:]
    assert [
        json.loads(line)["id"] for line in (await calls("--jsonl", "--code", "ok", "--since", "1h")).splitlines()
    ] == ids
    assert [call["id"] for call in json.loads(await calls("--session-id", "s1", "--json"))["calls"]] == [ids[1]]
    sums = [line.split() for line in (await calls("--sum")).splitlines()[1:]]
    assert [(row[0], row[1], row[2], row[4]) for row in sums] == [
        ("support", "3", "0", "0.3"),
        ("billing", "1", "1", "0"),
    ]
    shown = await calls("show", ids[0])
    assert "upstream_failed after" in shown
    assert "\x1b" not in shown


async def test_calls_explains_a_bad_time_and_a_damaged_file(tmp_path):
    (tmp_path / "audit.db").write_text("not a database" * 100)
    for arguments, words in (
        (["--since", "soon"], "--since: should be a time ago"),
        (["--config", tmp_path / "misspelt.yaml"], "does not exist"),
        ([], "audit.db cannot be read"),
    ):
        done = await reach("calls", "--state-dir", tmp_path, *arguments)
        assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (1, True, False)


async def test_calls_follows_a_running_gateway(shop):
    shop = await shop()
    await shop.tool("order")
    arguments = ("calls", "--follow", "--jsonl", "--route", "order", "--state-dir", shop.state_dir)
    follower = await asyncio.create_subprocess_exec(*REACH, *arguments, stdout=asyncio.subprocess.PIPE)
    try:
        await follower.stdout.readline()
        for _ in range(2):
            await shop.tool("nothing")
            answer = await shop.tool("order")
            assert json.loads(await follower.stdout.readline())["id"] == answer.meta["id"]
    finally:
        follower.kill()
        await follower.communicate()


async def test_an_unknown_write_is_listed_and_settled_on_the_record(shop):
    shop = await shop()
    lost, state = (await shop.tool("lost")).meta["id"], ("--state-dir", shop.state_dir)
    assert lost in (await reach("calls", "--unknown", *state)).stdout
    assert (await reach("calls", "settle", lost, "--by", "ops", *state)).returncode == 0
    assert [(call["about"], call["by"]) for call in await shop.calls("code=settled")] == [(lost, "ops")]
    assert (await shop.api("unknown")).json["calls"] == []


async def test_approvals_decides_only_with_the_admin_token(shop, tmp_path):
    shop = await shop()
    first, second = [(await shop.tool("refund", {"n": n})).error["approval_id"] for n in (1, 2)]

    def approvals(*arguments, token="t", port=shop.admin_port):
        env = {"REACH_ADMIN_TOKEN": token, "REACH_ADMIN_LISTEN": f"127.0.0.1:{port}"}
        return reach("approvals", *arguments, env=env, cwd=tmp_path)

    assert "admin token is needed" in (await approvals("approve", first, token="")).stderr
    assert (await approvals("approve", first, token="billing-key")).returncode == 1
    for elsewhere in (free_port(), shop.port, shop.orders.port):
        assert "No admin API answered" in (await approvals(port=elsewhere)).stderr
    assert [line.split()[0] for line in (await approvals()).stdout.splitlines()[1:]] == [first, second]
    assert (await approvals("approve", first, "--config", shop.folder, token="")).returncode == 0
    assert (await approvals("deny", second, "--reason", "too much")).stdout.startswith("Denied refund")
    assert (await shop.tool("refund", {"n": 1})).status == 200
    assert "too much" in (await shop.tool("refund", {"n": 2})).error["message"]


async def test_tune_reads_what_a_gateway_recorded(shop):
    shop = await shop()
    for _ in range(3):
        await shop.tool("delete_order")
        await shop.send("POST", "/_reach/ask", {"text": "fly me to the moon"})
    await shop.stop()
    done = await reach("tune", "--config", shop.folder, "--state-dir", shop.state_dir, "--min-calls", "3", "--json")
    advice = json.loads(done.stdout)
    assert [(each["name"], each["attempts"]) for each in advice["targets"] if each["timeout_ms"]] == [("orders", 3)]
    assert advice["phrases"] == [{"text": "fly me to the moon", "route": None, "count": 3}]


async def test_tune_proposes_yaml_from_the_record(tmp_path):
    def route(name, target, **more):
        return {"id": name, "effect": "read", "target": target, **more}

    routes = [
        route("tight", "main", budget_ms=200, fallback=["backup"]),
        route("roomy", "main", budget_ms=5000, fallback=["backup"]),
        route("hanging", "stuck", budget_ms=400, fallback=["backup"]),
        route("report", "main"),
    ]
    targets = {name: {"address": "http://127.0.0.1:9"} for name in ("main", "backup", "stuck", "idle")}
    folder = write_config(tmp_path, {"targets": targets, "routes": routes})
    records = [record(route="tight", tried=[("main", ms, "ok")]) for ms in range(2, 101)]
    records += [record(route="report", tried=[("main", 4000, "ok")])]
    records += [record(route="tight", tried=[("main", 0.1, "unavailable"), ("backup", 200, "ok")]) for _ in range(30)]
    records += [record(route="hanging", tried=[("stuck", 400, "overtaken")]) for _ in range(30)]
    records += [record(route="tight", at=time.time() - 7200, tried=[("main", 9000, "ok")]) for _ in range(30)]
    records += [record(route=None, code="no_route", text=text) for text in ("Book a\nflight", "book a flight", "once")]
    for step in ("model chose it", "model chose it", "rules matched"):
        records.append(record(route="roomy", text='is it "here": #1\x9b', steps=[("understand", 1, step)]))
    await put_on_record(folder / "state", records)

    done = await reach("tune", "--config", folder, "--state-dir", folder / "state", "--since", "1h")
    assert yaml.safe_load(done.stdout) == {
        "targets": {"main": {"timeout_ms": 150}, "backup": {"timeout_ms": 300}},
        "routes": [
            {"id": "tight", "budget_ms": 450},
            {"id": "hanging", "budget_ms": 600},
            {"id": "report", "timeout_ms": 6000},
            {"id": "roomy", "match": {"examples": ['is it "here": #1\x9b']}},
        ],
    }
    for words in (
        "stuck: 30 of 30 attempts were cut short",
        "idle: 0 attempts",
        '"book a flight" (2 times)',
        "model 2 times",
    ):
        assert words in done.stdout
    assert "once" not in done.stdout
