import asyncio
import re

import pytest
from mcp import Client

from reach_proxy.compile import compile_table
from reach_proxy.config.loader import load
from reach_proxy.config.problems import ConfigError
from tests.jobs.support import RESULT, SHAPED, SHORT, Reports, config, stored_bytes
from tests.support.gateways import eventually, write_config

KEY = {"Idempotency-Key": "k1"}


@pytest.fixture
async def reports(target):
    made = Reports()
    made.url = (await target(made)).url
    return made


async def test_a_job_that_ends_in_time_is_an_ordinary_call(gateway, reports):
    reach = await gateway(config(reports.url))
    call = asyncio.create_task(reach.tool("report", {"month": 5}, KEY))
    await eventually(lambda: len(reports.asks) >= 3)
    reports.status = RESULT
    answer = await call
    assert (answer.status, answer.data, answer.meta["source"]) == (200, SHAPED, "live")
    assert [start.json for start in reports.starts] == [{"month": 5}]
    assert {(ask.target, ask.headers.get("Idempotency-Key")) for ask in reports.asks} == {("/jobs/J1", None)}


async def test_a_job_that_outlasts_the_budget_is_asked_after_by_its_id(gateway, reports):
    reach = await gateway(config(reports.url, budget_ms=1000, reply="The report is ready."))
    started = await reach.tool("report")
    assert (started.status, started.data["status"]) == (202, "running")
    assert "reply" not in started.meta
    assert (await reach.get(started.data["url"])).data == started.data
    reports.status = RESULT
    assert (await reach.get(started.data["url"])).data == SHAPED
    asked = len(reports.asks)
    assert (await reach.tool("reach_job", {"job_id": started.data["job_id"]})).data == SHAPED
    assert (len(reports.starts), len(reports.asks)) == (1, asked)


async def test_a_status_request_that_hangs_still_leaves_the_id(gateway, target):
    server = await target(lambda seen: seen.send({"job": {"id": 1}}) if seen.method == "POST" else seen.hang())
    assert (await (await gateway(config(server.url))).tool("report", {}, SHORT)).data["status"] == "running"


async def test_the_tool_can_wait(gateway, reports):
    reach = await gateway(config(reports.url))
    url = (await reach.tool("report", {}, SHORT)).data["url"]
    reports.asks.clear()
    waiting = asyncio.create_task(reach.get(f"{url}?wait_ms=20000"))
    await eventually(lambda: len(reports.asks) >= 2)
    reports.status = RESULT
    assert (await waiting).data == SHAPED


@pytest.mark.parametrize("key", [KEY, {}])
async def test_a_repeated_call_joins_the_job_even_after_a_restart(gateway, reports, key):
    first = await gateway(config(reports.url))
    job_id = (await first.tool("report", {}, SHORT | key)).data["job_id"]
    await first.stop()
    second = await gateway(config(reports.url), state_dir=first.state_dir)
    again = await second.tool("report", {}, SHORT | key)
    assert (again.data["job_id"], again.meta["source"]) == (job_id, "replay")
    reports.status = RESULT
    assert (await second.tool("report", {}, key)).data == SHAPED
    assert len(reports.starts) == 1


async def test_a_gateway_killed_while_it_polls_loses_no_job(gateway_process, gateway, reports):
    first = await gateway_process(config(reports.url))
    call = asyncio.create_task(first.tool("report", {}, KEY))
    await eventually(lambda: reports.asks)
    await first.stop()
    await asyncio.gather(call, return_exceptions=True)
    reports.status = RESULT
    second = await gateway(config(reports.url), state_dir=first.state_dir)
    assert (await second.tool("report", {}, KEY)).data == SHAPED
    assert len(reports.starts) == 1


async def test_once_the_result_is_fetched_an_identical_call_is_a_new_job(gateway, reports):
    reach = await gateway(config(reports.url))
    url = (await reach.tool("report", {}, SHORT)).data["url"]
    reports.status = RESULT
    await reach.get(url)
    assert (await reach.tool("report")).meta["source"] == "live"
    assert len(reports.starts) == 2


async def test_a_job_belongs_to_one_agent_and_user(gateway, reports):
    agents = {
        "a": {"key": "key-a", "scopes": ["report"], "asserts_user": True},
        "b": {"key": "key-b"},
        "c": {"key": "key-c", "scopes": ["other"]},
    }
    reach = await gateway(config(reports.url, {"agents": agents}))
    owner = {"X-AR-Key": "key-a", "X-AR-User": "u1"}
    url = (await reach.tool("report", {}, SHORT | owner)).data["url"]
    reports.status = RESULT
    others = [{}, {"X-AR-Key": "key-a"}, owner | {"X-AR-User": "u2"}, {"X-AR-Key": "key-b"}, {"X-AR-Key": "key-c"}]
    codes = [(await reach.get(url, headers)).code for headers in others]
    assert codes == ["unauthenticated", "no_route", "no_route", "no_route", "forbidden"]
    assert (await reach.get(url, owner)).data == SHAPED
    for key, names in {"key-a": ["report", "reach_job"], "key-c": []}.items():
        assert [tool["name"] for tool in (await reach.get("/_reach/tools", {"X-AR-Key": key})).json["tools"]] == names


async def test_without_poll_there_is_no_job_tool(gateway, reports):
    reach = await gateway(config(reports.url, poll=None))
    assert [tool["name"] for tool in (await reach.get("/_reach/tools")).json["tools"]] == ["report"]
    assert (await reach.get("/_reach/jobs/abc")).code == "no_route"


async def test_a_failed_job_is_a_rejection_and_is_not_started_again(gateway, reports):
    reports.status = {"state": "failed", "reason": "no such month"}
    reach = await gateway(config(reports.url))
    for _ in range(2):
        answer = await reach.tool("report", {}, KEY)
        assert answer.code == "rejected"
        assert "no such month" in answer.error["message"]
    assert len(reports.starts) == 1


@pytest.mark.parametrize("in_time", [True, False])
async def test_a_write_whose_result_cannot_be_read_is_held_until_it_is_settled(gateway, reports, in_time):
    reach = await gateway(config(reports.url, {"admin": {"token": "t"}}))
    url = None if in_time else (await reach.tool("report", {}, SHORT)).data["url"]
    reports.status = {"state": "done"}
    answers = [await (reach.get(url) if url else reach.tool("report")), await reach.tool("report")]
    assert ([answer.code for answer in answers], len(reports.starts)) == (["outcome_unknown"] * 2, 1)
    [held] = (await reach.admin("GET", "/api/unknown", token="t")).json["calls"]
    await reach.admin("POST", f"/api/calls/{held['id']}/settle", token="t")
    reports.status = RESULT
    assert ((await reach.tool("report")).data, len(reports.starts)) == (SHAPED, 2)


@pytest.mark.parametrize(("status", "code"), [(500, "upstream_failed"), (200, "rejected")])
async def test_a_later_error_repeats_no_masked_param_or_credential(gateway, reports, status, code):
    reach = await gateway(config(reports.url))
    url = (await reach.tool("report", {"phone": "13900002222", "password": "hunter-22"}, SHORT)).data["url"]
    words = "13900002222 did not take hunter-22"
    reports.status, reports.status_code = {"state": "failed", "reason": words, "message": words}, status
    answer = await reach.get(url)
    await reach.stop()
    assert answer.code == code
    assert not re.search(b"13900002222|hunter-22", answer.body + stored_bytes(reach))


@pytest.mark.parametrize("status", [404, 500])
async def test_a_failing_status_request_does_not_end_the_job(gateway, reports, status):
    reports.status, reports.status_code = {"state": "lost"}, status
    poll = config("")["routes"][0]["poll"] | {"interval_ms": 500}
    reach = await gateway(config(reports.url, poll=poll))
    url = (await reach.tool("report", {}, SHORT)).data["url"]
    trouble = (await reach.get(url)).error
    assert (trouble["code"], trouble["upstream_status"], trouble["retryable"]) == ("upstream_failed", status, True)
    reports.status, reports.status_code = RESULT, 200
    assert (await reach.get(url)).data == SHAPED


@pytest.mark.parametrize(("status", "code"), [(200, "outcome_unknown"), (400, "rejected")])
async def test_a_start_that_gives_no_handle(gateway, target, status, code):
    server = await target(lambda seen: seen.send({"note": "hm"}, status))
    assert (await (await gateway(config(server.url))).tool("report")).code == code
    assert len(server.seen) == 1


async def test_the_status_request_sees_params_and_headers_and_sends_nothing_else(gateway, reports):
    reports.status = RESULT
    poll = {"request": {"path": "/jobs/{_location}", "query": {"m": "{month}"}}, "until": "_status == `200`"}
    await (await gateway(config(reports.url, poll=poll))).tool("report", {"month": 5, "other": 1})
    assert [ask.target for ask in reports.asks] == ["/jobs/from%20header?m=5"]


async def test_the_target_that_started_the_job_is_the_one_asked(gateway, target, reports):
    gone = await target()
    await gone.stop()
    reports.status = RESULT
    written = config(gone.url, fallback=["backup"])
    written["targets"]["backup"] = {"address": reports.url}
    answer = await (await gateway(written)).tool("report")
    assert (answer.data, answer.meta["target"], answer.meta["source"]) == (SHAPED, "backup", "fallback")


async def test_nothing_masked_or_secret_is_stored(gateway, reports):
    reports.status = {"state": "done", "report": RESULT["report"] | {"echo": "13900002222 by target-token"}}
    written = config(reports.url)
    written["targets"]["reports"]["auth"] = {"bearer": "target-token"}
    reach = await gateway(written)
    assert (await reach.tool("report", {"phone": "13900002222"}, KEY)).data == SHAPED | {"echo": "*** by ***"}
    await reach.stop()
    stored = stored_bytes(reach)
    assert b"12345678901234567890.10" in stored
    assert not [text for text in (b"13800001111", b"13900002222", b"target-token") if text in stored]


async def test_an_expired_job_is_gone_and_its_key_starts_no_other(gateway, reports):
    poll = config("")["routes"][0]["poll"] | {"expires_ms": 60_000}
    reach = await gateway(config(reports.url, poll=poll))
    url = (await reach.tool("report", {}, SHORT | KEY)).data["url"]
    store = reach.pipeline.store
    store.clock = lambda now=store.clock: now() + 61
    assert [(await reach.get(url)).code, (await reach.tool("report", {}, KEY)).code] == ["no_route", "no_route"]
    assert len(reports.starts) == 1


async def test_a_cached_read_shares_one_job_on_the_proxy_face(gateway, reports):
    reach = await gateway(config(reports.url, effect="read", cache={"ttl_ms": 60_000}, match={"path": "/report"}))
    assert (await reach.get("/report", SHORT)).status == 202
    reports.status = RESULT
    answer = await reach.get("/report")
    assert (answer.json, answer.headers["X-AR-Source"], len(reports.starts)) == (SHAPED, "cache", 1)


@pytest.mark.parametrize(
    ("route", "complaint"),
    [
        ({"poll": {"until": "done"}}, "needs a status 'request'"),
        ({"poll": {"request": {"path": "/j"}}}, "needs 'until'"),
        ({"poll": {"request": {"paht": "/j"}, "until": "done"}}, "unknown key '.*paht'"),
        ({"poll": {"request": {"path": "/j/{phone}"}, "until": "done"}}, "would have to be stored"),
        ({"poll": {"callback": "url"}}, "needs 'public_url'"),
        ({"effect": "read", "cache": {"stale_ms": 10**9}}, "has to cover"),
        ({"id": "reach_job"}, "name of the tool"),
    ],
)
def test_mistakes_are_reported_at_load(tmp_path, route, complaint):
    with pytest.raises(ConfigError, match=complaint):
        compile_table(load(write_config(tmp_path, config("http://127.0.0.1:9", **route))))


async def test_an_mcp_client_follows_a_job(gateway, reports):
    reach = await gateway(config(reports.url, budget_ms=1000))
    async with Client(f"{reach.url}/_reach/mcp") as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["report", "reach_job"]
        started = await client.call_tool("report", {})
        job_id = re.search(r'"job_id": ?"(\w+)"', started.content[0].text)[1]
        reports.status = RESULT
        ended = await client.call_tool("reach_job", {"job_id": job_id})
    assert not started.is_error
    assert "12345678901234567890.10" in ended.content[0].text


async def test_a_secret_in_the_status_request_does_not_come_back(gateway, reports, monkeypatch):
    monkeypatch.setenv("STATUS_TOKEN", "tok-0123456789")
    poll = {"request": {"path": "/jobs/{job.id}", "query": {"t": "${STATUS_TOKEN}"}}, "until": "state != 'running'"}
    reports.status = {"state": "done", "report": {"link": "/download?t=tok-0123456789"}}
    reach = await gateway(config(reports.url, poll=poll))
    assert (await reach.tool("report")).data == {"link": "/download?t=***"}
