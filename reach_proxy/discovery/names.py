"""Resolves host names and SRV names: the hosts file first, then DNS, with answers kept for their TTL."""

from __future__ import annotations

import asyncio
import logging
import math
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from cachetools import LRUCache

from reach_proxy.config.discovery import Dns, is_ip_address
from reach_proxy.discovery.listing import Instance, Listing, RegistryError

if TYPE_CHECKING:
    from reach_proxy.discovery.dns import DnsClient

HOSTS_FILE = Path("/etc/hosts")
SHORTEST_TTL_SECONDS = 1
LONGEST_TTL_SECONDS = 300
NEGATIVE_TTL_SECONDS = 2
LOCAL_TTL_SECONDS = 5
"""For the hosts file and the system's own resolver, which state none."""
PATIENCE_SECONDS = 0.5
MAX_NAMES = 10_000

_log = logging.getLogger(__name__)


class Answer(NamedTuple):
    records: Sequence[Any]
    expires: float
    """On the event loop's clock."""
    error: str | None = None
    """Why there is no answer. Without it, no records means that the name has none."""


class Names:
    def __init__(self, settings: Dns) -> None:
        self._settings = settings
        self._client: DnsClient | None = None
        self._answers: LRUCache[tuple[str, bool], asyncio.Task[Answer]] = LRUCache(MAX_NAMES)

    async def addresses(self, host: str) -> Answer:
        if not host or is_ip_address(host.rstrip(".")):
            return Answer([host.rstrip(".")], math.inf)
        return await self._shared(host, is_service=False)

    async def addresses_of(self, hosts: Sequence[str]) -> dict[str, Answer]:
        """Once one has addresses, those that take `PATIENCE_SECONDS` longer are left out. Their look-ups go on."""
        asked = {host: asyncio.create_task(self.addresses(host)) for host in hosts}
        try:
            for earliest in asyncio.as_completed(asked.values()):
                if (await earliest).records:
                    await asyncio.wait(asked.values(), timeout=PATIENCE_SECONDS)
                    break
            return {host: task.result() for host, task in asked.items() if task.done()}
        finally:
            for task in asked.values():
                task.cancel()

    async def services(self, name: str) -> Answer:
        return await self._shared(name, is_service=True)

    async def _shared(self, name: str, is_service: bool) -> Answer:
        task = self._answers.get((name, is_service))
        if task is None or (task.done() and task.result().expires <= asyncio.get_running_loop().time()):
            task = self._answers[name, is_service] = asyncio.create_task(self._answer(name, is_service))
        return await asyncio.shield(task)

    async def _answer(self, name: str, is_service: bool) -> Answer:
        clock = asyncio.get_running_loop().time
        try:
            records, ttl = await (self._services(name) if is_service else self._addresses(name))
        except RegistryError as error:
            return Answer((), clock() + SHORTEST_TTL_SECONDS, str(error))
        except Exception:
            _log.exception("looking up %s failed inside the gateway", name)
            return Answer((), clock() + NEGATIVE_TTL_SECONDS, "the look-up failed inside the gateway")
        ttl = min(max(ttl, SHORTEST_TTL_SECONDS), LONGEST_TTL_SECONDS) if records else NEGATIVE_TTL_SECONDS
        return Answer(sorted(set(records)), clock() + ttl)

    async def _services(self, name: str) -> tuple[Sequence[Any], float]:
        return await (await self._dns()).services(name)

    async def _addresses(self, host: str) -> tuple[Sequence[Any], float]:
        if listed := await asyncio.to_thread(_in_hosts_file, host):
            return listed, LOCAL_TTL_SECONDS
        error = None
        try:
            addresses, ttl = await (await self._dns()).addresses(host)
            if addresses:
                return addresses, ttl
        except RegistryError as failure:
            error = failure
        # mDNS, a VPN's split DNS and the like are known only to the system's resolver.
        addresses = [] if self._settings.nameservers else await _by_the_system(host)
        if error and not addresses:
            raise error
        return addresses, LOCAL_TTL_SECONDS

    async def _dns(self) -> DnsClient:
        self._client = self._client or await asyncio.to_thread(self._new_client)
        return self._client

    def _new_client(self) -> DnsClient:
        from reach_proxy.discovery.dns import DnsClient

        return DnsClient(self._settings)


def _in_hosts_file(host: str) -> list[str]:
    name, found = host.rstrip(".").lower(), []
    with suppress(OSError):
        for line in HOSTS_FILE.read_text(errors="replace").lower().splitlines():
            address, *names = line.partition("#")[0].split() or [""]
            if name in names and is_ip_address(address):
                found.append(address)
    if not found and name.rpartition(".")[2] == "localhost":
        return ["127.0.0.1", "::1"]
    return found


async def _by_the_system(host: str) -> list[str]:
    try:
        answers = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return [str(answer[4][0]) for answer in answers]


class Srv(Listing):
    def __init__(self, names: Names, service_name: str) -> None:
        self._names = names
        self._service_name = service_name
        self.absence = f"{service_name} has no SRV records"

    async def watch(self) -> AsyncIterator[Sequence[Instance]]:
        while True:
            answer = await self._names.services(self._service_name)
            if answer.error:
                raise RegistryError(answer.error)
            yield answer.records
            await asyncio.sleep(seconds_until(answer.expires))


def seconds_until(moment: float) -> float:
    """A little more, because a timer may fire a millisecond early."""
    return max(moment - asyncio.get_running_loop().time(), 0) + 0.005
