"""Which route a sentence takes, and when it takes none."""

import json

import pytest

from tests.support.gateways import reach, write_config

AGENTS = {"all": {"key": "key-all"}, "sky": {"key": "key-sky", "scopes": ["weather"]}}
ALL, SKY = {"X-AR-Key": "key-all"}, {"X-AR-Key": "key-sky"}


def route(name, description="", **match):
    return {"id": name, "description": description, "match": match}


async def test_a_sentence_gives_its_params_and_a_reply(asking):
    proxy = await asking()
    answer = await proxy.ask("帮我查一下订单OR20250101发货了没，我是客户C8888")
    assert proxy.seen[0].json == {"order_id": "OR20250101", "customer_id": "C8888"}
    assert answer.meta["reply"] == "订单OR20250101的状态是shipped。"
    assert (answer.meta["route"], answer.meta["step"], answer.meta["score"]) == ("order_query", "rules", 1)
    assert answer.meta["origins"] == {"order_id": "text", "customer_id": "text"}


async def test_the_proxy_face_takes_text_too(asking):
    proxy = await asking()
    await proxy.send("POST", "/anything", {"text": "订单ＯＲ７"})
    assert proxy.seen[0].json == {"order_id": "OR7"}


@pytest.mark.parametrize("text", ["please cancel my order OR1", "取消订单OR1"])
async def test_a_write_is_only_proposed(asking, text):
    proxy = await asking()
    answer = await proxy.ask(text)
    assert answer.code == "confirm_required"
    assert answer.error["detail"] == {"tool": "order_cancel", "params": {"order_id": "OR1"}}
    assert not proxy.seen


async def test_a_prohibition_is_not_a_request(asking):
    proxy = await asking()
    for text in ("don't cancel my order", "Do not cancel order OR1", "don’t cancel order OR1", "别取消订单OR1"):
        answer = await proxy.ask(text)
        assert (answer.code, answer.meta["route"]) == ("no_route", None), text
    assert not proxy.seen
    await proxy.ask("don't cancel OR1, just show me the order")
    await proxy.ask("I don't know where order OR2 is")
    await proxy.ask("don't let me forget order OR3")
    await proxy.ask("order OR4 instead of OR5")
    assert [(seen.target, seen.json["order_id"]) for seen in proxy.seen] == [
        ("/order_query", "OR1"),
        ("/order_query", "OR2"),
        ("/order_query", "OR3"),
        ("/order_query", "OR4"),
    ]


async def test_keywords_are_whole_words_and_the_longest_wins(asking):
    proxy = await asking(
        [route("a", keywords=["art"]), route("b", keywords=["art class"]), route("c", keywords=["do not disturb"])]
    )
    expected = {"ART, please": "a", "any art classes?": "b", "看art展": "a", "party": None, "do not disturb me": "c"}
    assert {text: (await proxy.ask(text)).meta["route"] for text in expected} == expected


async def test_tags_and_when_tell_variants_apart(asking):
    count = {"required": ["boxes"], "properties": {"boxes": {"type": "integer"}}}
    proxy = await asking(
        [
            route("rush", intents=["quote"], tags=["加急"]) | {"params": count},
            route("bulk", intents=["quote"], when="boxes > `99`") | {"params": count},
            route("plain", intents=["quote"], keywords=["运费"]) | {"params": count},
        ]
    )
    expected = {"3箱的运费": "plain", "加急，3箱的运费": "rush", "3箱的运费，不加急": "plain", "两百箱的运费": "bulk"}
    assert {text: (await proxy.ask(text)).meta["route"] for text in expected} == expected


async def test_similarity_chooses_what_is_near_and_refuses_the_rest(asking):
    proxy = await asking()
    for text in ("what's the weather in Paris?", "will it rain today", "上海天气怎么样", "weather forecast"):
        meta = (await proxy.ask(text)).meta
        assert (meta["route"], meta["step"]) == ("weather", "similarity"), text
    for text in ("what is the capital of France", "what is the time", "tell me a joke", "你最近怎么样", "?!", "🙂"):
        answer = await proxy.ask(text)
        assert (answer.status, answer.meta["route"]) == (404, None), text
        assert "step" not in answer.meta
    near = await proxy.ask("is it a good idea to paint a fence before the rain comes")
    assert near.error["detail"]["candidates"][0]["route"] == "weather"


async def test_twins_are_refused_until_bias_or_age_parts_them(asking):
    async def chosen(**match):
        twins = [route("one", "Get a share price", **match), route("two", "Get a share price")]
        return (await (await asking(twins)).ask("get the share price")).meta["route"]

    assert await chosen() is None
    assert await chosen(bias=0.3) == "one"
    assert await chosen(since="2025-03-11") == "two"
    assert await chosen(since="2025-03-01") is None


async def test_avoid_beats_a_keyword(asking):
    proxy = await asking([route("status", keywords=["order", "订单"], avoid=["refunds of an order"])])
    expected = {"where is my order": "status", "refund my order": None, "订单退款": None}
    assert {text: (await proxy.ask(text)).meta["route"] for text in expected} == expected


async def test_avoid_hands_a_request_only_to_a_route_that_has_its_own_claim(asking):
    status = route("status", "Look up an order", avoid=["refunds", "invoices"])
    proxy = await asking([status, route("cancel", "Cancel an order"), route("refund", "Refund an order")])
    assert (await proxy.ask("refund my order")).meta["route"] == "refund"
    assert (await (await asking([status, route("cancel", "Cancel an order")])).ask("refund my order")).status == 404


async def test_imported_names_rank_with_no_description(asking):
    names = ["erp_GetOrder", "erp_GetCustomerBalance", "erp_ListInvoices", "erp_getHTTPStatus"]
    proxy = await asking([route(name) for name in names])
    texts = ["find my orders", "balance of a customer", "列出发票", "http status"]
    assert [(await proxy.search(text))[0] for text in texts] == names
    assert await proxy.search("zzzz") == []


async def test_many_routes_that_share_words_still_rank(asking):
    proxy = await asking([route(f"r{n}", f"Get the report of region {chr(97 + n) * 4}") for n in range(26)])
    assert (await proxy.search("the report of region qqqq"))[0] == "r16"
    assert len(await proxy.search("report")) == 8


async def test_nothing_outside_the_scopes_is_chosen_or_named(asking):
    proxy = await asking(agents=AGENTS)
    assert (await proxy.ask("order OR1", headers=ALL)).status == 200
    refused = await proxy.ask("order OR1", headers=SKY)
    assert refused.code == "no_route"
    assert b"order_" not in refused.body
    assert await proxy.search("order or weather", SKY) == ["weather"]
    assert (await proxy.send("POST", "/_reach/feedback", {"text": "x", "route": "order_query"}, SKY)).status == 404
    assert (await proxy.send("POST", "/_reach/feedback", {"text": "x", "route": "weather"})).status == 401


async def test_feedback_teaches_one_caller_and_expires(asking):
    proxy = await asking(agents=AGENTS)
    text = "umbrella needed outdoors?"
    refused = await proxy.ask(text, headers=ALL)
    verdict = {"id": refused.meta["id"], "route": "weather"}
    assert (await proxy.send("POST", "/_reach/feedback", verdict, SKY)).code == "bad_request"
    assert (await proxy.send("POST", "/_reach/feedback", verdict, ALL)).status == 200
    assert (await proxy.ask(text, headers=ALL)).meta["route"] == "weather"
    assert (await proxy.ask(text, headers=SKY)).meta["route"] is None
    assert b"umbrella" not in b"".join(value for _, value in await proxy.pipeline.store.scan("feedback/"))
    proxy.now += 31 * 86400
    assert (await proxy.ask(text, headers=ALL)).meta["route"] is None


async def test_feedback_and_past_calls_have_a_bounded_weight(asking):
    proxy = await asking()
    text = "what is the weather in Oslo"
    scores = [(await proxy.ask(text)).meta["score"] for _ in range(40)]
    assert scores[0] < scores[-1] <= scores[0] * 103 / 100
    for _ in range(10):
        await proxy.send("POST", "/_reach/feedback", {"text": "cancel order OR1", "route": "weather"})
    assert (await proxy.ask("cancel order OR1")).meta["route"] == "order_cancel"
    await proxy.send("POST", "/_reach/feedback", {"text": text, "route": "weather", "correct": False})
    assert (await proxy.ask(text)).meta.get("score", 0) < scores[0]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({}, "bad_request"),
        ({"text": " "}, "bad_request"),
        ({"text": ["order"]}, "bad_request"),
        ({"text": "order", "session_id": {}}, "bad_request"),
        (b"order", "bad_request"),
        ({"text": "order " * 1000}, "too_large"),
    ],
)
async def test_a_bad_request_is_named(asking, body, code):
    assert (await (await asking()).send("POST", "/_reach/ask", body)).code == code


def test_check_names_routes_that_are_easy_to_confuse(tmp_path):
    routes = [
        route("a", keywords=["订单"]),
        route("b", keywords=["订单"]),
        route("rush", keywords=["订单"], tags=["加急"]),
        route("c", "Get the price of a share"),
        route("d", "Get a share's price"),
        route("e", "Send an email"),
    ]
    config = {
        "targets": {"t": {"address": "http://127.0.0.1:9"}},
        "routes": [each | {"target": "t"} for each in routes],
    }
    warnings = json.loads(reach("check", "--json", "--config", write_config(tmp_path, config)).stdout)["warnings"]
    assert [warning.partition(" are easy to confuse")[0] for warning in warnings] == [
        "routes a and b",
        "routes c and d",
    ]


async def test_a_long_text_is_refused_even_if_it_shrinks_when_normalised(asking):
    assert (await (await asking()).ask("order OR1 " + "e\u0301" * 3000 + " or OR2")).code == "too_large"
