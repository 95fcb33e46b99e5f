"""What is taken from a sentence, and what is left unguessed."""

import random
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reach_proxy.routing.language.numbers import numbers_in

TEXT, NUMBER, DAY = {"type": "string"}, {"type": "number"}, {"type": "string", "format": "date"}
ORDER = {"type": "string", "pattern": r"^OR\d+$"}
MISSING = None

CASES = {
    "pattern": (
        {"id!": ORDER},
        {
            "or12?": {"id": "OR12"},
            "OR1 and again OR1.": {"id": "OR1"},
            "不是OR1，是OR2": {"id": "OR2"},
            "OR1 or OR2": MISSING,
            "FOR12": MISSING,
            "OR12X": MISSING,
            "OR12-3": MISSING,
            "\ufeffOR1\u200b23": {"id": "OR123"},
        },
    ),
    "identifiers": (
        {"order_id!": TEXT, "customer_id": TEXT},
        {
            "查一下订单12345": {"order_id": "12345"},
            "customer 007, order A-12": {"order_id": "A-12", "customer_id": "007"},
            "订单号是0123客户C8": {"order_id": "0123", "customer_id": "C8"},
            "order 7": {"order_id": "7"},
            "the order from 2025-01-01": MISSING,
            "my last 3 orders": MISSING,
            "the order at 3pm": MISSING,
            "the order of customer 4711": MISSING,
        },
    ),
    "digits for two patterns": (
        {"order_id!": {"type": "string", "pattern": r"^\d+$"}, "count": {"type": "integer"}},
        {"order 123, count 5": {"order_id": "123", "count": 5}, "order 123 of 2025-01-01": {"order_id": "123"}},
    ),
    "enum": (
        {"state!": {"enum": ["open", "in_progress", "on"]}},
        {
            "those In Progress": {"state": "in_progress"},
            "state on": {"state": "on"},
            "those on my desk": MISSING,
            "not open": MISSING,
            "open or in progress": MISSING,
            "reopened": MISSING,
        },
    ),
    "titles": (
        {"speed!": {"oneOf": [{"const": "fast", "title": "特快|次日达"}, {"const": "slow", "title": "快"}]}},
        {"要特快的": {"speed": "fast"}, "次日达": {"speed": "fast"}},
    ),
    "number": (
        {"amount!": NUMBER},
        {
            "1,234.50": {"amount": Decimal("1234.50")},
            "查一下三千五": {"amount": 3500},
            "1.5万": {"amount": 15000},
            "-4": {"amount": -4},
            "two hundred and five": {"amount": 205},
            "12345678901234567890123456789": {"amount": 12345678901234567890123456789},
            "30 on 3月5日": {"amount": 30},
            "查一下三亚": MISSING,
            "3 or 4": MISSING,
            "3-4": MISSING,
            "1,5": MISSING,
            "1e5": MISSING,
            "5k": MISSING,
            "三四个": MISSING,
            "2 billion": {"amount": 2_000_000_000},
            "3 hundred thousand": {"amount": 300_000},
            "3千万": {"amount": 30_000_000},
            "two dozen": {"amount": 24},
            "2 and a half": {"amount": Decimal("2.5")},
            "三点五": {"amount": Decimal("3.5")},
            "\u22124": {"amount": -4},
            "30 at 3pm": {"amount": 30},
            **dict.fromkeys(("at 3pm", "下午三点", "5 M", "1 000", "two and a half million", "50%", "百分之二十")),
            **dict.fromkeys(("三块五", "1万2", "三分之一", "一百多", "二十来个", "amount two point five")),
        },
    ),
    "change": (
        {"delta!": NUMBER | {"minimum": -100}},
        {"lower it by 20%": {"delta": -20}, "减少20": {"delta": -20}, "raise it by 20": {"delta": 20}},
    ),
    "translated enum": (
        {"kind!": {"enum": ["euro", "invoice", "pdf"]}},
        {"发票": {"kind": "invoice"}, "美元": MISSING, "文件": MISSING},
    ),
    "units": (
        {"hours": NUMBER, "minutes": NUMBER},
        {
            "一小时二十分钟": {"hours": 1, "minutes": 20},
            "5 minutes 2 hours": {"hours": 2, "minutes": 5},
            "两个半小时": {"hours": Decimal("2.5")},
            "room 12": {},
        },
    ),
    "date": (
        {"day!": DAY},
        {
            "明天": {"day": "2025-03-13"},
            "大后天": {"day": "2025-03-15"},
            "下周一": {"day": "2025-03-17"},
            "查一下周五": {"day": "2025-03-14"},
            "last Friday": {"day": "2025-03-07"},
            "3 days ago": {"day": "2025-03-09"},
            "二零二四年十二月三十一日": {"day": "2024-12-31"},
            "上个月5号": {"day": "2025-02-05"},
            "Jan 5th, 2024": {"day": "2024-01-05"},
            "5 May": {"day": "2025-05-05"},
            "3/4/2025": MISSING,
            "2025-02-30": MISSING,
        },
    ),
    "range": (
        {"start_date!": TEXT, "end_date!": TEXT},
        {
            "from 2025-01-01 to today": {"start_date": "2025-01-01", "end_date": "2025-03-12"},
            "1月1日到昨天": {"start_date": "2025-01-01", "end_date": "2025-03-11"},
            "between May 1 and May 3": {"start_date": "2025-05-01", "end_date": "2025-05-03"},
            "today": MISSING,
            "from Dec 20 to Jan 5": MISSING,
        },
    ),
    "moment": (
        {"at!": {"type": "string", "format": "date-time"}},
        {
            "明天下午三点半": {"at": "2025-03-13T15:30:00+08:00"},
            "tomorrow at 12am": {"at": "2025-03-13T00:00:00+08:00"},
            "2025-01-01T10:00:00Z": {"at": "2025-01-01T10:00:00Z"},
            "tomorrow at 3pm EST": MISSING,
            "tomorrow": MISSING,
        },
    ),
    "free text": (
        {"city!": TEXT},
        {'for "New York"': {"city": "New York"}, "city: São Paulo, please": {"city": "São Paulo"}, "Paris": MISSING},
    ),
    "others": (
        {"ids": {"type": "array", "items": ORDER}, "to": TEXT | {"format": "email"}, "urgent": {"type": "boolean"}},
        {
            "OR1、OR2 发给a.b@example.com。": {"ids": ["OR1", "OR2"], "to": "a.b@example.com"},
            "urgent": {"urgent": True},
            "not urgent": {"urgent": False},
        },
    ),
}


def lookup(properties, **more):
    params = {
        "properties": {name.rstrip("!"): schema for name, schema in properties.items()},
        "required": [name[:-1] for name in properties if name.endswith("!")],
    }
    return [{"id": "lookup", "match": {"keywords": ["lookup"]}, "params": params, **more}]


@pytest.mark.parametrize("case", CASES)
async def test_params_come_from_the_text_or_not_at_all(asking, case):
    properties, expected = CASES[case]
    proxy, got = await asking(lookup(properties)), {}
    for text in expected:
        answer = await proxy.ask(f"lookup; {text}")
        assert answer.code in (None, "invalid_params"), text
        got[text] = MISSING if answer.code else proxy.seen[-1].json
    assert got == expected


async def test_an_example_shows_where_free_text_stands(asking):
    proxy = await asking()
    for text in ("What is the weather in New York?", "请问北京天气怎么样", "what is the weather in Oslo tomorrow"):
        await proxy.ask(text)
    assert [seen.json["city"] for seen in proxy.seen] == ["New York", "北京", "Oslo"]


async def test_a_reference_is_followed_into_a_list(asking):
    proxy = await asking(lookup({"a": {"anyOf": [ORDER, {"type": "null"}]}, "id!": {"$ref": "#/properties/a/anyOf/0"}}))
    await proxy.ask("lookup OR1")
    assert proxy.seen[0].json == {"id": "OR1"}


async def test_a_doubt_is_shown_and_asked_about(asking):
    answer = await (await asking()).ask("订单OR1还是OR2")
    assert answer.error["question"] == "请问订单号是多少？"
    assert answer.meta["ambiguous"] == {"order_id": ["OR1", "OR2"]}


async def test_a_bound_param_is_never_taken_from_the_text(asking):
    proxy = await asking(lookup({"id!": ORDER}, bind={"id": "user"}))
    answer = await proxy.ask("lookup OR2", headers={"X-AR-User": "OR1"})
    assert (proxy.seen[0].json, answer.meta["origins"]) == ({"id": "OR1"}, {})


async def test_no_text_fails_inside_the_gateway(asking):
    every = {
        f"{name[:-1]}{number}": each for number, (case, _) in enumerate(CASES.values()) for name, each in case.items()
    }
    proxy, chance = await asking(lookup(every)), random.Random(8)
    pieces = [piece for _, texts in CASES.values() for text in texts for piece in (text, *text)]
    pieces += [*"零万亿点半月日号年周天前:=\"'²٣ßİ\0\n", "99999", "don't ", " in ", " days"]
    for _ in range(300):
        text = "".join(chance.choices(pieces, k=chance.choice((3, 10, 60))))
        assert (await proxy.ask(f"lookup; {text}", "one")).code in (None, "invalid_params"), text


def in_chinese(number):
    for unit, size in (("亿", 10**8), ("万", 10**4), ("千", 1000), ("百", 100), ("十", 10)):
        if number >= size:
            high, rest = divmod(number, size)
            return in_chinese(high) + unit + ("零" * (rest < size // 10) + in_chinese(rest) if rest else "")
    return "零一二三四五六七八九"[number]


@given(st.integers(2, 10**10))
def test_any_chinese_numeral_is_read(number):
    assert [each.value for each in numbers_in(f"共{in_chinese(number)}元")] == [number]
