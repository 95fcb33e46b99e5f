"""Real registries behind one face: each can list instances, be killed, and come back on the same port."""

import asyncio
import json
import urllib.request
from base64 import b64encode
from contextlib import ExitStack, suppress

from tests.support.gateways import eventually
from tests.support.servers import free_port, program, running


class Server:
    def __init__(self, folder):
        self.folder, self.port, self.options = folder, free_port(), []
        self._running = ExitStack()
        folder.mkdir()

    async def start(self):
        self.process = await asyncio.to_thread(self._running.enter_context, running(self.command(), self.port))
        await eventually(self._answers, 60)
        return self

    async def _answers(self):
        with suppress(OSError):
            return await self.is_up()

    async def is_up(self):
        return True

    async def stop(self):
        self._running.close()

    async def ask(self, method, path, body=None, headers=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}{path}", data, headers or {}, method=method)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return json.loads(await asyncio.to_thread(lambda: opener.open(request, timeout=20).read()) or "null")


class Dnsmasq(Server):
    target = "{discovery: srv, service_name: _http._tcp.orders.test}"
    ttl = 1

    @property
    def backends(self):
        return f'{{dns: {{nameservers: ["127.0.0.1:{self.port}"], search: [test]}}}}'

    def command(self):
        flags = "--keep-in-foreground --conf-file=/dev/null --pid-file= --no-resolv --no-hosts --bind-interfaces"
        place = f"--listen-address=127.0.0.1 --port={self.port} --local=/test/ --local-ttl={self.ttl} --log-queries"
        log = f"--log-facility={self.folder / 'queries.log'}"
        return [program("dnsmasq"), *flags.split(), *place.split(), log, *self.options]

    async def serve(self, *options):
        """dnsmasq reads its records only when it starts."""
        self.options = options
        await self.stop()
        await self.start()

    async def offer(self, *targets):
        records = (f"--srv-host=_http._tcp.orders.test,node.test,{each.port},0,1" for each in targets)
        await self.serve("--host-record=node.test,127.0.0.1", *records)

    def queries(self, kind, name):
        return (self.folder / "queries.log").read_text().count(f"query[{kind}] {name} ")


class Consul(Server):
    target = "{discovery: consul, service_name: orders}"
    headers = None

    @property
    def backends(self):
        return f'{{consul: {{addresses: ["127.0.0.1:{self.port}"], scheme: http}}}}'

    def command(self):
        ports = {"http": self.port, "server": free_port(), "serf_lan": free_port(), "dns": -1, "grpc": -1}
        hcl = "ports { serf_wan = -1 " + " ".join(f"{name} = {port}" for name, port in ports.items()) + " }"
        agent = "agent -dev -bind=127.0.0.1 -client=127.0.0.1 -node=one -hcl disable_update_check=true"
        return [program("consul"), *agent.split(), "-hcl", hcl, *self.options]

    async def is_up(self):
        return await self.ask("GET", "/v1/health/service/consul?passing", headers=self.headers)

    async def register(self, target, **fields):
        service = {"ID": str(target.port), "Name": "orders", "Port": target.port, **fields}
        await self.ask("PUT", "/v1/agent/service/register", service, self.headers)

    async def offer(self, *targets):
        for target in targets:
            await self.register(target)
        for name in (await self.ask("GET", "/v1/agent/services")).keys() - {str(each.port) for each in targets}:
            await self.ask("PUT", f"/v1/agent/service/deregister/{name}")


def base64(text):
    return b64encode(text.encode()).decode()


class Etcd(Server):
    target = "{discovery: etcd, service_name: orders}"
    offered = frozenset()

    def __init__(self, folder):
        super().__init__(folder)
        self.url, self.peer_url = f"http://127.0.0.1:{self.port}", f"http://127.0.0.1:{free_port()}"

    @property
    def backends(self):
        return f'{{etcd: {{addresses: ["127.0.0.1:{self.port}"], prefix: /services/}}}}'

    def command(self):
        return [
            program("etcd"),
            *("--data-dir", self.folder / "data", "--heartbeat-interval=20", "--election-timeout=100"),
            *("--listen-client-urls", self.url, "--advertise-client-urls", self.url),
            *("--listen-peer-urls", self.peer_url, "--initial-advertise-peer-urls", self.peer_url),
            f"--initial-cluster=default={self.peer_url}",
        ]

    async def is_up(self):
        return await self.ask("POST", "/v3/kv/range", {"key": base64("/")})

    async def put(self, key, value, headers=None, **more):
        value = value if isinstance(value, str) else json.dumps(value)
        return await self.ask("POST", "/v3/kv/put", {"key": base64(key), "value": base64(value), **more}, headers)

    async def offer(self, *targets):
        before, self.offered = self.offered, {target.port for target in targets}
        for port in self.offered:
            await self.put(f"/services/orders/{port}", f"127.0.0.1:{port}")
        for port in before - self.offered:
            await self.ask("POST", "/v3/kv/deleterange", {"key": base64(f"/services/orders/{port}")})


def config(backends, target):
    return f"""
    discovery: {{backends: {backends}}}
    targets: {{orders: {target}}}
    routes: [{{id: orders, target: orders, match: {{path: /*}}}}]
    """
