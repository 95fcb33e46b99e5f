"""Two gateways on one Redis."""

import asyncio
from collections import Counter

import pytest

from tests.support.gateways import eventually

TOKEN = "admin-token"


@pytest.fixture
def replicas(redis_server, target):
    async def answer(seen):
        await asyncio.sleep(0.05)
        seen.send({"done": True})

    async def start(new_gateway):
        shop = await target(answer)
        config = f"""
            redis: "{redis_server.url}"
            admin: {{token: {TOKEN}}}
            approval: {{wait_ms: 0}}
            targets:
              shop: {{address: "{shop.url}"}}
            routes:
              - {{id: pay, target: shop}}
              - {{id: refund, target: shop, requires_approval: true}}
              - {{id: look, target: shop, effect: read, rate: 10/h}}
        """
        return shop, *await asyncio.gather(new_gateway(config), new_gateway(config))

    return start


async def test_two_hundred_copies_of_a_keyed_write_reach_the_target_once(replicas, gateway_process):
    shop, *both = await replicas(gateway_process)

    def pay(number):
        return both[number % 2].tool("pay", {"amount": 5}, {"Idempotency-Key": "k"})

    replies = await asyncio.gather(*map(pay, range(200)))

    outcomes = Counter(reply.code or reply.meta["source"] for reply in replies)
    assert (len(shop.seen), outcomes["live"], outcomes["replay"] + outcomes["in_progress"]) == (1, 1, 199)
    assert [(await pay(number)).meta["source"] for number in range(2)] == ["replay"] * 2


async def test_an_approval_given_on_one_serves_once_on_the_other(replicas, gateway):
    shop, one, other = await replicas(gateway)
    approval = (await other.tool("refund", {"amount": 5})).error["approval_id"]

    assert (await one.admin("POST", f"/api/approvals/{approval}/approve", token=TOKEN)).status == 200

    assert (await other.tool("refund", {"amount": 5})).data == {"done": True}
    assert (await other.tool("refund", {"amount": 5})).code == "approval_required"
    assert (await one.tool("refund", {"amount": 5})).error["approval_id"] != approval
    assert len(shop.seen) == 1


async def test_a_rate_holds_across_both(replicas, gateway):
    shop, *both = await replicas(gateway)

    replies = [await both[number % 2].tool("look") for number in range(16)]

    assert [reply.code for reply in replies] == [None] * 10 + ["rate_limited"] * 6
    assert len(shop.seen) == 10


async def test_while_redis_is_down_writes_are_refused_and_reads_go_on(replicas, redis_server, gateway_process):
    shop, one, _ = await replicas(gateway_process)
    redis_server.close()

    refused, read = await one.tool("pay"), await one.tool("look")

    assert (refused.code, read.data, len(shop.seen)) == ("unavailable", {"done": True}, 1)
    assert "Redis cannot be reached" in refused.error["message"]
    redis_server.start()

    async def pays():
        return (await one.tool("pay")).code is None

    await eventually(pays)
    assert "s3cret" not in one.log
