import asyncio
from decimal import Decimal

import pytest
import yaml

from tests.support.gateways import eventually

BILLING = {"X-AR-Key": "billing-key"}


async def test_a_call_is_listed_as_soon_as_it_is_answered(shop):
    shop = await shop()
    params = {"id": 7, "phone": "555-0199", "password": "hunter22", "rate": Decimal("0.10"), "note": "x"}
    answer = await shop.tool("order", params, {"X-AR-User": "u1", "X-AR-Session": "s1"})
    [call] = await shop.calls()
    expected = {"id": answer.meta["id"], "agent": "support", "user": "u1", "session_id": "s1", "route": "order"}
    expected |= {"why": "by name", "code": "ok", "source": "fallback", "dropped": ["note"], "cost": Decimal("0.1")}
    assert {name: call[name] for name in expected} == expected
    assert call["params"] == {"id": "7", "phone": "***", "password": "***", "rate": Decimal("0.10")}
    assert [(each["target"], each["outcome"]) for each in call["attempts"]] == [
        ("flaky", "upstream_failed"),
        ("orders", "ok"),
    ]
    assert [each["state"] for each in call["states"]] == ["received", "routed", "invoking", "outcome"]
    assert (await shop.api(f"calls/{call['id']}")).json == call
    on_disk = b"".join(path.read_bytes() for path in shop.state_dir.glob("audit.db*"))
    assert call["id"].encode() in on_disk
    assert [secret for secret in (b"555-01", b"hunter22") if secret in on_disk] == []


async def test_a_large_call_is_recorded_by_its_small_parts(shop):
    shop = await shop("routes: [{id: chat, target: orders, match: {path: /chat}}]")
    await shop.tool("delete_order", {"id": 7, "rows": list(range(2000))})
    await shop.send("POST", "/chat", b'{"password": "hunter22"}')
    await shop.send("POST", "/chat", b'{"password": "%s"}' % (b"x" * 9984))
    assert [call["params"] for call in await shop.calls()] == [
        {"_request": "POST /chat", "body": "10000 bytes"},
        {"_request": "POST /chat", "body": {"password": "***"}},
        {"id": 7, "_omitted": "the rest of 8907 bytes"},
    ]


async def test_refusals_are_recorded_and_filters_pages_and_sums_agree(shop):
    shop = await shop()
    for _ in range(3):
        await shop.tool("order", {}, BILLING)
    await shop.tool("order", {"id": []}, {"X-AR-User": "u1", "X-AR-Session": "s1"})
    await shop.tool("nothing")
    await shop.tool("order", {}, {"X-AR-Key": "wrong"})
    calls = await shop.calls()
    assert [call["code"] for call in calls] == ["unauthenticated", "no_route", "invalid_params", "ok", "ok", "ok"]
    assert [each["state"] for each in calls[0]["states"]] == ["received", "outcome"]
    counts = {"agent=billing": 3, "user=u1": 1, "session_id=s1": 1, "route=order&code=ok": 3, "since=1h": 6}
    counts |= {"until=1h": 0, "agent=%27%20OR%201--": 0, "agent=": 6, "target=orders": 3}
    counts |= {"since=999999999w": 6, "since=1H": 6}
    assert {query: len(await shop.calls(query)) for query in counts} == counts
    first = (await shop.api("calls?limit=4")).json
    assert first["calls"] + await shop.calls(f"before={first['before']}") == calls
    sums = (await shop.api("usage")).json["agents"]
    assert [(each["agent"], each["calls"], each["failed"], each["cost"]) for each in sums] == [
        ("billing", 3, 0, Decimal("0.3")),
        ("support", 2, 2, 0),
        (None, 1, 1, 0),
    ]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("fly me to the moon, my password is hunter22!", "fly me to the moon, my password is ***"),
        ("我的密码是hunter22，帮我订机票", "我的密码是***，帮我订机票"),
        ("ring (0)138-0013-8000 or a.b@example.org about seat 12", "ring (*** or *** about seat 12"),
    ],
)
async def test_words_that_no_mask_has_seen_lose_their_likely_secrets(shop, text, kept):
    shop = await shop()
    await shop.send("POST", "/_reach/ask", {"text": text})
    assert [call["text"] for call in await shop.calls()] == [kept]


async def test_malformed_json_in_a_param_is_not_kept_for_a_route_with_a_mask(shop):
    shop = await shop("routes: [{id: a, target: orders, mask: phone, params: {properties: {who: {type: object}}}}]")
    await shop.tool("a", {"who": '{"phone": "555-0199"'})
    assert [(call["code"], call["params"]) for call in await shop.calls()] == [("invalid_params", {"who": "***"})]


async def test_a_running_call_is_listed_with_its_state(gateway, target):
    release = asyncio.Event()

    async def slow(seen):
        await release.wait()
        seen.send()

    backend = await target(slow)
    running = await gateway(
        {"admin": {"token": "t"}, "targets": {"t": {"address": backend.url}}, "routes": [{"id": "r", "target": "t"}]}
    )
    call = asyncio.create_task(running.tool("r"))
    await eventually(lambda: backend.seen)
    [listed] = (await running.admin("GET", "/api/running", token="t")).json["calls"]
    release.set()
    assert (listed["id"], listed["state"], listed["target"]) == ((await call).meta["id"], "invoking", "t")


async def test_decisions_and_settlements_go_on_the_record_but_not_into_the_sums(shop):
    shop = await shop()
    first, second = [(await shop.tool("refund", {"n": n})).error["approval_id"] for n in (1, 2)]
    assert [each["id"] for each in (await shop.api("approvals")).json["approvals"]] == [first, second]
    assert (await shop.admin("POST", f"/api/approvals/{first}/approve", token="t")).json["state"] == "approved"
    await shop.api(f"approvals/{second}/deny", {"by": "finance", "reason": "too much"})
    assert (await shop.api(f"approvals/{second}/approve", {})).status == 404
    assert [(await shop.tool("refund", {"n": n})).status for n in (1, 2)] == [200, 403]
    lost = (await shop.tool("lost")).meta["id"]
    assert (await shop.api(f"calls/{lost}/settle", {"who": "ops", "why": "it never arrived"})).status == 200
    events = [(call["code"], call["about"], call["by"]) for call in await shop.calls() if call["face"] == "admin"]
    assert events == [("settled", lost, "ops"), ("denied", second, "finance"), ("approved", first, "admin")]
    assert (await shop.calls("code=denied"))[0]["message"].endswith("too much")
    assert (await shop.api("usage")).json["agents"][0]["calls"] == 5


async def test_every_path_of_the_api_needs_the_admin_token(shop):
    shop = await shop()
    application = shop.service._admin.app
    [api] = [each.get_info()["app"] for each in application.router.resources() if each.canonical == "/api"]
    paths = [(route.method, route.resource.canonical.format(id="x", verb="approve")) for route in api.router.routes()]
    assert len(paths) > 12
    for token in (None, "billing-key", "tt"):
        assert {(await shop.admin(method, path, token=token)).status for method, path in paths} == {401}
    assert (await shop.get("/api/calls", {"Authorization": "Bearer t"})).code == "no_route"


async def test_the_console_has_a_strict_policy_and_is_off_without_a_token(shop, gateway):
    page = await (await shop()).admin("GET", "/")
    assert (page.status, page.headers["Content-Type"]) == (200, "text/html; charset=utf-8")
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    off = await gateway({"routes": []})
    assert {(await off.admin("GET", path, token="t")).status for path in ("/", "/static/main.js", "/api/calls")} == {
        403
    }


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("calls?limit=0", None, "limit"),
        ("calls?agnet=a", None, "unknown key 'agnet'"),
        ("calls?since=soon", None, "such as 15m"),
        ("calls?before=99999999999999999999", None, "before"),
        ("approvals/x/deny", b"{", "JSON"),
        ("probe", {"request": {}}, "needs 'intent'"),
        ("drafts", {"yaml": "id: a", "send": "anything"}, "send"),
    ],
)
async def test_bad_requests_name_their_cause(shop, path, body, words):
    answer = await (await shop()).api(path, body)
    assert answer.status == 400
    assert words in answer.error["message"]


async def test_calls_go_on_while_the_trail_cannot_be_written(shop, tmp_path):
    (tmp_path / "state").write_text("a file is in the way")
    shop = await shop(state_dir=tmp_path / "state")
    assert (await shop.tool("order")).status == 200
    assert "exists" in (await shop.api("calls")).json["trail"]["problem"]


async def test_targets_show_endpoints_and_latency(shop):
    shop = await shop()
    for _ in range(5):
        await shop.tool("order")
    orders, flaky = (await shop.api("targets")).json["targets"]
    assert [each["endpoints"][0]["breaker"] for each in (orders, flaky)] == ["closed", "open"]
    assert [(each["latency"]["attempts"], each["latency"]["failed"]) for each in (orders, flaky)] == [(5, 0), (5, 5)]
    assert sum(point["attempts"] for point in orders["latency"]["points"]) == 5


async def test_a_probe_sends_a_write_only_when_told_to_and_gets_round_no_approval(shop):
    shop = await shop()
    assert (await shop.api("probe", {"request": {"tool": "delete_order"}})).json["verdict"] == "not sent"
    held = (await shop.api("probe", {"request": {"tool": "refund"}, "send": "anything"})).json
    assert (held["result"]["error"]["code"], shop.orders.seen) == ("approval_required", [])
    await shop.api("probe", {"request": {"tool": "delete_order"}, "send": "anything"})
    assert len(shop.orders.seen) == 1


ROUTE = "# kept\nid: order\ntarget: orders\nrequest: {method: GET, path: /new}\n"


@pytest.mark.parametrize(
    "text",
    [
        ROUTE,
        "\ufeff" + ROUTE.replace("\n", "\r\n"),
        "---\n" + ROUTE,
        "# kept\n---\n" + ROUTE + "...\n",
        "  " + ROUTE.replace("\n", "\n  "),
        "- " + ROUTE.replace("\n", "\n  "),
        "routes:\n- " + ROUTE.replace("\n", "\n  "),
    ],
)
async def test_a_draft_is_probed_in_place_of_its_route_and_changes_nothing(shop, text):
    shop = await shop()
    answer = (await shop.api("drafts", {"yaml": text, "request": {}, "send": "reads"})).json
    assert answer["probe"]["result"]["success"]
    assert yaml.safe_load(answer["yaml"]) == {"routes": [yaml.safe_load(ROUTE)]}
    assert "# kept" in answer["yaml"]
    assert (await shop.tool("order")).data == {"phone": "***"}
    assert [seen.target for seen in shop.orders.seen] == ["/new", "/broken/order", "/order"]


async def test_a_draft_reads_neither_the_environment_nor_a_file(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTED", "from-the-environment")
    (tmp_path / "planted").write_text("from-a-file")
    shop = await shop()
    for reference in ("${PLANTED}", f"${{file:{tmp_path}/planted}}"):
        request = {"method": "GET", "query": {"q": reference}}
        text = yaml.safe_dump({"id": "a", "description": reference, "target": "orders", "request": request})
        answer = await shop.api("drafts", {"yaml": text, "request": {}, "send": "reads"})
        assert answer.status == 200
        assert b"from-" not in answer.body
    assert not any("from-" in seen.target for seen in shop.orders.seen)
    assert (await shop.tool("a")).code == "no_route"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id: a\ntarget: ordres", "draft:2: route a: there is no target 'ordres'; did you mean 'orders'?"),
        ("targets: {x: {address: 'http://127.0.0.1:1'}}\nroutes: [{id: a, target: x}]", "cannot define targets"),
        ("", "a draft is one route"),
        ("id: [", "draft:"),
        ("[{id: order, target: orders}, {id: order, target: orders}]", "repeated"),
    ],
)
async def test_a_faulty_draft_gets_its_mistakes(shop, text, words):
    answer = (await (await shop()).api("drafts", {"yaml": text})).json
    assert not answer["ok"]
    assert words in answer["errors"][0]


async def test_a_route_is_shown_as_written_without_its_secrets(shop, monkeypatch):
    monkeypatch.setenv("PLANTED", "from-the-environment")
    headers = '{X-Tenant: "${PLANTED}", X-Api-Key: a-literal-key}'
    shop = await shop(f"routes: [{{id: more, target: orders, request: {{method: GET, headers: {headers}}}}}]")
    written = yaml.safe_load((await shop.api("routes/more")).json["yaml"])
    assert written["request"]["headers"] == {"X-Tenant": "${PLANTED}", "X-Api-Key": "***"}
