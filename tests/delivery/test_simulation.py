"""Whatever targets and callers do: an answer by the deadline, no write received twice, nothing leaked."""

import asyncio
import random
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from reach_proxy.call import Call
from tests.support.simulation import FOREVER, Act, simulate

durations = st.sampled_from([0.001, 0.05, 0.4, 0.99, 1.4, 2.9, FOREVER])
acts = st.builds(
    Act,
    kind=st.sampled_from(["answer", "answer", "answer", "reset", "refuse", "lose"]),
    seconds=durations,
    status=st.sampled_from([200, 200, 200, 404, 429, 500, 503]),
    retry_after=st.sampled_from([None, 0.5, 60]),
)
callers = st.fixed_dictionaries(
    {
        "tool": st.sampled_from(["read", "cached", "write", "write"]),
        "arrives": st.sampled_from([0, 0, 0.01, 0.5, 3]),
        "leaves_after": st.none() | durations,
        "timeout_ms": st.sampled_from([None, None, 1, 300]),
        "keyed": st.booleans(),
    }
)


def configuration(budget_ms, slots):
    limits = {"timeout_ms": 1000, "max_concurrency": slots, "max_queue": 3}
    route = {"target": "a", "fallback": ["b", "c"], "budget_ms": budget_ms, "retries": 2}
    return {
        "targets": {name: {"address": ["127.0.0.1:1", "127.0.0.2:1"], **limits} for name in "abc"},
        "routes": [
            {"id": "read", "effect": "read", **route},
            {"id": "cached", "effect": "read", "cache": {"ttl_ms": 100, "stale_ms": 5000}, **route},
            {"id": "write", "effect": "write", **route},
        ],
    }


@settings(max_examples=150)
@given(
    st.lists(acts, min_size=1, max_size=6),
    st.lists(callers, min_size=1, max_size=12),
    st.sampled_from([500, 3000]),
    st.integers(1, 4),
    st.integers(0, 999),
)
def test_deadlines_hold_and_writes_happen_at_most_once(behaviours, crowd, budget_ms, slots, seed):
    async def scenario(world):
        acted = Counter()

        def script(attempt):
            act = random.choice(behaviours)
            if attempt.call.effect == "write" and act.kind in ("answer", "reset"):
                declines = act.kind == "answer" and act.status == 429
                acted[attempt.call.params["n"]] += not declines
            return act

        world.scripts.update(a=script, b=script, c=script)

        async def ask(number, tool, arrives, leaves_after, timeout_ms, keyed):
            """Like an agent, it repeats the call until it has a definite answer."""
            await asyncio.sleep(arrives)
            params, key = {"n": 0 if tool == "cached" else number}, str(number) if keyed else None
            for patience in (leaves_after, None, None):
                began = world.now
                try:
                    async with asyncio.timeout(patience):
                        call = Call("test", tool=tool, params=params, idempotency_key=key, timeout_ms=timeout_ms)
                        result = await world.pipeline.handle(call)
                except TimeoutError:
                    continue
                finally:
                    assert world.now - began <= min(budget_ms, timeout_ms or budget_ms) / 1000 + 0.001
                assert not result.error or result.error.code != "internal"
                if not keyed and (result.success or result.error.code == "rejected"):
                    return

        await asyncio.gather(*(ask(number, **caller) for number, caller in enumerate(crowd)))
        await asyncio.sleep(10)
        assert max(acted.values(), default=0) <= 1
        for target in world.pipeline.table.targets.values():
            assert (target.slots._free._value, target.slots.queued) == (slots, 0)
            assert not any(health.in_flight or health.probing for health in target.balancer.healths)

    simulate(configuration(budget_ms, slots), scenario, seed)
