from datetime import UTC, datetime
from urllib.parse import quote

import pytest

NOW = datetime(2025, 3, 12, 9, tzinfo=UTC)
"""A Wednesday."""

SHOP = [
    {
        "id": "order_query",
        "description": "Look up an order's status and tracking.",
        "match": {"keywords": ["订单", "order"], "examples": ["has my purchase shipped yet", "东西发货了没"]},
        "params": {
            "required": ["order_id"],
            "properties": {
                "order_id": {"type": "string", "pattern": r"^OR\d+$"},
                "customer_id": {"type": "string", "pattern": r"^C\d+$"},
                "detail": {"enum": ["brief", "full"]},
            },
        },
        "question": "请问订单号是多少？",
        "reply": "订单{order_id}的状态是{status}。",
    },
    {
        "id": "order_cancel",
        "description": "Cancel an order.",
        "effect": "write",
        "match": {"keywords": ["取消订单", "cancel order"], "examples": ["把订单取消掉"]},
        "params": {"required": ["order_id"], "properties": {"order_id": {"type": "string", "pattern": r"^OR\d+$"}}},
    },
    {
        "id": "weather",
        "description": "Get the weather forecast for a city.",
        "match": {"examples": ["what is the weather in {city}", "will it rain tomorrow", "{city}天气怎么样"]},
        "params": {"required": ["city"], "properties": {"city": {"type": "string"}}},
        "question": "Which city?",
    },
]


@pytest.fixture
def asking(gateway, target):
    """`await asking(routes, **settings)` runs a gateway whose routes POST their params to `/ID` at one target."""

    async def start(routes=SHOP, **settings):
        backend = await target(lambda seen: seen.send({"status": "shipped"}))
        routes = [
            {"target": "t", "effect": "read", "request": {"method": "POST", "path": f"/{route['id']}"}, **route}
            for route in routes
        ]
        settings = {"targets": {"t": {"address": backend.url}}, "ask": {"timezone": "Asia/Shanghai"}, **settings}
        proxy = await gateway({"routes": routes, **settings})

        async def ask(text, session=None, headers=None, **more):
            return await proxy.send("POST", "/_reach/ask", {"text": text, "session_id": session, **more}, headers)

        async def search(text, headers=None):
            listed = await proxy.get(f"/_reach/tools?q={quote(text)}", headers)
            return [tool["name"] for tool in listed.json["tools"]]

        proxy.ask, proxy.search, proxy.seen, proxy.now = ask, search, backend.seen, NOW.timestamp()
        proxy.pipeline.store.clock = lambda: proxy.now
        return proxy

    return start
