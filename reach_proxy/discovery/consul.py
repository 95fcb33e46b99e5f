"""Follows a service's healthy instances in Consul with blocking queries."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence

import aiohttp
import msgspec
from yarl import URL

from reach_proxy.config.discovery import ConsulSettings
from reach_proxy.discovery.listing import Instance
from reach_proxy.discovery.registry import ANSWER_SECONDS, WATCH_SECONDS, Registry, body_of, within


class _Node(msgspec.Struct, rename="pascal"):
    address: str = ""


class _Service(_Node):
    port: int = 0
    weights: dict[str, int] | None = None


class _Entry(msgspec.Struct, rename="pascal"):
    service: _Service
    node: _Node = msgspec.field(default_factory=_Node)

    def instance(self) -> Instance:
        weight = (self.service.weights or {}).get("Passing", 1)
        return Instance(self.service.address or self.node.address, self.service.port, weight=weight)


class Consul(Registry):
    product = "Consul"
    default_port = 8500

    def __init__(self, settings: ConsulSettings, service_name: str, tags: Sequence[str]) -> None:
        super().__init__(settings, service_name, tags)
        self._headers = {"X-Consul-Token": settings.token} if settings.token else {}
        self._query = [("passing", "true"), *(("tag", tag) for tag in tags)]
        if settings.datacenter:
            self._query.append(("dc", settings.datacenter))

    async def answers(self, session: aiohttp.ClientSession, server: URL) -> AsyncIterator[Sequence[Instance]]:
        url, index = (server / "v1/health/service" / self.service_name).with_query(self._query), 0
        while True:
            asked = url.extend_query(index=index, wait=f"{WATCH_SECONDS}s") if index else url
            # Consul adds up to a sixteenth to the wait.
            timeout = within(ANSWER_SECONDS + (WATCH_SECONDS * 17 / 16 if index else 0))
            async with session.get(asked, headers=self._headers, timeout=timeout, allow_redirects=False) as reply:
                entries = msgspec.json.decode(await body_of(reply), type=list[_Entry])
                latest = max(int(reply.headers.get("X-Consul-Index", 1)), 1)
            index = latest if latest >= index else 0
            yield [entry.instance() for entry in entries]
