"""A large reply is skimmed where a route allows it, and must give what a small one gives."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client

import reach_proxy
from reach_proxy.call import Failure
from reach_proxy.config.routes import Response
from reach_proxy.mapping.mask import Secrets
from reach_proxy.mapping.response import Answer, Shaper
from reach_proxy.values import decode, encode

ROWS = [{"n": n, "price": Decimal("19.90"), "city": "杭州"} for n in range(300)]
PICKING = {"ok": "ok", "error": "why", "data": "{rows: order.rows, state: order.state}"}
TOKEN = "sk-abc+0123456789"


def config(url, response=PICKING, auth=None, **route):
    route = {"id": "r", "target": "t", "request": {"method": "GET", "path": "/"}, "response": response, **route}
    return {"targets": {"t": {"address": url, "auth": auth}}, "routes": [route]}


def reply(state='"paid"', ok="true"):
    return f'{{"ok":{ok},"why":"no stock","order":{{"state":{state},"rows":{encode(ROWS).decode()}}}}}'


NAMES = st.sampled_from("abc")
LEAVES = st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["", "x", "é\n/", Decimal("1.50")])
VALUES = st.recursive(LEAVES, lambda inner: st.dictionaries(NAMES, inner) | st.lists(inner, max_size=2), max_leaves=12)
OKS = [None, "a", "a.b == `1`", "!(a == 'x') && b != `null`", "a.a || c", "a == b"]
DATA = [None, "b", "a.b", "{x: a, y: a.b}", "{x: b.c, y: {z: c, w: 'w'}}"]


@given(st.dictionaries(NAMES, VALUES) | VALUES)
def test_skimming_gives_the_same_result_or_none(value):
    for ok in OKS:
        for data in DATA:
            shaper = Shaper(Response(ok=ok, data=data), "t", "UTC", None)
            skimmed = shaper.skimmer(encode(value), Secrets())
            try:
                whole = shaper.shape(Answer(value), {}, Secrets())
            except Failure:
                assert skimmed is None
            else:
                assert skimmed or (ok, data) != (None, None)
                assert skimmed is None or decode(encode(skimmed.data)) == whole.data


@pytest.mark.parametrize(
    ("body", "state"),
    [
        (reply().encode(), "paid"),
        (b"\xef\xbb\xbf" + reply().encode() + b"\r\n", "paid"),
        (reply().encode("utf-16"), "paid"),
        (reply().replace(",", ",\n  ").encode(), "paid"),
        (reply('"a\tb"').encode(), "a\tb"),
        (reply('"half \\ud83d"').encode(), "half \ufffd"),
        (reply(f'"key {TOKEN}"').encode(), "key ***"),
        (reply(f'"key {TOKEN}"'.replace("+", "\\u002B")).encode(), "key ***"),
    ],
    ids=["plain", "marked", "UTF-16", "indented", "raw tab", "half an emoji", "secret", "escaped secret"],
)
async def test_a_large_reply_is_cleaned_like_a_small_one(gateway, target, body, state):
    api = await target(lambda seen: seen.send(body))
    answer = await (await gateway(config(api.url, auth={"bearer": TOKEN}))).tool("r")
    assert encode({"rows": ROWS, "state": state}) in answer.body


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        (reply(ok="false").encode(), "rejected", "no stock"),
        (reply().replace('"order"', '"other"').encode(), "upstream_failed", "it has ok, why, other"),
        (reply().encode("gbk"), "upstream_failed", "charset"),
        (reply().encode()[:-1], "upstream_failed", "cannot be read"),
        (reply("[" * 200 + "]" * 200).encode(), "too_large", "nests deeper"),
    ],
    ids=["refused", "other fields", "not UTF-8", "cut short", "too deep"],
)
async def test_a_large_reply_fails_like_a_small_one(gateway, target, body, code, words):
    api = await target(lambda seen: seen.send(body))
    answer = await (await gateway(config(api.url))).tool("r")
    assert (answer.code, words in answer.error["message"]) == (code, True)


async def test_what_looks_into_a_result_still_sees_values(gateway, target, tmp_path):
    api = await target(lambda seen: seen.send(reply().encode()))
    assert (await (await gateway(config(api.url, reply="It is {state}."))).tool("r")).meta["reply"] == "It is paid."
    assert (await (await gateway(config(api.url, mask="city"))).tool("r")).data["rows"][0]["city"] == "***"
    async with reach_proxy.Gateway(config(api.url), state_dir=tmp_path) as sdk:
        assert (await sdk.call("r")).data == {"rows": ROWS, "state": "paid"}


@pytest.mark.parametrize("data", ["order", "order.rows", "order.state"])
async def test_mcp_content_has_the_shape_of_what_was_picked(gateway, target, data):
    api = await target(lambda seen: seen.send(reply().encode()))
    async with Client(f"{(await gateway(config(api.url, {'data': data}))).url}/_reach/mcp") as client:
        result = await client.call_tool("r", {})
    order = json.loads(reply())["order"]
    wanted = {"order": order, "order.rows": {"result": order["rows"]}, "order.state": {"result": "paid"}}[data]
    assert result.structured_content == wanted
    assert result.content[0].text[:4] == {"order": '{"st', "order.rows": '[{"n', "order.state": "paid"}[data]


async def test_mcp_still_finds_a_file_in_a_large_reply(gateway, target):
    api = await target(lambda seen: seen.send({"photo": {"media_type": "image/png", "base64": "AAAA" * 2000}}))
    async with Client(f"{(await gateway(config(api.url, None))).url}/_reach/mcp") as client:
        assert [each.type for each in (await client.call_tool("r", {})).content] == ["text", "image"]
