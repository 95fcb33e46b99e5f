import asyncio
from decimal import Decimal

import pytest
import yaml
from playwright.async_api import expect

TOKEN = "console+token/1"
SCRIPT = "<script>alert(1)</script><img src=x onerror=alert(2)>"

expect.set_options(timeout=30_000)


@pytest.fixture
async def shop(gateway, target):
    def orders(seen):
        if "lost" not in seen.target:
            seen.send({"status": SCRIPT})

    working, broken = await target(orders), await target(lambda seen: seen.send({}, 500))
    running = await gateway(f"""
        admin: {{token: "{TOKEN}"}}
        approval: {{wait_ms: 60000}}
        alerts: [{{id: purges, routes: purge, count: 1, window_ms: 60000, block_ms: 60000}}]
        targets:
          orders: {{address: "{working.url}"}}
          flaky: {{address: "{broken.url}", retries: 0}}
        routes:
          - id: order
            effect: read
            params: {{required: [id], properties: {{id: {{type: string}}, count: {{type: integer}}}}}}
            target: flaky
            request: {{method: POST, path: /order}}
            fallback: [orders]
          - {{id: refund, target: orders, request: {{path: /refund, method: POST}}, requires_approval: true}}
          - {{id: lost, target: orders, request: {{path: /lost, method: POST}}}}
          - {{id: purge, target: orders, request: {{path: /purge, method: POST}}}}
    """)
    running.orders = working
    return running


async def visit(page, shop, view):
    await page.goto(f"{shop.admin_url}/#token={TOKEN}")
    await page.get_by_role("link", name=view).click()


async def test_it_asks_for_the_token_and_shows_nothing_without_it(page, shop):
    await shop.tool("order", {"id": "1"})
    await page.goto(shop.admin_url)
    await page.get_by_label("Admin token").fill("wrong")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_have_text("That is not the admin token.")
    await expect(page.locator("tbody tr")).to_have_count(0)
    await page.get_by_label("Admin token").fill(TOKEN)
    await page.keyboard.press("Enter")
    await expect(page.locator("tbody tr")).to_have_count(1)
    await page.get_by_role("button", name="Sign out").click()
    await page.reload()
    await expect(page.get_by_label("Admin token")).to_be_visible()


async def test_a_held_call_is_approved_and_another_denied(page, shop):
    held = asyncio.create_task(shop.tool("refund", {"amount": Decimal("12345678901234567890.10"), "note": SCRIPT}))
    await visit(page, shop, "Calls")
    assert TOKEN not in page.url
    await expect(page.locator("tr.running")).to_contain_text("held")
    await page.get_by_role("link", name="Approvals 1").click()
    await expect(page.locator("article pre")).to_contain_text("12345678901234567890.10")
    await expect(page.locator("article pre")).to_contain_text(SCRIPT)
    assert shop.orders.seen == []
    await page.get_by_label("Decide as").fill("finance")
    await page.get_by_role("button", name="Approve").click()
    assert (await held).status == 200
    assert len(shop.orders.seen) == 1
    await expect(page.locator("article")).to_have_count(0)

    held = asyncio.create_task(shop.tool("refund", {"payee": "a\u202eb"}))
    await expect(page.locator("article pre")).to_contain_text("a\\u{202e}b")
    await page.get_by_label("Reason").fill("too much")
    await page.get_by_role("button", name="Deny").click()
    assert "too much" in (await held).error["message"]
    await page.get_by_role("link", name="Calls").click()
    await page.get_by_role("row").filter(has_text="denied").click()
    await expect(page.locator(".detail")).to_contain_text("denied by finance: too much")


async def test_a_timeline_shows_stages_attempts_and_markup_as_text(page, shop):
    await visit(page, shop, "Calls")
    await shop.tool("order", {"id": SCRIPT, "<b>extra</b>": 1}, {"X-AR-User": "<i>someone</i>"})
    await shop.tool("%3Cscript%3E")
    await page.get_by_role("row").filter(has_text="no_route").click()
    await expect(page.locator(".detail")).to_contain_text("There is no tool '<script>'")
    await page.get_by_role("row").filter(has_text="fallback").click()
    await expect(page.locator(".timeline li b")).to_have_text(["identify", "route", "clean", "plan", *["attempt"] * 2])
    await expect(page.locator(".timeline .reason")).to_contain_text(["upstream_failed after", "ok after"])
    await expect(page.locator(".states li")).to_contain_text(["received", "routed", "invoking", "outcome"])
    for text in (SCRIPT, "<b>extra</b>", "<i>someone</i>", "by name"):
        await expect(page.locator(".detail")).to_contain_text(text)
    assert await page.locator("main script, main img").count() == 0

    await page.get_by_label("Code").fill("no_route")
    await expect(page.locator("tbody tr")).to_have_count(1)


async def test_targets_show_their_breakers_and_an_operator_settles_and_unblocks(page, shop):
    for _ in range(6):
        await shop.tool("order", {"id": "1"})
    assert (await shop.tool("lost")).code == "outcome_unknown"
    await shop.tool("purge")
    await visit(page, shop, "Targets")
    await expect(page.locator("article", has_text="flaky").locator(".pill")).to_have_text("open")
    await expect(page.locator("article", has_text="orders").locator(".median circle").first).to_be_visible()

    await page.get_by_role("link", name="Approvals").click()
    await page.get_by_role("button", name="Settle").click()
    await expect(page.locator("article")).to_have_count(1)
    await page.get_by_role("button", name="Lift the block").click()
    await expect(page.locator("article")).to_have_count(0)
    assert (await shop.tool("lost")).meta["source"] != "replay"


async def test_a_tool_is_tried_and_a_draft_is_checked_and_probed(page, shop):
    await visit(page, shop, "Try a tool")
    await page.get_by_label("id *").fill("7")
    await page.get_by_label("count").fill("9007199254740993")
    await page.get_by_role("button", name="Dry run").click()
    await expect(page.locator("pre.sent").first).to_contain_text('"count":9007199254740993')
    assert shop.orders.seen == []
    await page.get_by_role("button", name="Send").click()
    await expect(page.locator("pre.received").last).to_contain_text(SCRIPT)

    await page.get_by_role("link", name="Route editor").click()
    draft = page.get_by_role("textbox", name="Draft")
    await expect(draft).not_to_have_value("")
    text = await draft.input_value()
    await draft.fill(text.replace("params:", "parms:"))
    await page.get_by_role("button", name="Check").click()
    await expect(page.locator(".problem")).to_contain_text("draft:3: route new_route: unknown key 'parms'")
    await draft.fill(text)
    await page.get_by_label("Params to probe with").fill('{"id": "42"}')
    await page.get_by_role("button", name="Send, if it is a read").click()
    await expect(page.locator("pre.sent")).to_contain_text("/things/42")
    assert shop.orders.seen[-1].target == "/things/42"
    assert yaml.safe_load(await page.locator("pre.yaml").inner_text()) == {"routes": [yaml.safe_load(text)]}


@pytest.mark.parametrize("more", [0, 1])
async def test_it_lists_100_calls_and_sums_up_the_four_busiest_agents(page, gateway, more):
    calls = dict(zip("abcde", [10, 20, 30, 40, more], strict=True))
    proxy = await gateway({"admin": {"token": TOKEN}, "agents": {name: {"key": f"key-{name}"} for name in calls}})
    for name, count in calls.items():
        await asyncio.gather(*(proxy.tool("absent", {}, {"X-AR-Key": f"key-{name}"}) for _ in range(count)))
    await visit(page, proxy, "Calls")
    await expect(page.locator(".tile > span")).to_have_text(["d", "c", "b", "a"])
    await expect(page.locator("tbody tr")).to_have_count(100)
    await expect(page.get_by_text("The latest 100.")).to_be_visible(visible=bool(more))
