"""Turns that lean on earlier ones."""

import pytest

from reach_proxy.state import StoreError


@pytest.mark.parametrize("answer", ["OR5", "订单号是OR5", "it's or5"])
async def test_the_next_turn_completes_the_call(asking, answer):
    proxy = await asking()
    asked = await proxy.ask("帮我查一下订单，我是客户C1", "s")
    assert (asked.code, asked.error["question"]) == ("invalid_params", "请问订单号是多少？")
    done = await proxy.ask(answer, "s")
    assert proxy.seen[0].json == {"order_id": "OR5", "customer_id": "C1"}
    assert (done.meta["step"], done.meta["origins"]) == ("session", {"order_id": "text", "customer_id": "session"})


async def test_an_answer_completes_a_proposal_and_another_request_leaves_it(asking):
    proxy = await asking()
    await proxy.ask("取消订单", "s")
    assert (await proxy.ask("订单号是OR5", "s")).error["detail"]["tool"] == "order_cancel"
    assert (await proxy.ask("yes", "s")).code == "no_route"
    await proxy.ask("取消订单", "t")
    assert (await proxy.ask("where is order OR6?", "t")).meta["route"] == "order_query"
    assert [seen.target for seen in proxy.seen] == ["/order_query"]


async def test_free_text_answers_a_question_but_giving_up_does_not(asking):
    proxy = await asking()
    await proxy.ask("will it rain tomorrow", "s")
    for text in ("never mind", "算了", "no", "what can you do?", "tell me a joke"):
        assert (await proxy.ask(text, "s")).code == "no_route", text
    await proxy.ask("It's New York.", "s")
    assert [seen.json for seen in proxy.seen] == [{"city": "New York"}]


async def test_later_turns_reuse_a_value_and_repeat_a_route(asking):
    proxy = await asking()
    await proxy.ask("order OR1", "s")
    assert (await proxy.ask("那OR2呢", "s")).meta["step"] == "session"
    assert (await proxy.ask("print a label for OR3", "s")).code == "no_route"
    proposal = await proxy.ask("cancel that order", "s")
    assert proposal.error["detail"]["params"] == {"order_id": "OR2"}
    assert proposal.meta["origins"] == {"order_id": "session"}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("order OR1", "order XX99"),
        ("order OR1", "order OR2 or OR3"),
        ("order OR1", "show me another order"),
        ("order OR1", "不是OR1这个订单"),
        ("what is the weather in Oslo", "will it rain tomorrow near Lima"),
    ],
)
async def test_an_old_value_never_stands_in_for_a_new_one(asking, first, second):
    proxy = await asking()
    assert (await proxy.ask(first, "s")).status == 200
    assert (await proxy.ask(second, "s")).code == "invalid_params"


async def test_a_prohibition_does_not_follow_the_last_turn(asking):
    proxy = await asking()
    codes = [(await proxy.ask(text, "s")).code for text in ("order OR1", "不要查OR2", "不要OR2，要OR3")]
    assert (codes, [seen.json["order_id"] for seen in proxy.seen]) == ([None, "no_route", None], ["OR1", "OR3"])


async def test_a_session_belongs_to_its_agent_and_user_and_expires(asking):
    proxy = await asking(agents={name: {"key": f"key-{name}", "asserts_user": True} for name in "ab"})

    async def status(agent, user, session="s", text="my order"):
        return (await proxy.ask(text, session, {"X-AR-Key": f"key-{agent}", "X-AR-User": user})).status

    assert await status("a", "u", text="order OR1") == 200
    assert [await status("b", "u"), await status("a", "v"), await status("a", "u", "t")] == [422] * 3
    assert await status("a", "u") == 200
    proxy.now += 1801
    assert await status("a", "u") == 422


async def test_masked_and_credential_params_are_not_stored(asking):
    properties = {name: {"type": "string", "pattern": rf"^{name[:2]}\d+$"} for name in ("card", "pin", "shop")}
    proxy = await asking(
        [{"id": "r", "match": {"keywords": ["balance"]}, "mask": ["card"], "params": {"properties": properties}}]
    )
    await proxy.ask("balance ca4111 pi9876 sh12", "s")
    assert len(proxy.seen[0].json) == 3
    [(_, stored)] = await proxy.pipeline.store.scan("session/")
    assert [value in stored for value in (b"4111", b"9876", b"sh12")] == [False, False, True]


async def test_reads_go_on_while_the_store_is_down(asking):
    proxy = await asking()

    async def fail(*_):
        raise StoreError("down")

    proxy.pipeline.store.get = proxy.pipeline.store.compare_and_set = fail
    assert (await proxy.ask("order OR1", "s")).status == 200
    assert (await proxy.send("POST", "/_reach/feedback", {"text": "rain", "route": "weather"})).code == "unavailable"
