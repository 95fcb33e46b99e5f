"""Asks DNS servers. This is the only module that imports dnspython, and it is imported on first need."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from typing import Any

import dns.asyncresolver
import dns.exception
import dns.name
import dns.nameserver
import dns.resolver

from reach_proxy.config.discovery import Dns
from reach_proxy.discovery.listing import Instance, RegistryError

RESOLV_CONF = "/etc/resolv.conf"
ATTEMPT_SECONDS = 1
LOOK_UP_SECONDS = 4
_IPV6_PATIENCE_SECONDS = 0.2
"""Some servers never answer AAAA, so once there are IPv4 addresses it gets only this much longer."""


class DnsClient:
    """Its methods give records and their TTL, and raise `RegistryError` when no server answers."""

    def __init__(self, settings: Dns) -> None:
        self._resolver = resolver = dns.asyncresolver.Resolver(configure=False)
        with suppress(dns.exception.DNSException, ValueError):
            resolver.read_resolv_conf(RESOLV_CONF)
        if settings.nameservers:
            resolver.nameservers = [dns.nameserver.Do53Nameserver(*server) for server in settings.nameservers]
            # Other servers than the system's may refuse its search domains, so a dotted name is asked as it is first.
            resolver.ndots = 1
        if settings.search:
            resolver.search = [dns.name.from_text(domain) for domain in settings.search]
        resolver.timeout, resolver.lifetime = ATTEMPT_SECONDS, LOOK_UP_SECONDS

    async def services(self, name: str) -> tuple[list[Instance], float]:
        records, ttl = await self._query(name, "SRV")
        offered = (record for record in records if record.target != dns.name.root and record.port)
        return [Instance(str(each.target), each.port, each.priority, each.weight) for each in offered], ttl

    async def addresses(self, host: str) -> tuple[list[str], float]:
        queries = ipv4, ipv6 = [asyncio.create_task(self._query(host, kind)) for kind in ("A", "AAAA")]
        try:
            await asyncio.wait([ipv4])
            has_ipv4 = not ipv4.exception() and ipv4.result()[0]
            await asyncio.wait([ipv6], timeout=_IPV6_PATIENCE_SECONDS if has_ipv4 else None)
        finally:
            for query in queries:
                query.cancel()
            outcomes = await asyncio.gather(*queries, return_exceptions=True)
        found = [outcome for outcome in outcomes if isinstance(outcome, tuple) and outcome[0]]
        if found:
            return [record.address for records, _ in found for record in records], min(ttl for _, ttl in found)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        return [], 0

    async def _query(self, name: str, kind: str) -> tuple[list[Any], float]:
        try:
            answer = await self._resolver.resolve(name, kind, search=True)
        except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
            return [], 0
        except dns.exception.Timeout as error:
            raise RegistryError(f"no DNS server answered for {name} in time") from error
        except dns.resolver.NoNameservers as error:
            raise RegistryError(f"every DNS server failed or refused to look up {name}") from error
        except (dns.exception.DNSException, OSError, ValueError) as error:
            raise RegistryError(f"{name} cannot be looked up: {error}") from error
        return list(answer), answer.expiration - time.time()
