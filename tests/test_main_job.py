"""The product's main job, between real clients and real servers."""

import asyncio
import json
import os
import sys

import openai
import requests

from tests.support.gateways import ROOT
from tests.support.servers import free_port, php_with_soap, running
from tests.support.targets import Seen


async def test_an_intent_reaches_php_and_falls_back_when_php_stops(gateway, target):
    backup, port = await target(lambda seen: seen.send({"state": "from the backup"})), free_port()
    wsdl = ROOT / "adapters/erp.wsdl"
    proxy = await gateway(f"""
        targets:
          erp: {{protocol: soap, wsdl: "{wsdl}", address: "http://127.0.0.1:{port}/"}}
          backup: {{address: "{backup.url}"}}
        routes:
          - id: order
            effect: read
            budget_ms: 5000
            target: erp
            request: {{operation: GetOrder, body: {{OrderId: "{{order_id}}"}}}}
            response: {{data: "{{status: Status, events: Event}}"}}
            fallback:
              - {{target: backup, request: {{method: GET, path: /order}}, response: {{data: "{{status: state}}"}}}}
    """)

    async def ask(order_id):
        return await proxy.send("POST", "/", {"order_id": order_id}, {"X-AR-Intent": "order"})

    php = [php_with_soap(), "-S", f"127.0.0.1:{port}", ROOT / "tests/servers/erp.php"]
    with running(php, port, env={**os.environ, "WSDL": str(wsdl)}):
        live, fault = await ask("SO1 <&> 刘"), await ask("SO404")
    fallen = await ask("SO1")

    assert live.json == {"status": "shipped", "events": ["packed SO1 <&> 刘"]}
    assert (fault.status, fault.code) == (424, "rejected")
    assert "No such order" in fault.error["message"]
    assert (fallen.json, fallen.headers["X-AR-Source"]) == ({"status": "from the backup"}, "fallback")
    assert [seen.target for seen in backup.seen] == ["/order?order_id=SO1"]


async def test_the_openai_client_streams_through(gateway_process, target):
    may_go_on = asyncio.Event()

    async def complete(seen: Seen):
        seen.start_chunked()
        for word in ("Hello", " world"):
            choice = {"index": 0, "delta": {"content": word}}
            seen.chunk(b"data: %s\n\n" % json.dumps({"id": "1", "choices": [choice]}).encode())
            await may_go_on.wait()
        seen.chunk(b"data: [DONE]\n\n")
        seen.chunk(b"")

    model = await target(complete)
    proxy = await gateway_process("", model.url)
    words = []
    async with openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key="sk-own") as client:
        async for chunk in await client.chat.completions.create(model="m", messages=[], stream=True):
            words.append(chunk.choices[0].delta.content)
            may_go_on.set()

    assert words == ["Hello", " world"]
    assert (model.seen[0].target, model.seen[0].headers["Authorization"]) == ("/v1/chat/completions", "Bearer sk-own")


_PLAIN_GETS = """
/ /absolute-redirect/2 /anything/a%2Fb?x=%2f&x=b+c /base64/aGk= /basic-auth/u/p /bearer /brotli /bytes/70000?seed=1
/cache /cache/60 /cookies /cookies/delete?a /cookies/set?a=1&b=2 /cookies/set/c/3 /deflate /deny
/drip?duration=0.05&numbytes=5 /delay/0 /encoding/utf8 /etag/x /forms/post /get?a=1&a=2 /gzip /headers
/hidden-basic-auth/u/p /html /image/jpeg /image/png /image/svg /image/webp /ip /json /links/3/1 /nowhere /range/2048
/redirect-to?url=/get&status_code=307 /redirect/3 /relative-redirect/2 /response-headers?X-A=1&X-A=2 /robots.txt
/status/204 /status/304 /status/401 /status/418 /status/429 /status/500 /status/503 /stream-bytes/200000?seed=2
/stream/5 /user-agent /xml
"""
_REQUESTS = [
    *(("GET", path, {}) for path in _PLAIN_GETS.split()),
    *((method, "/anything", {"json": {"名": [1, 2.50]}}) for method in ("POST", "PUT", "PATCH", "DELETE")),
    *((method, "/status/500", {}) for method in ("POST", "PUT", "PATCH", "DELETE")),
    ("HEAD", "/get", {}),
    ("OPTIONS", "/get", {}),
    ("POST", "/post", {"data": {"a": "b c", "d": "é"}}),
    ("POST", "/post", {"data": bytes(range(256)) * 2000}),
    ("POST", "/post", {"files": {"f": ("f.txt", b"text")}}),
    ("GET", "/basic-auth/u/p", {"auth": ("u", "p")}),
    ("GET", "/bearer", {"headers": {"Authorization": "Bearer t"}}),
    ("GET", "/range/2048", {"headers": {"Range": "bytes=10-19"}}),
    ("GET", "/etag/x", {"headers": {"If-None-Match": "x"}}),
]
_DIFFER_EACH_TIME = {"date", "last-modified", "etag", "connection", "allow", "set-cookie", "content-length"}


def _answers(base):
    answers = []
    digest = "GET", "/digest-auth/auth/u/p", {"auth": requests.auth.HTTPDigestAuth("u", "p")}
    with requests.Session() as session:
        for method, path, options in (*_REQUESTS, digest):
            reply = session.request(method, base + path, timeout=30, **options)
            headers = {name.lower(): value for name, value in reply.headers.items() if not name.startswith("X-AR-")}
            content = reply.content
            if method != "HEAD" and content[:1] == b"{" and "stream" not in path and "bytes" not in path:
                content = reply.json()
                echoed = content.get("headers", {})
                echoed.pop("Connection", None)
                if "files" in options:
                    echoed.pop("Content-Type")
            elif "/stream/" in path:
                content = content.replace(b', "Connection": "keep-alive"', b"")
            hops = [(each.status_code, each.url.removeprefix(base)) for each in (*reply.history, reply)]
            kept = {name: value for name, value in headers.items() if name not in _DIFFER_EACH_TIME}
            answers.append((method, path, hops, kept, sorted(session.cookies.keys()), content))
    return answers


async def test_requests_gets_the_same_from_httpbin_direct_and_proxied(gateway_process):
    port = free_port()
    with running([sys.executable, "-m", "flask", "--app", "httpbin", "run", "--port", port], port):
        proxy = await gateway_process("", f"http://127.0.0.1:{port}")
        direct, proxied = [await asyncio.to_thread(_answers, base) for base in (f"http://127.0.0.1:{port}", proxy.url)]

    for expected, got in zip(direct, proxied, strict=True):
        assert got == expected
