"""Draws docs/console.png from real calls to scripted targets: `python -m tests.console.screenshot [FOLDER]`.

With a folder, it saves every view there instead.
"""

import asyncio
import random
import shutil
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

from playwright.async_api import async_playwright

from tests.support.gateways import ROOT, Gateway, write_config
from tests.support.targets import Target

CONFIG = """
admin: {token: screenshot}
approval: {wait_ms: 60000}
agents:
  support: {key: support, asserts_user: true}
  billing: {key: billing}
  research: {key: research, scopes: [track_*, stock_*]}
targets:
  orders: {address: "QUICK"}
  warehouse: {address: "QUICK"}
  carrier: {address: "SLOW"}
  carrier_backup: {address: "QUICK"}
routes:
  - id: order_query
    description: Look up an order's status by its number.
    params: {required: [order_id], properties: {order_id: {type: string, pattern: "^SO\\\\d+$"}}}
    target: orders
    request: {method: GET, path: "/orders/{order_id}"}
  - {id: stock_level, target: warehouse, request: {method: GET, path: /stock}, cache: {ttl_ms: 1500}}
  - id: track_parcel
    params: {properties: {tracking_no: {type: string}, phone: {type: string}}}
    budget_ms: 400
    cost: 0.002
    mask: [phone]
    target: carrier
    request: {method: GET, path: "/parcels/{tracking_no}"}
    fallback: [carrier_backup]
  - {id: refund, target: orders, request: {method: POST, path: /refunds}, requires_approval: "amount > `100`"}
"""
CALLS = [
    ("support", "order_query", {"order_id": "SO1042"}),
    ("research", "stock_level", {"sku": "A-17"}),
    ("billing", "refund", {"order_id": "SO977", "amount": 25}),
    ("research", "track_parcel", {"tracking_no": "SF204"}),
    ("support", "order_query", {"order_id": "1042"}),
    ("research", "stock_level", {"sku": "A-17"}),
    ("support", "order_query", {"order_id": "SO1043"}),
    ("research", "refund", {"amount": 1}),
    ("billing", "order_query", {"order_id": "SO977"}),
    ("support", "track_parcel", {"tracking_no": "SF318", "phone": "555 0100", "urgent": True}),
]


async def quick(seen):
    await asyncio.sleep(random.uniform(0.01, 0.06))
    seen.send({"status": "shipped"})


async def slow(seen):
    await asyncio.sleep(0.5 if "SF318" in seen.target else random.uniform(0.05, 0.15))
    seen.send({"status": "in transit"})


async def photograph(gateway, folder):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(viewport={"width": 1366, "height": 820})
        await page.goto(f"{gateway.admin_url}/#token=screenshot")
        await page.wait_for_selector(".timeline")
        await page.wait_for_selector(".tile")
        await page.screenshot(path=folder / "calls.png" if folder else ROOT / "docs/console.png")
        for view in ("approvals", "targets", "try", "editor") if folder else ():
            await page.click(f"nav a[href='#{view}']")
            await page.wait_for_timeout(1000)
            if view in ("try", "editor"):
                await page.fill(*(("form input", "SO1") if view == "try" else ("textarea[rows='2']", '{"id": "1"}')))
                await page.click(".actions button:last-child")
                await page.wait_for_selector(".timeline")
            await page.screenshot(path=folder / f"{view}.png")


async def main(work, folder):
    targets = [await Target(script).start() for script in (quick, slow)]
    config = CONFIG.replace("QUICK", targets[0].url).replace("SLOW", targets[1].url)
    gateway = await Gateway.start(write_config(work, config), work / "state")
    for agent, tool, params in CALLS * 25:
        user = {"X-AR-User": f"u-{random.randrange(100, 999)}"} if agent == "support" else {}
        await gateway.tool(tool, params, {"X-AR-Key": agent, **user})
    refund = {"order_id": "SO1042", "amount": Decimal("480.00")}
    held = asyncio.create_task(gateway.tool("refund", refund, {"X-AR-Key": "billing"}))
    await photograph(gateway, folder)
    held.cancel()
    for running in (gateway, *targets):
        await running.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        asyncio.run(main(Path(work), Path(sys.argv[1]) if sys.argv[1:] else None))
