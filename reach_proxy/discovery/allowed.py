"""Keeps a registered service to `registration.allowed_addresses`, whatever its name comes to resolve to."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from reach_proxy.call import Failure
from reach_proxy.config.problems import Mistake
from reach_proxy.discovery.endpoint import Endpoint, Source

_WITH_PORT = re.compile(r"(?:\[(.+)\]|([^:]+)):([0-9]{1,5})")
_NAME_PATTERN = re.compile(r"[a-z0-9*?_.-]+")


def _address_in(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


class _Entry:
    def __init__(self, text: str) -> None:
        parts = _WITH_PORT.fullmatch(text)
        host = ((parts[1] or parts[2]) if parts else text).lower().rstrip(".")
        self.port = int(parts[3]) if parts else None
        self.network, self.pattern = None, None
        try:
            self.network = ip_network(host, strict=False)
        except ValueError:
            if not _NAME_PATTERN.fullmatch(host) or (host != "*" and not re.search("[a-z]", host)):
                raise Mistake(f"{text!r} should be a host pattern or a CIDR range, with an optional :PORT") from None
            self.pattern = host

    def names(self, name: str) -> bool:
        return self.pattern is not None and fnmatchcase(name, self.pattern)

    def admits(self, name: str, address: IPv4Address | IPv6Address) -> bool:
        if self.network:
            return address in self.network
        # Whoever controls a name chooses its addresses, so only a range opens this machine or a cloud's metadata.
        if address.is_link_local or address.is_unspecified or address.is_multicast:
            return False
        return self.names(name) and (not address.is_loopback or self.pattern == "localhost")


class AllowedAddresses:
    def __init__(self, entries: Iterable[str], own_ports: Callable[[], Collection[int]] = tuple) -> None:
        self._entries = [_Entry(text) for text in entries]
        self._own_ports = own_ports

    def admits(self, endpoint: Endpoint) -> bool:
        address, name = _address_in(endpoint.host), (endpoint.url.raw_host or "").rstrip(".")
        if address is None or (address.is_loopback and endpoint.port in self._own_ports()):
            return False
        return any(entry.admits(name, address) for entry in self._for_port(endpoint.port))

    def may_admit(self, url: URL) -> bool:
        """As far as can be told without looking its name up."""
        if _address_in(url.raw_host or ""):
            return self.admits(Endpoint(url))
        name = (url.raw_host or "").rstrip(".")
        return any(entry.network or entry.names(name) for entry in self._for_port(url.port))

    def _for_port(self, port: int | None) -> list[_Entry]:
        return [entry for entry in self._entries if entry.port in (None, port)]


class Guarded(Source):
    """The allowed ones among another source's endpoints. An endpoint is dialled by the address that was checked."""

    def __init__(self, target: str, source: Source, allowed: AllowedAddresses) -> None:
        self._target = target
        self._source = source
        self._allowed = allowed
        self._all: tuple[Endpoint, ...] = ()
        self._admitted: tuple[Endpoint, ...] = ()

    @property
    def known(self) -> tuple[Endpoint, ...]:  # type: ignore[override]
        return self._among(self._source.known)

    def _among(self, endpoints: tuple[Endpoint, ...]) -> tuple[Endpoint, ...]:
        if endpoints is not self._all:
            self._all, self._admitted = endpoints, tuple(filter(self._allowed.admits, endpoints))
        return self._admitted

    async def look_up(self) -> tuple[Endpoint, ...]:
        if admitted := self._among(self._source.known or await self._source.look_up()):
            return admitted
        message = f"{self._target} is at an address outside 'registration.allowed_addresses', so nothing was sent."
        raise Failure("unavailable", f"{message} Tell an operator.")

    async def close(self) -> None:
        await self._source.close()
