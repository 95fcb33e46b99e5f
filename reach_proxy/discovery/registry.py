"""What Consul and etcd share: several servers that are asked over HTTP, and a wait for the next change."""

from __future__ import annotations

import asyncio
import math
from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from typing import ClassVar

import aiohttp
from yarl import URL

from reach_proxy.call import Failure, collect
from reach_proxy.config.discovery import RegistrySettings
from reach_proxy.config.files import Files
from reach_proxy.config.problems import Mistake
from reach_proxy.config.tls import tls_context
from reach_proxy.discovery.listing import Instance, Listing, RegistryError

WATCH_SECONDS = 20
"""A watch is renewed after this long, which is also how a server that went silent is noticed."""
REFILL_SECONDS = 15
"""A registry that restarts may have forgotten its instances, so an empty answer just after a failure is not used."""
ANSWER_SECONDS = 3
MAX_ANSWER_BYTES = 64 * 1024 * 1024
_PAUSE_BETWEEN_ANSWERS = 0.05


class Registry(Listing):
    product: ClassVar[str]
    default_port: ClassVar[int]

    def __init__(self, settings: RegistrySettings, service_name: str, tags: Sequence[str]) -> None:
        self.service_name = service_name
        self.tags = tags
        tagged = f" tagged {', '.join(tags)}" if tags else ""
        self.absence = f"{self.product} lists no healthy instance of {service_name}{tagged}"
        scheme = settings.scheme or ("https" if settings.tls else "http")
        self._servers = [self._url(address, scheme) for address in settings.addresses]
        try:
            self._tls = tls_context(settings.tls, Files())
        except Mistake as mistake:
            raise Mistake(f"{self.product}'s {mistake}", "discovery") from mistake
        self._had_instances = False
        self._doubted_until = -math.inf

    def _url(self, address: str, scheme: str) -> URL:
        if "://" in address:
            return URL(address)
        url = URL(f"{scheme}://{address}")
        return url.with_port(url.explicit_port or self.default_port)

    @abstractmethod
    def answers(self, session: aiohttp.ClientSession, server: URL) -> AsyncIterator[Sequence[Instance]]:
        """Yields at once, after each change, and at least every `WATCH_SECONDS`."""

    async def watch(self) -> AsyncIterator[Sequence[Instance]]:
        clock, connector = asyncio.get_running_loop().time, aiohttp.TCPConnector(ssl=self._tls)
        async with aiohttp.ClientSession(connector=connector, timeout=within(ANSWER_SECONDS)) as session:
            for _ in self._servers:
                try:
                    async for instances in self.answers(session, self._servers[0]):
                        if instances or clock() >= self._doubted_until:
                            self._had_instances = bool(instances)
                            yield instances
                        await asyncio.sleep(_PAUSE_BETWEEN_ANSWERS)
                except (aiohttp.ClientError, OSError, ValueError, RegistryError) as error:
                    cause = _cause(error)
                if self._had_instances:
                    self._doubted_until = clock() + REFILL_SECONDS
                self._servers = [*self._servers[1:], self._servers[0]]
        raise RegistryError(f"{self.product} {cause}")


def within(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds, connect=ANSWER_SECONDS, ceil_threshold=math.inf)


def check_status(reply: aiohttp.ClientResponse) -> None:
    if reply.status != 200:
        hint = "; check its credentials" if reply.status in (400, 401, 403) else ""
        raise RegistryError(f"answered with status {reply.status}{hint}")


async def body_of(reply: aiohttp.ClientResponse) -> bytes:
    check_status(reply)
    try:
        return await collect(reply.content.iter_any(), MAX_ANSWER_BYTES, "The answer")
    except Failure:
        raise RegistryError(f"sent an answer over the limit of {MAX_ANSWER_BYTES} bytes") from None


def _cause(error: Exception) -> str:
    """A library's own text may quote a header, and so a token."""
    if isinstance(error, RegistryError):
        return str(error)
    if isinstance(error, TimeoutError):
        return "did not answer in time"
    if isinstance(error, aiohttp.ClientSSLError):
        return "could not be reached over TLS; check its certificate and 'tls.ca'"
    return "could not be reached" if isinstance(error, (aiohttp.ClientError, OSError)) else "sent an unreadable answer"
