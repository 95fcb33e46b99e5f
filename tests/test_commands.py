"""The `reach` command, as users run it."""

import asyncio
import json
import subprocess
import sys

import jsonschema_rs
import pytest
import yaml

from reach_proxy import __version__
from tests.support.gateways import ROOT, eventually, reach, write_config

EXAMPLE_TOOLS = ["order_query", "track_parcel", "erp_GetOrder", "erp_Refund"]


def test_version_and_help():
    assert reach("--version").stdout == f"reach {__version__}\n"
    listed = reach("--help").stdout
    assert all(
        name in listed
        for name in ["serve", "demo", "check", "probe", "import", "mcp", "calls", "approvals", "tune", "node", "schema"]
    )


def test_check_lists_the_examples_routes():
    checked = json.loads(reach("check", "--json", cwd=ROOT).stdout)
    assert (checked["ok"], checked["warnings"], [route["id"] for route in checked["routes"]]) == (
        True,
        [],
        EXAMPLE_TOOLS,
    )


@pytest.mark.parametrize("command", ["check", "serve"])
@pytest.mark.parametrize(
    ("config", "words"), [("rotes: []", "reach.yaml:1: unknown key"), ("listen: 0.0.0.0:1", "callers need keys")]
)
def test_a_bad_configuration_ends_with_its_cause_and_no_traceback(tmp_path, command, config, words):
    ran = reach(command, cwd=write_config(tmp_path, config))
    assert (ran.returncode, words in ran.stderr, "Traceback" in ran.stderr) == (1, True, False)


def test_a_command_that_only_reads_state_explains_a_mistake_in_where_it_is(tmp_path):
    ran = reach("calls", cwd=write_config(tmp_path, "redis: [a]"))
    assert (ran.returncode, ran.stderr) == (1, "reach.yaml:1: redis: should be a valid string\n")


def test_the_schema_accepts_the_example_and_refuses_a_typo():
    validator = jsonschema_rs.validator_for(json.loads(reach("schema").stdout))
    for file in [*ROOT.glob("routes/*.yaml"), *ROOT.glob("adapters/*.yaml")]:
        validator.validate(yaml.safe_load(file.read_bytes()))
    assert not validator.is_valid({"routes": [{"id": "a", "target": "b", "budget": 1}]})
    assert not validator.is_valid({"targets": {"a": {"adress": "b"}}})


async def test_probe_shows_the_exchange_and_sends_a_write_only_when_told(tmp_path, target):
    api = await target(lambda seen: seen.send({"raw": "\x1b[2Jreply"}))
    routes = [
        {"id": effect, "target": "api", "effect": effect, "response": {"data": "{got: raw}"}}
        for effect in ("read", "write")
    ]
    write_config(tmp_path, {"targets": {"api": {"address": api.url}}, "routes": routes})

    async def probe(intent, *flags):
        request = json.dumps({"intent": intent, "params": {"a": 1}})
        return (await asyncio.to_thread(reach, "probe", "--request", request, *flags, cwd=tmp_path)).stdout

    unsent = await asyncio.gather(probe("read", "--dry-run"), probe("write"))
    assert (['> {"a":1}' in shown for shown in unsent], "--send" in unsent[1], api.seen) == ([True, True], True, [])
    shown = await probe("read")
    for expected in ("route     by intent", "budget 30000 ms", f"> POST {api.url}/", '< {"raw"', "first try", '"got"'):
        assert expected in shown
    assert "\x1b" not in shown
    assert (json.loads(await probe("write", "--send", "--json"))["result"]["success"], len(api.seen)) == (True, 2)


async def test_a_wsdl_is_served_with_no_configuration_and_each_call_is_one_json_line(gateway_process):
    proxy = await gateway_process("", ROOT / "adapters/erp.wsdl")
    assert [tool["name"] for tool in (await proxy.get("/_reach/tools")).json["tools"]] == EXAMPLE_TOOLS[2:]
    assert [(await proxy.admin("GET", path)).status for path in ("/health", "/ready")] == [200, 200]

    call = (await proxy.tool("erp_Refund", {})).meta["id"]
    await eventually(lambda: call in proxy.log)
    (line,) = (line for line in map(json.loads, proxy.log.splitlines()) if line.get("id") == call)
    assert (line["agent"], line["route"], line["code"], line["status"]) == (
        "local",
        "erp_Refund",
        "invalid_params",
        422,
    )


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run(
        [*pip, "install", "--no-deps", "--no-build-isolation", "--target", tmp_path / "site", ROOT], check=True
    )
    ran = reach("demo", "--once", cwd=tmp_path, env={"PYTHONPATH": str(tmp_path / "site")})
    assert (ran.returncode, ran.stderr) == (0, "")
    assert f"{tmp_path}/site/reach_proxy/example" in ran.stdout
    statuses = [line.split()[0] for line in ran.stdout.splitlines() if " in " in line and line.split()[0].isdigit()]
    assert statuses == ["200", "200", "200", "422", "200", "200", "200"]
    assert "Order SO123 is shipped." in ran.stdout
