"""Pass-through and translated HTTP, beside a bare aiohttp proxy, nginx and Caddy."""

import os
import shutil
import statistics

import msgspec

from benchmarks.harness import comparison, measurement
from benchmarks.load import Request, drive
from reach_proxy.values import encode
from tests.support.servers import free_port


def order(size):
    """A reply of about `size` bytes."""
    events = [
        {"at": "2027-01-02 10:00:00", "place": f"Depot {n}", "weight": 1.25, "code": n} for n in range(size // 80)
    ]
    return encode({"hasError": False, "message": "", "order_info": {"status": "shipped", "trace_list": events}})


def passing_through(backend, other_routes=0):
    routes = [{"id": f"r{n}", "target": "api", "match": {"path": f"/api{n}/items/{{id}}"}} for n in range(other_routes)]
    return {
        "targets": {"api": {"address": backend}},
        "routes": [*routes, {"id": "all", "target": "api", "match": {"path": "/*"}}],
    }


def translating(backend, effect="read", other_routes=0):
    properties = {
        "order_id": {"type": "string", "pattern": "^SO\\d+$"},
        "detail": {"enum": ["brief", "full"], "default": "brief"},
    }
    route = {
        "target": "api",
        "effect": effect,
        "params": {"required": ["order_id"], "properties": properties},
        "request": {"method": "POST", "path": "/order", "body": {"order_no": "{order_id}", "level": "{detail}"}},
        "response": {"ok": "hasError == `false`", "data": "{status: order_info.status, trace: order_info.trace_list}"},
    }
    names = ["order", *(f"other{n}" for n in range(other_routes))]
    return {"targets": {"api": {"address": backend}}, "routes": [{"id": name, **route} for name in names]}


def plain_request():
    return Request("GET", "/orders/SO1?detail=full", expect=b"shipped")


def intent_request(order_id="SO1", headers=()):
    return Request("POST", "/", {"order_id": order_id}, {"X-AR-Intent": "order", **dict(headers)}, expect=b"shipped")


def native_proxies(stage, backend, request):
    """Those that are installed, each with one worker and no log."""
    folder = stage.folder()
    folder.chmod(0o755)
    if nginx := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin"):
        port = free_port()
        temporary = " ".join(
            f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (folder / "nginx.conf").write_text(f"""
            daemon off; pid {folder}/pid; events {{ worker_connections 8192; }}
            http {{ access_log off; {temporary} keepalive_requests 1000000;
              upstream api {{ server {backend.removeprefix("http://")}; keepalive 64; keepalive_requests 1000000; }}
              server {{ listen 127.0.0.1:{port}; location / {{
                proxy_pass http://api; proxy_http_version 1.1;
                proxy_set_header Connection ""; proxy_buffering off; }} }} }}
        """)
        yield stage.start("nginx", [nginx, "-e", "stderr", "-c", folder / "nginx.conf"], port, request)
    if caddy := shutil.which("caddy"):
        port = free_port()
        site = f"http://:{port} {{\nbind 127.0.0.1\nreverse_proxy {backend}\n}}\n"
        (folder / "Caddyfile").write_text(f"{{\nadmin off\nauto_https off\n}}\n{site}")
        environment = {**os.environ, "XDG_CONFIG_HOME": str(folder), "XDG_DATA_HOME": str(folder)}
        yield stage.start("Caddy", [caddy, "run", "--config", folder / "Caddyfile"], port, request, env=environment)


def _beside_bare(stage, backend, config, request):
    return [stage.gateway(config, request), stage.peer("bare aiohttp", "bare", request, backend)]


def _register(label, size, callers, with_native):
    @comparison(f"pass-through, {label}", goal=1.25, callers=callers)
    def _(stage):
        backend, request = stage.backend(order(size)), plain_request()
        ours, bare = _beside_bare(stage, backend, passing_through(backend), request)
        return [ours, bare, *(native_proxies(stage, backend, request) if with_native else ())]

    @comparison(f"translated HTTP, {label}", goal=1.25, callers=callers)
    def _(stage):
        backend, request = stage.backend(order(size)), intent_request()
        as_tool = Request("POST", "/_reach/tools/order", {"order_id": "SO1"}, expect=b"shipped")
        return [
            stage.gateway(translating(backend), request, name="reach, proxy face"),
            stage.peer("bare aiohttp", "bare", request, backend),
            stage.gateway(translating(backend), as_tool, name="reach, tools face"),
            *(native_proxies(stage, backend, request) if with_native else ()),
        ]


_register("1 kB", 1000, 16, with_native=True)
_register("1 kB, 1 caller", 1000, 1, with_native=False)
_register("1 kB, 1000 callers", 1000, 1000, with_native=False)
_register("100 kB", 10**5, 8, with_native=False)
_register("10 MB", 10**7, 2, with_native=False)


@comparison("pass-through, a JSON request of 100 kB", goal=1.25)
def _(stage):
    backend, request = stage.backend(order(1000)), Request("POST", "/chat", order(10**5), expect=b"shipped")
    return _beside_bare(stage, backend, passing_through(backend), request)


@comparison("pass-through, an indented reply of 160 kB", goal=1.25)
def _(stage):
    backend, request = stage.backend(msgspec.json.format(order(10**5))), plain_request()
    return _beside_bare(stage, backend, passing_through(backend), request)


def _one_route(stage, backend, request, **route):
    route = {"id": "order", "target": "api", "effect": "read", "request": {"method": "POST"}, **route}
    return _beside_bare(stage, backend, {"targets": {"api": {"address": backend}}, "routes": [route]}, request)


@comparison("translated HTTP, a masked reply of 100 kB", goal=1.25, callers=8)
def _(stage):
    return _one_route(stage, stage.backend(order(10**5)), intent_request(), mask=["place"])


@comparison("translated HTTP, a request of 100 kB held to a schema", goal=1.25, callers=8)
def _(stage):
    row = {"properties": {"sku": {"type": "string"}, "count": {"type": "integer"}, "note": {"type": "string"}}}
    rows = [{"sku": f"S{n}", "count": n, "note": "hello"} for n in range(2400)]
    request = Request("POST", "/", {"rows": rows}, {"X-AR-Intent": "order"}, expect=b"shipped")
    params = {"properties": {"rows": {"type": "array", "items": row}}}
    return _one_route(stage, stage.backend(order(1000)), request, params=params)


@comparison("5000 routes, by path", goal=1.1)
def _(stage):
    backend, request = stage.backend(order(1000)), Request("GET", "/api7/items/1", expect=b"shipped")
    return [stage.gateway(passing_through(backend, count), request, name=f"{count} routes") for count in (5000, 10)]


@comparison("5000 routes, by intent", goal=1.1)
def _(stage):
    backend = stage.backend(order(1000))
    configs = {count: translating(backend, other_routes=count) for count in (5000, 10)}
    return [stage.gateway(config, intent_request(), name=f"{count} routes") for count, config in configs.items()]


@measurement("added latency at 200 calls a second")
async def _(stage):
    backend = stage.backend(order(1000))
    ways = {
        "direct": (int(backend.rpartition(":")[2]), plain_request()),
        "passed through": (stage.gateway(passing_through(backend)).port, plain_request()),
        "translated": (stage.gateway(translating(backend)).port, intent_request()),
    }
    latencies = {name: [] for name in ways}
    for _ in range(stage.rounds):
        for name, (port, request) in ways.items():
            latencies[name] += await drive(port, request, stage.seconds, callers=1, per_second=200)
    direct = statistics.median(latencies.pop("direct"))
    for name, timed in latencies.items():
        print(f"  {name}: {(statistics.median(timed) - direct) * 1e3:.2f} ms at the median (goal: under 1)")
