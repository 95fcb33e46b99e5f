"""The limits of plain-language requests."""

import asyncio
from itertools import combinations

import pytest

from reach_proxy.call import Call
from tests.language.test_model import VAGUE, saying
from tests.limits.clock import ends_after, until
from tests.support.targets import Seen

DAY = 86_400
WORDS = "red blue green black white pink grey gold tin oak elm ash fir yew ivy"
UNKNOWN = "umbrella needed outdoors?"


def feedback(proxy, **verdict):
    return proxy.send("POST", "/_reach/feedback", {"route": "weather", **verdict})


@pytest.mark.parametrize(("length", "code", "found"), [(4000, None, ["r"]), (4001, "too_large", [])])
async def test_a_text_may_have_4000_characters_and_a_search_reads_as_many(asking, length, code, found):
    proxy = await asking([{"id": "r", "match": {"keywords": ["订单"]}}])
    assert (await proxy.ask("订单".rjust(length, "-"))).code == code
    assert await proxy.search("订单".rjust(length + (length - 4000), "-")) == found


async def test_a_refusal_names_up_to_3_candidates(asking):
    for count in (3, 4):
        proxy = await asking([{"id": f"r{number}", "description": "Count the stock."} for number in range(count)])
        assert len((await proxy.ask("count the stock")).error["detail"]["candidates"]) == 3


async def test_a_session_lasts_30_minutes(asking):
    proxy = await asking()
    await proxy.ask("order OR1", "s")
    for seconds, status in ((1799, 200), (1801, 422)):
        proxy.now += seconds
        assert (await proxy.ask("my order", "s")).status == status


@pytest.mark.parametrize(
    ("count", "size", "is_kept"), [(50, 3, True), (51, 3, False), (1, 1024, True), (1, 1025, False)]
)
async def test_a_session_keeps_50_values_of_1_kib(asking, count, size, is_kept):
    properties = {f"p{number}": {"type": "string"} for number in range(count)}
    give = {"id": "give", "match": {"keywords": ["give"]}, "params": {"properties": properties}}
    take = {"id": "take", "match": {"keywords": ["take"]}, "params": {"required": ["p0"], "properties": properties}}
    proxy = await asking([give, take])
    await proxy.ask("give", "s", params=dict.fromkeys(properties, "x" * (size - len('""'))))
    assert (await proxy.ask("take", "s")).code == (None if is_kept else "invalid_params")


async def test_an_id_serves_feedback_for_an_hour_and_the_verdict_30_days(asking):
    proxy = await asking()
    call_id = (await proxy.ask(UNKNOWN)).meta["id"]
    proxy.now += 3599
    assert (await feedback(proxy, id=call_id)).status == 200
    proxy.now += 2
    assert (await feedback(proxy, id=call_id)).code == "bad_request"
    for seconds, route in ((30 * DAY - 3, "weather"), (2, None)):
        proxy.now += seconds
        assert (await proxy.ask(UNKNOWN)).meta["route"] == route


@pytest.mark.parametrize(("text", "shift"), [("red blue green pink", 0.4), ("red blue", 0.2), ("red blue oak", None)])
async def test_feedback_adds_up_to_0_4_where_half_of_the_words_are_shared(asking, text, shift):
    proxy = await asking()
    for _ in range(3):
        await feedback(proxy, text="red blue green pink")
    reply = await proxy.ask(text)
    ranked = [reply.meta] if reply.meta["route"] else reply.error["detail"]["candidates"]
    assert {each["route"]: float(each["score"]) for each in ranked}.get("weather") == shift


async def test_the_last_100_verdicts_are_kept(asking):
    proxy = await asking()
    await feedback(proxy, text=UNKNOWN)
    for one, other in list(combinations(WORDS.split(), 2))[:99]:
        await feedback(proxy, text=f"{one} {other}")
    assert (await proxy.ask(UNKNOWN)).meta["route"] == "weather"
    await feedback(proxy, text="silver")
    assert (await proxy.ask(UNKNOWN)).meta["route"] is None


@pytest.mark.parametrize(
    ("helper", "timeout_ms", "seconds"),
    [("model", 60_000, 5), ("model", 8000, 4), ("encoder", 60_000, 1), ("encoder", 2000, 0.5)],
)
async def test_how_long_a_model_and_an_encoder_are_waited_for(
    clock, asking, target, monkeypatch, helper, timeout_ms, seconds
):
    endpoint = await target(Seen.hang)
    proxy = await asking(**{helper: {"address": endpoint.url, "name": "small"}})
    monkeypatch.setattr("time.perf_counter", clock.time)
    call = Call("test", text=VAGUE, timeout_ms=timeout_ms, started=clock.time())
    asked = asyncio.create_task(proxy.pipeline.handle(call))
    await until(lambda: endpoint.seen)
    assert (await ends_after(asked, seconds)).error.code == "no_route"


async def test_a_models_answer_is_kept_for_10_minutes(asking, target, cache_time):
    endpoint = await target(saying({"route": "weather", "params": {"city": "Oslo"}}))
    proxy = await asking(model={"address": endpoint.url, "name": "small"})
    for cache_time.now, questions in ((0, 1), (599, 1), (601, 2)):
        assert ((await proxy.ask(VAGUE)).status, len(endpoint.seen)) == (200, questions)
