"""Planted secrets and masked values turn up nowhere, whatever the face and whatever goes wrong."""

import asyncio
import gzip
import json
import signal

import pytest

from tests.support.gateways import reach

PLANTED = {
    "TARGET_TOKEN": "tok/en+of-the-target",
    "QUERY_KEY": "key-in-the-query",
    "AGENT_KEY": "key-of-the-agent",
    "ADMIN_TOKEN": "token-of-the-admin",
}
PHONE, CARD, PASSWORD = "13800138000", "4111111111111111", "the-users-password"
KEY = {"X-AR-Key": PLANTED["AGENT_KEY"]}
MOODS = ["ok", "gzip", "refuse", "reject", "fail", "page", "text", "events", "nested", "hang up"]


def echo(seen):
    """A careless target: it repeats its credentials and the card, and adds a phone number."""
    mood = seen.json.get("mood", "ok")
    told = f"{seen.headers.get('Authorization')} {seen.target}"
    body = {"ok": mood != "refuse", "customer": {"Phone": PHONE}, "card": CARD, "debug": told}
    body["message"] = f"card {CARD} refused" + (f" for {PHONE}" if mood in ("refuse", "reject", "fail") else "")
    text = json.dumps(body).replace("/", "\\/").encode()
    if mood == "gzip":
        seen.send(gzip.compress(text), headers={"Content-Encoding": "gzip", "X-Echo": told})
    elif mood in ("page", "text"):
        seen.send(
            f"<title>{PHONE} {told}</title>".encode(), *((500, "text/html") if mood == "page" else (200, "text/plain"))
        )
    elif mood == "events":
        seen.start_chunked()
        for piece in (b"data: " + text[:40], text[40:] + b"\n\n", b""):
            seen.chunk(piece)
    elif mood == "nested":
        seen.send({"ok": True, "customer": {}, "payload": json.dumps(body)})
    elif mood != "hang up":
        seen.send(text, {"reject": 400, "fail": 500}.get(mood, 200))


def configuration(api):
    shared = "target: api, mask: [phone, card], description: pay by card"
    translated = """params: {properties: {mood: {}, password: {}, card: {pattern: '^[0-9]+$'}}},
              request: {method: POST, query: {api_key: "${QUERY_KEY}"}}"""
    return f"""
        admin: {{token: "${{ADMIN_TOKEN}}"}}
        approval: {{wait_ms: 0}}
        agents: {{bot: {{key: "${{AGENT_KEY}}", loopback: true}}}}
        targets:
          api: {{address: "{api.url}", auth: {{bearer: "${{TARGET_TOKEN}}"}}, retries: 0}}
        routes:
          - {{id: relayed, {shared}, match: {{path: /relayed}}}}
          - {{id: relayed_write, {shared}, match: {{path: /write}}, effect: write}}
          - {{id: read, {shared}, {translated}, effect: read, cache: {{ttl_ms: 60000}}, fallback: [api],
              match: {{keywords: [pay]}},
              response: {{ok: ok, error: message, data: "{{tel: customer.Phone, all: @}}"}}}}
          - {{id: write, {shared}, {translated}, response: {{ok: ok, error: message}}}}
          - {{id: held, {shared}, {translated}, requires_approval: true}}
    """


def spellings():
    for secret in (*PLANTED.values(), PHONE, CARD, PASSWORD):
        yield from {
            secret.encode(),
            secret.replace("/", "\\/").encode(),
            secret.replace("/", "%2F").replace("+", "%2B").encode(),
        }


async def test_no_planted_value_shows_in_replies_logs_metrics_traces_or_state(gateway_process, target):
    api, shown = await target(echo), {}
    proxy = await gateway_process(configuration(api), env=PLANTED)
    mcp = {**KEY, "Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}

    async def keep(place, request):
        reply = await request
        body = gzip.decompress(reply.body) if reply.headers.get("Content-Encoding") else reply.body
        shown[f"{place} {len(shown)}"] = body + str(reply.headers).encode()
        return reply

    for number, mood in enumerate([*MOODS, "ok"]):
        params = {"mood": mood, "password": PASSWORD, "card": CARD + "x" * (number == len(MOODS))}
        for again in range(2):
            keyed = {**KEY, "Idempotency-Key": f"{number}"}
            for tool in ("read", "write", "held"):
                call = {
                    "jsonrpc": "2.0",
                    "id": again,
                    "method": "tools/call",
                    "params": {"name": tool, "arguments": params},
                }
                await keep(f"{mood} {tool}", proxy.tool(tool, params, keyed))
                await keep(f"{mood} {tool} by intent", proxy.send("POST", "/", params, {**keyed, "X-AR-Intent": tool}))
                await keep(f"{mood} {tool} by MCP", proxy.send("POST", "/_reach/mcp", call, mcp))
            for path in ("/relayed", "/write", "/nowhere"):
                await keep(f"{mood} {path}", proxy.send("POST", path, params, KEY))
    await keep("ask", proxy.send("POST", "/_reach/ask", {"text": f"pay with card {CARD}"}, KEY))
    for path in ("/metrics", "/api/calls?limit=1000", "/api/approvals", "/api/unknown"):
        assert (await keep(path, proxy.admin("GET", path, token=PLANTED["ADMIN_TOKEN"]))).status == 200

    for mood in ("ok", "page"):
        request = json.dumps({"intent": "read", "params": {"mood": mood, "password": PASSWORD, "card": CARD}})
        probed = await asyncio.to_thread(
            reach, "probe", "-r", request, "--state-dir", proxy.state_dir, cwd=proxy.folder, env=PLANTED
        )
        assert "POST http://" in probed.stdout
        shown[f"probe {mood}"] = (probed.stdout + probed.stderr).encode()
    shown |= {f"{path.name} while running": path.read_bytes() for path in proxy.state_dir.iterdir()}
    proxy.process.send_signal(signal.SIGTERM)
    await asyncio.to_thread(proxy.process.wait)
    shown |= {"log": proxy.log.encode()} | {path.name: path.read_bytes() for path in proxy.state_dir.iterdir()}

    assert api.seen[0].headers["Authorization"] == f"Bearer {PLANTED['TARGET_TOKEN']}"
    assert api.seen[0].json["card"] == CARD
    assert [(place, secret) for place, text in shown.items() for secret in spellings() if secret in text] == []


@pytest.mark.parametrize("chunked", [False, True])
async def test_an_echoed_credential_is_hidden_in_any_passed_through_body(gateway, target, chunked):
    async def script(seen):
        text = f"you sent {seen.headers['Authorization']}.".encode()
        if not chunked:
            return seen.send(text, kind="text/plain")
        seen.start_chunked("text/plain")
        for byte in text:
            seen.chunk(bytes([byte]))
            await asyncio.sleep(0.001)
        return seen.chunk(b"")

    api = await target(script)
    proxy = await gateway(f"""
        targets: {{api: {{address: "{api.url}", auth: {{bearer: the-token}}}}}}
        routes: [{{id: all, target: api, match: {{path: /*}}}}]
    """)
    assert (await proxy.get("/", {"Authorization": "Bearer the-callers"})).body == b"you sent Bearer *********."


async def test_a_mask_hides_names_and_paths_and_nothing_else(gateway, target):
    body = {"rows": [{"id_card": {"no": 1}, "buyer": {"name": "Ann"}, "name": "Lamp", "IdCard": None}]}
    api = await target(lambda seen: seen.send(body))
    proxy = await gateway(f"""
        targets: {{api: {{address: "{api.url}"}}}}
        routes: [{{id: all, target: api, match: {{path: /*}}, mask: [idCard, "rows[*].buyer.name"]}}]
    """)
    expected = {"rows": [{"id_card": "***", "buyer": {"name": "***"}, "name": "Lamp", "IdCard": None}]}
    assert (await proxy.get("/")).json == (await proxy.tool("all")).data == expected


@pytest.fixture
def masking(gateway, target):
    async def start(script, route="", auth="{}"):
        api = await target(script)
        routes = f'[{{id: it, target: api, match: {{path: "/{{token}}"}}, {route}}}]'
        return await gateway(
            f"admin: {{token: t}}\ntargets: {{api: {{address: '{api.url}', auth: {auth}}}}}\nroutes: {routes}"
        ), api

    return start


@pytest.mark.parametrize("mask", ["'by.*.home_phone'", "'*_phone'", "'email, HomePhone'", "/by/c1/home_phone"])
async def test_a_mask_may_be_spelled_as_people_spell_it(masking, mask):
    proxy, _ = await masking(lambda seen: seen.send({"by": {"c1": {"home_phone": 1, "id": 2}}}), f"mask: {mask}")
    assert (await proxy.get("/x")).json == {"by": {"c1": {"home_phone": "***", "id": 2}}}


async def test_a_masked_field_cannot_be_fetched_as_a_range_or_read_in_a_header(masking):
    proxy, api = await masking(lambda seen: seen.send({"account": int(PHONE)}, headers={"X-Phone": "1"}), "mask: phone")
    reply = await proxy.get(f"/x?phone={PHONE}", {"Range": "bytes=11-21"})
    assert (reply.json, reply.headers["X-Phone"], "Range" in api.seen[0].headers) == ({"account": "***"}, "***", False)


@pytest.mark.parametrize("route", ["", "mask: phone"])
async def test_the_record_hides_credentials_in_paths_brackets_and_json_text(masking, route):
    proxy, _ = await masking(None, route)
    query = f"user[password]={PASSWORD}" + (f"&customer[phone][]={PHONE}" if route else "")
    await proxy.send("POST", f"/{CARD}?{query}", {"config": json.dumps({"password": PASSWORD})})
    recorded = await proxy.admin("GET", "/api/calls", token="t")
    assert recorded.json["calls"][0]["params"]["_request"] == "POST /{token}"
    assert [secret for secret in spellings() if secret in recorded.body] == []


async def test_a_weak_password_does_not_damage_results_and_a_token_is_hidden_without_its_scheme(masking):
    body = {"order": "SO1234567", "total": 123456, "note": "bad token abcdef0123456789"}
    auth = "{basic: 'svc:123456', header: {X-Auth: Token abcdef0123456789}}"
    proxy, _ = await masking(lambda seen: seen.send(body), auth=auth)
    for reply in ((await proxy.get("/x")).json, (await proxy.tool("it", {"token": "x"})).data):
        assert {**reply, "note": reply["note"].rstrip("*")} == {**body, "note": "bad token "}
