"""Runs the gateway from YAML, in this process or as `reach serve`, and calls it over HTTP."""

import asyncio
import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import aiohttp
from multidict import CIMultiDictProxy
from yarl import URL

from reach_proxy.compile import compile_table
from reach_proxy.config.fields import Listener
from reach_proxy.config.loader import load
from reach_proxy.faces.service import Service
from reach_proxy.values import encode
from tests.support.servers import free_port, wait_for_port

ROOT = Path(__file__).parents[2]
REACH = [sys.executable, "-m", "reach_proxy"]


def write_config(folder, config, files=None):
    """`config` is YAML text or a value; `files` maps further names to text or bytes."""
    for name, content in {"reach.yaml": config, **(files or {})}.items():
        if not isinstance(content, (str, bytes)):
            content = encode(content)
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
    return folder


def reach(*arguments, cwd=None, env=None, **options):
    """Runs one command to its end."""
    command, environment = [*REACH, *map(str, arguments)], {**os.environ, **(env or {})}
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment, timeout=120, **options)


async def eventually(condition, seconds=10):
    """For what another task or process does in its own time."""
    deadline = time.monotonic() + seconds
    while not (value := await result if asyncio.iscoroutine(result := condition()) else result):
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)
    return value


@dataclass
class Response:
    status: int
    headers: CIMultiDictProxy
    body: bytes

    @property
    def json(self):
        return json.loads(self.body, parse_float=Decimal)

    @property
    def data(self):
        assert self.json["success"], self.json
        return self.json["data"]

    @property
    def error(self):
        return self.json["error"]

    @property
    def code(self):
        return (self.error or {}).get("code")

    @property
    def meta(self):
        return self.json["meta"]


class Caller:
    """A client that adds and changes nothing."""

    def __init__(self, port, admin_port):
        self.port, self.admin_port = port, admin_port
        self.url, self.admin_url = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{admin_port}"
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent", "Content-Type"),
        )

    async def send(self, method, target, body=None, headers=None, base=None):
        headers = dict(headers or {})
        if isinstance(body, (dict, list)):
            body, headers = encode(body), {"Content-Type": "application/json", **headers}
        url = URL((base or self.url) + target, encoded=True)
        async with self.session.request(method, url, data=body, headers=headers, allow_redirects=False) as reply:
            return Response(reply.status, reply.headers, await reply.read())

    async def get(self, target, headers=None):
        return await self.send("GET", target, headers=headers)

    async def tool(self, name, params=None, headers=None):
        return await self.send("POST", f"/_reach/tools/{name}", {} if params is None else params, headers)

    async def admin(self, method, target, body=None, token=None):
        return await self.send(
            method, target, body, {"Authorization": f"Bearer {token}"} if token else {}, self.admin_url
        )


class Gateway(Caller):
    @classmethod
    async def start(cls, folder, state_dir):
        anywhere = Listener("127.0.0.1", 0)
        overrides = {"listen": anywhere, "admin_listen": anywhere, "state_dir": state_dir, "shutdown_grace_ms": 200}
        service = Service(await asyncio.to_thread(lambda: compile_table(load(folder), overrides)))
        await service.start()
        gateway = cls(service.listen.port, service.admin_listen.port)
        gateway.service, gateway.pipeline, gateway.folder, gateway.state_dir = (
            service,
            service.pipeline,
            folder,
            state_dir,
        )
        return gateway

    async def stop(self):
        await self.session.close()
        if self.service.is_ready:
            await self.service.stop()


class GatewayProcess(Caller):
    @classmethod
    async def start(cls, folder, state_dir, *arguments, env=None, command=REACH):
        gateway = cls(free_port(), free_port())
        gateway.folder, gateway.state_dir, gateway.log_path = folder, state_dir, folder / f"{gateway.port}.log"
        listen = ["--listen", f"127.0.0.1:{gateway.port}", "--admin-listen", f"127.0.0.1:{gateway.admin_port}"]
        with gateway.log_path.open("wb") as log:
            gateway.process = subprocess.Popen(
                [*command, "serve", *listen, "--state-dir", str(state_dir), *map(str, arguments)],
                cwd=folder,
                env={**os.environ, **(env or {})},
                stdout=log,
                stderr=log,
            )
        try:
            await asyncio.to_thread(wait_for_port, gateway.admin_port, gateway.process, gateway.log_path)
        except BaseException:
            await gateway.stop()
            raise
        return gateway

    @property
    def log(self):
        return self.log_path.read_text()

    async def stop(self):
        await self.session.close()
        self.process.kill()
        self.process.wait()
