"""Keeps the gateway's table in step with the registrations in the store and the nodes that are connected here.

A node's lease outlives its connection, so that its routes are `unavailable` meanwhile, not unknown.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from reach_proxy.call import Failure
from reach_proxy.compile import Table
from reach_proxy.compile.registered import Addition, Taken, compile_offer, compile_service, extended
from reach_proxy.config.problems import ConfigError, Mistake, validated
from reach_proxy.config.services import ServiceSettings
from reach_proxy.discovery.allowed import AllowedAddresses
from reach_proxy.faces.hub.leases import MAX_REGISTRATIONS, Lease, Leases, read_lease, too_many
from reach_proxy.gateway import Pipeline
from reach_proxy.protocols.node import Node
from reach_proxy.protocols.node.links import Link, Links
from reach_proxy.protocols.node.wire import Offer
from reach_proxy.state import StoreError
from reach_proxy.values import JsonObject, decode, encode

NODE_LEASE_SECONDS = 600

_log = logging.getLogger(__name__)


_Wanted = JsonObject | Offer
"""A service as it registered, or one route that nodes offer."""


@dataclass(slots=True)
class _Entry:
    wanted: _Wanted
    addition: Addition | None
    refusal: str | None = None


class Registry:
    def __init__(self, pipeline: Pipeline, own_ports: Callable[[], Collection[int]]) -> None:
        self.links = Links()
        self._pipeline = pipeline
        self._own_ports = own_ports
        self._base = pipeline.table
        self._leases = Leases(pipeline.store)
        self._stored: dict[str, bytes] = {}
        self._nodes: list[Link] = []
        self._entries: dict[str, _Entry] = {}
        """By the name of their target, oldest first."""
        self._is_current = False
        self._lock = asyncio.Lock()
        self._attach_nodes(pipeline.table)
        pipeline.extend = self._extend

    def _extend(self, base: Table) -> Table:
        if base is not self._base:
            # What was refused may now be possible, and what was compiled under other rules no longer is.
            keeps = _rules_of(base) == _rules_of(self._base)
            self._entries = {name: entry for name, entry in self._entries.items() if keeps and entry.addition}
            self._base, self._is_current = base, False
        taken, additions = Taken(base), []
        for name, entry in self._entries.items():
            if entry.addition and (clash := taken.clash(entry.addition)):
                _log.warning("%s is not offered: %s", name, clash)
                entry.addition, entry.refusal = None, clash
            if entry.addition:
                taken.add(entry.addition.routes)
                additions.append(entry.addition)
        return self._attach_nodes(extended(base, additions))

    def _attach_nodes(self, table: Table) -> Table:
        for target in table.targets.values():
            if isinstance(target.protocol, Node) and target.protocol.links is None:
                target.source = target.protocol.attach(self.links)
        return table

    async def refresh(self) -> None:
        """While the store is down, what it last held stands."""
        async with self._lock:
            with suppress(StoreError):
                stored = await self._leases.held()
                self._is_current &= stored == self._stored
                self._stored = stored
            while not self._is_current:
                self._is_current, base = True, self._base
                entries = await asyncio.to_thread(self._compile_all, base, list(self._nodes), dict(self._entries))
                if base is self._base:
                    before, self._entries = self._entries, entries
                    if _additions(entries) != _additions(before):
                        self._pipeline.replace_table(base)

    def _compile_all(self, base: Table, nodes: list[Link], before: dict[str, _Entry]) -> dict[str, _Entry]:
        entries = {}
        for name, wanted in (self._wanted(nodes) if base.settings.registration else {}).items():
            if (entry := before.get(name)) and entry.addition and entry.wanted == wanted:
                entries[name] = entry
                continue
            try:
                entries[name] = _Entry(wanted, self._compile(wanted, base))
            except (ConfigError, Mistake, Failure) as error:
                entries[name] = _Entry(wanted, None, str(error))
            except Exception:
                _log.exception("%s could not be compiled", name)
                entries[name] = _Entry(wanted, None, "the gateway failed while compiling it")
        return entries

    def _wanted(self, nodes: list[Link]) -> dict[str, _Wanted]:
        """A route is as the node that connected last describes it, but a write if any node says so."""
        wanted: dict[str, _Wanted] = {}
        leases = ((name, read_lease(stored)) for name, stored in self._stored.items())
        for name, lease in sorted(leases, key=lambda each: each[1].since):
            if lease.service:
                wanted[name] = lease.service
            wanted |= {f"node:{offer.id}": offer for offer in lease.offers}
        connected = [offer for link in nodes for offer in link.offers.values()]
        writes = {offer.id for offer in connected if offer.effect == "write"}
        for offer in connected:
            wanted[f"node:{offer.id}"] = replace(offer, effect="write") if offer.id in writes else offer
        return wanted

    def _compile(self, wanted: _Wanted, base: Table) -> Addition:
        if isinstance(wanted, Offer):
            return compile_offer(wanted, base)
        assert base.settings.registration is not None
        allowed = AllowedAddresses(base.settings.registration.allowed_addresses, self._own_ports)
        addition = compile_service(validated(ServiceSettings, wanted), base, allowed)
        for url in addition.target.addresses:
            if not allowed.may_admit(url):
                raise Failure("forbidden", f"{url.origin()} is outside 'registration.allowed_addresses'.")
        return addition

    async def register(self, service: ServiceSettings) -> list[str]:
        """Gives the ids of its routes. A registration that is refused changes nothing."""
        name, wanted = f"service:{service.name}", decode(encode(service.model_dump()))
        lease, seconds = Lease(0, service=wanted), service.lease_ms / 1000
        if (entry := self._entries.get(name)) and entry.addition and entry.wanted == wanted:
            await self._leases.take(name, lease, seconds)
            return [route.id for route in entry.addition.routes]
        await self.refresh()
        async with self._lock:
            addition = await self._try(name, wanted)
            await self._leases.take(name, lease, seconds)
        await self.refresh()
        if (entry := self._entries.get(name)) and entry.refusal:
            await self.deregister(service.name)
            raise _clash(entry.refusal)
        return [route.id for route in addition.routes]

    async def _try(self, name: str, wanted: JsonObject) -> Addition:
        try:
            addition = await asyncio.to_thread(self._compile, wanted, self._base)
        except ConfigError as error:
            raise Failure("bad_request", f"The service was not registered: {'; '.join(error.problems)}.") from error
        taken = Taken(self._base)
        for other, entry in self._entries.items():
            if other != name and entry.addition:
                taken.add(entry.addition.routes)
        if clash := taken.clash(addition):
            raise _clash(clash)
        return addition

    async def deregister(self, service_name: str) -> bool:
        was_registered = await self._leases.end(f"service:{service_name}")
        await self.refresh()
        return was_registered

    async def admit(self, link: Link) -> dict[str, str]:
        """Gives the reason for each of its routes that is not offered as a tool."""
        if len(self._nodes) >= MAX_REGISTRATIONS:
            raise too_many()
        self._nodes.append(link)
        self._is_current = False
        await self.renew(link)
        await self.refresh()
        self.links.add(link)
        entries = ((route, self._entries.get(f"node:{route}")) for route in link.offers)
        return {route: entry.refusal for route, entry in entries if entry and entry.refusal}

    async def renew(self, link: Link) -> None:
        """A node serves without a lease too: that only matters once it has dropped."""
        with suppress(StoreError, Failure):
            await self._leases.take(
                f"node:{link.name}", Lease(0, offers=list(link.offers.values())), NODE_LEASE_SECONDS
            )

    def dismiss(self, link: Link) -> None:
        self.links.discard(link)
        if link in self._nodes:
            self._nodes.remove(link)
            self._is_current = False


def _rules_of(table: Table) -> tuple[object, ...]:
    settings = table.settings
    rules = settings.registration and (settings.registration.allowed_addresses, settings.registration.overrides)
    return rules, table.discovery, settings.limits, bool(settings.admin.token)


def _additions(entries: dict[str, _Entry]) -> set[int]:
    return {id(entry.addition) for entry in entries.values() if entry.addition}


def _clash(reason: str) -> Failure:
    return Failure("forbidden", f"The service was not registered: {reason}.")
