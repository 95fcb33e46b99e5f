import asyncio

import pytest

from tests.jobs.support import RESULT, SHAPED, SHORT, Reports, config, stored_bytes
from tests.support.gateways import eventually

PUBLIC = "https://gateway.example"
OWNER = {"X-AR-Key": "key-a"}
TOP = {"public_url": PUBLIC, "agents": {"a": {"key": "key-a"}}}
POLL = {"callback": "notify", "until": "state != 'running'"}


def path_in(start):
    assert start.json["notify"].startswith(f"{PUBLIC}/_reach/jobs/")
    return start.json["notify"].removeprefix(PUBLIC)


@pytest.fixture
async def reports(target):
    made = Reports()
    made.url = (await target(made)).url
    return made


async def test_a_callback_needs_no_key_and_ends_the_waiting_call(gateway, reports):
    reach = await gateway(config(reports.url, TOP, poll=POLL | {"interval_ms": 60_000}))
    call = asyncio.create_task(reach.tool("report", {}, OWNER))
    await eventually(lambda: reports.starts)
    path = path_in(reports.starts[0])
    assert (await reach.send("POST", path, {"state": "running"})).json == {"status": "running"}
    assert (await reach.send("POST", path, RESULT)).json == {"status": "done"}
    assert (await call).data == SHAPED
    assert not reports.asks


async def test_a_callback_may_come_before_the_start_returns(gateway, target):
    async def calls_back_first(seen):
        assert (await reach.send("POST", path_in(seen), RESULT)).status == 200
        seen.send(b"", 202)

    reach = await gateway(config((await target(calls_back_first)).url, TOP, poll=POLL))
    assert (await reach.tool("report", {}, OWNER)).data == SHAPED


async def test_a_callback_url_serves_once_on_any_replica(gateway, reports):
    first = await gateway(config(reports.url, TOP, poll=POLL))
    second = await gateway(config(reports.url, TOP, poll=POLL), state_dir=first.state_dir)
    url = (await first.tool("report", {}, OWNER | SHORT)).data["url"]
    path = path_in(reports.starts[0])
    assert (await second.send("POST", path[:-1], RESULT)).status == 404
    assert (await second.send("POST", f"{url}/callback/", RESULT)).status == 404
    assert (await second.send("POST", path, b"{", {"Content-Type": "application/json"})).status == 400
    assert (await second.get(path)).status == 400
    answers = await asyncio.gather(*(each.send("POST", path, RESULT) for each in (first, second) * 4))
    assert sorted(answer.status for answer in answers) == [200] + [404] * 7
    assert (await first.get(url, OWNER)).data == SHAPED


@pytest.mark.parametrize(
    "route",
    [
        {},
        {"request": {"method": "POST", "body": {"notify": "{notify}"}}},
        {"params": {"required": ["notify"], "properties": {"notify": {"type": "string", "format": "uri"}}}},
        {
            "params": {"properties": {"month": {}}},
            "unknown_params": "drop",
            "request": {"body": {"notify": "{notify}"}},
        },
    ],
)
async def test_the_agent_neither_sees_nor_chooses_the_url(gateway, reports, route):
    reach = await gateway(config(reports.url, TOP, poll=POLL, **route))
    assert b"notify" not in (await reach.get("/_reach/tools", OWNER)).body
    url = (await reach.tool("report", {"notify": "https://elsewhere.example"}, OWNER | SHORT)).data["url"]
    path = path_in(reports.starts[0])
    await reach.send("POST", path, {"state": "done", "report": {"echo": path}})
    assert (await reach.get(url, OWNER)).data["echo"].endswith("/callback/***")
    await reach.stop()
    assert path.rpartition("/")[2].encode() not in stored_bytes(reach)


async def test_a_rejected_start_leaves_no_url_behind(gateway, target):
    server = await target(lambda seen: seen.send({"message": f"cannot use {seen.json['notify']}"}, 400))
    reach = await gateway(config(server.url, TOP, poll=POLL))
    answer, path = await reach.tool("report", {}, OWNER), path_in(server.seen[0])
    assert answer.code == "rejected"
    assert path.encode() not in answer.body
    assert (await reach.send("POST", path, RESULT)).status == 404


async def test_a_start_of_unknown_outcome_can_still_be_called_back(gateway, target):
    server = await target(lambda seen: None)
    reach = await gateway(config(server.url, TOP, poll=POLL))
    error = (await reach.tool("report", {}, OWNER)).error
    assert error["code"] == "outcome_unknown"
    await reach.send("POST", path_in(server.seen[0]), RESULT)
    assert (await reach.tool("reach_job", {"job_id": error["job_id"]}, OWNER)).data == SHAPED
