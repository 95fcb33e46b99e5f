"""Chooses each target's source of endpoints."""

from __future__ import annotations

import asyncio
import ipaddress
import socket
from collections.abc import Sequence

from yarl import URL

from reach_proxy.call import Failure
from reach_proxy.config.discovery import DiscoverySettings, TargetDiscovery
from reach_proxy.config.files import Files
from reach_proxy.discovery.endpoint import Endpoint, Source

_REFRESH_SECONDS = 5


class Discovery:
    def __init__(self, settings: DiscoverySettings) -> None:
        self.settings = settings

    def source(self, name: str, target: TargetDiscovery, urls: Sequence[URL], files: Files, *, resolve: bool) -> Source:
        """`urls` are the protocol's reading of the target's `address`. Without `resolve` their names are kept."""
        if resolve and not all(_is_literal(url.raw_host) for url in urls):
            return Hosts(name, urls)
        return Fixed(tuple(Endpoint(url) for url in urls) or (Endpoint(URL()),))


def _is_literal(host: str | None) -> bool:
    try:
        return not host or bool(ipaddress.ip_address(host))
    except ValueError:
        return False


class Fixed(Source):
    def __init__(self, endpoints: tuple[Endpoint, ...]) -> None:
        self.known = endpoints

    async def look_up(self) -> tuple[Endpoint, ...]:
        return self.known


class Hosts(Source):
    """Names as the system resolves them."""

    def __init__(self, target: str, urls: Sequence[URL]) -> None:
        self._target = target
        self._urls = urls

    async def look_up(self) -> tuple[Endpoint, ...]:
        loop, found = asyncio.get_running_loop(), []
        for url in self._urls:
            try:
                answers = await loop.getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
            except OSError:
                continue
            found += [Endpoint(url, str(answer[4][0])) for answer in answers]
        if not found:
            raise Failure("unavailable", f"The name of {self._target} does not resolve, so nothing was sent.")
        self.known = tuple(found)
        loop.call_later(_REFRESH_SECONDS, setattr, self, "known", ())
        return self.known
