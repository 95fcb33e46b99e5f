import asyncio
import re
import time

import pytest

from reach_proxy.config.problems import ConfigError
from reach_proxy.state.sqlite import SqliteStore
from tests.support.gateways import ROOT, eventually
from tests.support.servers import free_port, program, running

BILLING = {"X-AR-Key": "billing-key"}


class Clock:
    ahead = 0

    def __call__(self):
        return time.time() + self.ahead


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr("reach_proxy.gateway.open_store", lambda settings: SqliteStore(settings.state_dir, clock))
    return clock


def alert(keys):
    return f"alerts: [{{id: spree, count: 3, window_ms: 600000, {keys}}}]"


async def delete(shop, number=0, headers=None):
    return (await shop.tool("delete_order", {"n": number}, headers)).status


async def test_the_documented_alert_stops_a_burst_at_its_count(shop, target, monkeypatch):
    hook = await target()
    monkeypatch.setenv("ALERT_WEBHOOK", hook.url)
    shop = await shop(re.search(r"```yaml\n(alerts:.*?)```", (ROOT / "docs/audit.md").read_text(), re.DOTALL)[1])
    statuses = await asyncio.gather(*(delete(shop, number) for number in range(50)))
    assert (statuses.count(200), statuses.count(403), len(shop.orders.seen)) == (10, 40, 10)
    assert "blocked by the alert mass_deletion" in (await shop.tool("order")).error["message"]
    assert await delete(shop, 0, BILLING) == 200
    [event] = [seen.json for seen in await eventually(lambda: hook.seen)]
    assert (event["event"], event["alert"], event["agent"], event["count"]) == ("alert", "mass_deletion", "support", 10)
    assert len(await shop.calls("code=alert")) == 1


async def test_the_window_slides_and_a_block_passes(shop, clock):
    shop = await shop(alert("routes: delete_*, block_ms: 60000"))
    for clock.ahead in (0, 400, 700):
        assert await delete(shop) == 200
        assert (await shop.tool("order")).status == 200
    clock.ahead = 800
    assert [await delete(shop), await delete(shop)] == [200, 403]
    clock.ahead = 861
    assert await delete(shop) == 200


async def test_a_block_on_a_user_spares_the_others_outlasts_a_restart_and_can_be_lifted(shop):
    config, user = alert("per: user, block_ms: 600000"), {"X-AR-User": "u1"}
    first = await shop(config)
    assert [await delete(first, 0, user) for _ in range(4)] == [200, 200, 200, 403]
    assert {await delete(first) for _ in range(4)} | {await delete(first, 0, {"X-AR-User": "u2"})} == {200}
    await first.stop()
    second = await shop(config, state_dir=first.state_dir)
    assert await delete(second, 0, user) == 403
    [block] = (await second.api("blocks")).json["blocks"]
    await second.api(f"blocks/{block['id']}/lift", {"by": "ops"})
    assert await delete(second, 0, user) == 200
    assert [(call["user"], call["by"]) for call in await second.calls("code=unblocked")] == [("u1", "ops")]


async def test_outcomes_are_counted_and_an_alert_without_a_block_speaks_once_in_a_window(shop):
    shop = await shop(alert("codes: [no_route], agents: support"))
    for _ in range(3):
        await shop.tool("order")
        await shop.tool("nothing", {}, BILLING)
    assert await shop.calls("code=alert") == []
    for _ in range(7):
        await shop.tool("nothing")
    assert len(await shop.calls("code=alert")) == 1
    assert (await shop.tool("order")).status == 200


async def test_a_block_holds_while_the_store_is_down(shop, clock, tmp_path):
    (tmp_path / "state").write_text("a file is in the way")
    shop = await shop(alert("block_ms: 60000"), state_dir=tmp_path / "state")
    assert [(await shop.tool("order")).status for _ in range(4)] == [200, 200, 200, 403]
    clock.ahead = 5
    assert (await shop.tool("order")).status == 403


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("codes: forbiden", "did you mean 'forbidden'"),
        ("codes: unauthenticated", "has no agent"),
        ("agents: suport", "did you mean 'support'"),
        ("routes: delete_ordr", "did you mean 'delete_order'"),
    ],
)
async def test_a_misspelt_name_does_not_load(shop, keys, words):
    with pytest.raises(ConfigError, match=words):
        await shop(alert(keys))


async def test_replicas_share_a_count_and_a_block(shop, tmp_path):
    port = free_port()
    with running([program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--dir", tmp_path], port):
        config = f"redis: redis://127.0.0.1:{port}\n{alert('routes: delete_*, block_ms: 600000')}"
        one, other = await shop(config), await shop(config)
        assert [await delete(one, 1), await delete(other, 2), await delete(one, 3)] == [200] * 3

        async def both_answer(status):
            return {(await replica.tool("order")).status for replica in (one, other)} == {status}

        await eventually(lambda: both_answer(403))
        [block] = (await other.api("blocks")).json["blocks"]
        await other.api(f"blocks/{block['id']}/lift", {})
        await eventually(lambda: both_answer(200))
