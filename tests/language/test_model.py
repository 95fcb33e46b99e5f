"""The model step, against an endpoint that is right, slow, wrong and malformed in turn."""

import json

import pytest

from tests.support.targets import Seen

VAGUE = "should I bring an umbrella to Oslo"


def saying(content):
    text = content if isinstance(content, str) else json.dumps(content)
    return lambda seen: seen.send({"choices": [{"message": {"role": "assistant", "content": text}}]})


@pytest.fixture
def with_model(asking, target):
    async def start(script, *routes, timeout_ms=20_000, **settings):
        endpoint = await target(script)
        model = {"address": f"{endpoint.url}/v1", "name": "small", "api_key": "model-key", "timeout_ms": timeout_ms}
        return await asking(*routes, model=model, **settings), endpoint

    return start


async def test_it_is_asked_only_when_unsure_and_once_for_a_question(with_model):
    proxy, endpoint = await with_model(saying('```json\n{"route": "weather", "params": {"city": "Oslo"}}\n```'))
    await proxy.ask("order OR1")
    await proxy.ask("please don't cancel my order")
    assert not endpoint.seen
    for _ in range(2):
        meta = (await proxy.ask(VAGUE)).meta
        assert (meta["route"], meta["step"], meta["origins"]) == ("weather", "model", {"city": "model"})
    [asked] = endpoint.seen
    assert (asked.target, asked.headers["Authorization"]) == ("/v1/chat/completions", "Bearer model-key")
    assert asked.json["messages"][-1] == {"role": "user", "content": VAGUE}
    assert "Answer with JSON only" in asked.json["messages"][0]["content"]


async def test_it_sees_eight_cards_from_the_callers_scopes(with_model):
    routes = [{"id": f"{kind}_{number}"} for kind in ("hidden", "open") for number in range(12)]
    agents = {"a": {"loopback": True, "scopes": ["open_*"]}}
    proxy, endpoint = await with_model(saying({"route": "hidden_1"}), routes, agents=agents)
    assert (await proxy.ask("something hidden")).code == "no_route"
    prompt = endpoint.seen[0].json["messages"][0]["content"]
    assert (prompt.count('"open_'), prompt.count("hidden_")) == (8, 0)


async def test_it_fills_only_what_the_text_left_missing(with_model):
    proxy, _ = await with_model(saying({"route": "weather", "params": {"city": "Oslo", "note": "x"}}))
    meta = (await proxy.ask("weather forecast, Oslo")).meta
    assert (meta["step"], meta["dropped"], proxy.seen[0].json) == ("similarity", ["note"], {"city": "Oslo"})


async def test_a_slow_model_is_left_behind_and_asked_again_later(with_model):
    proxy, endpoint = await with_model(Seen.hang, timeout_ms=10**9)
    assert (await proxy.ask(VAGUE, headers={"X-AR-Timeout-Ms": "300"})).code == "no_route"
    endpoint.script = saying({"route": "weather", "params": {"city": "Oslo"}})
    assert (await proxy.ask(VAGUE)).status == 200


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ({"route": None}, "no_route"),
        ({"route": "drop_tables"}, "no_route"),
        ({"route": "weather", "params": {"city": {"name": "Oslo"}}}, "invalid_params"),
        ({"route": "order_query", "params": {"order_id": "Oslo"}}, "invalid_params"),
        ({"route": "order_query", "params": {"order_id": "OR4711"}}, "invalid_params"),
        ({"route": "order_cancel", "params": {"order_id": "OR12"}}, "confirm_required"),
    ],
)
async def test_a_wrong_answer_sends_nothing(with_model, answer, code):
    proxy, _ = await with_model(saying(answer))
    assert (await proxy.ask(f"{VAGUE} on the 12")).code == code
    assert not proxy.seen


async def test_a_malformed_answer_is_a_refusal(with_model):
    proxy, endpoint = await with_model(None)
    scripts = [
        *map(
            saying, ("Sure! weather", '{"route": "weath', [], {"route": ["weather"]}, {"route": "weather", "params": 3})
        ),
        lambda seen: seen.send({"choices": []}),
        lambda seen: seen.send({"choices": [{"message": {"content": None}}]}),
        lambda seen: seen.send(b"<html>", kind="text/html"),
        lambda seen: seen.send({"error": "bad key model-key"}, 401),
        lambda seen: seen.write(b"not HTTP\r\n\r\n"),
        lambda seen: None,
    ]
    for endpoint.script in scripts:
        answer = await proxy.ask(VAGUE)
        assert answer.code == "no_route"
        assert b"model-key" not in answer.body
    assert len(endpoint.seen) == len(scripts)


async def test_an_endpoint_that_refuses_the_options_is_asked_without(with_model):
    right = saying({"route": "weather", "params": {"city": "Oslo"}})
    proxy, endpoint = await with_model(lambda seen: seen.send({}, 400) if "temperature" in seen.json else right(seen))
    assert [(await proxy.ask(text)).status for text in (VAGUE, f"{VAGUE}?")] == [200, 200]
    assert len(endpoint.seen) == 3
