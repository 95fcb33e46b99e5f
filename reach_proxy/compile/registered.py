"""Compiles what nodes and services register, and adds it to a table.

Each addition is compiled by itself from plain values, never by the YAML reader. So `${...}` in it stays text, and a
faulty one spoils neither the others nor a reload.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from reach_proxy.compile.routes import RouteCompiler
from reach_proxy.compile.table import Table
from reach_proxy.compile.targets import TargetCompiler
from reach_proxy.config.loader import Source
from reach_proxy.config.problems import ConfigError, Mistake, validated
from reach_proxy.config.routes import RouteSettings
from reach_proxy.config.services import ServiceSettings
from reach_proxy.config.settings import Registration
from reach_proxy.config.tree import Place, Section
from reach_proxy.delivery.jobs import JOB_TOOL
from reach_proxy.delivery.target import Target
from reach_proxy.discovery.allowed import AllowedAddresses, Guarded
from reach_proxy.mapping.params import ParamSchema, object_schema
from reach_proxy.protocols.node import RETURN_SECONDS, Node, NodeCall
from reach_proxy.protocols.node.wire import Offer
from reach_proxy.routing.paths import EVERYTHING, Pattern, loosely
from reach_proxy.routing.route import Route
from reach_proxy.routing.router import Router
from reach_proxy.values import JsonObject

_NOT_POLICY = ("id", "target", "protocol", "request", "fallback", "poll")


@dataclass(frozen=True, slots=True)
class Addition:
    target: Target
    routes: Sequence[Route]


def check_registration(source: Source, registration: Registration) -> None:
    """Finds at load the mistakes that would otherwise only show when something registers."""
    with source.problems.checking(source.tree, "registration", "registration", "allowed_addresses"):
        AllowedAddresses(registration.allowed_addresses)
    for pattern, override in registration.overrides.items():
        with source.problems.checking(source.tree, "registration.overrides", "registration", "overrides", pattern):
            if not isinstance(override, dict):
                raise Mistake("should be a mapping of route keys")
            for key in override.keys() & _NOT_POLICY:
                raise Mistake(f"{key!r} cannot be overridden; write a route of your own for that", key)
            written = {**override, "id": "registered", "target": "registered"}
            validated(RouteSettings, written)


def compile_service(service: ServiceSettings, base: Table, allowed: AllowedAddresses) -> Addition:
    """Raises `ConfigError`."""
    name = f"service:{service.name}"
    written = service.model_dump(include={"address", "timeout_ms", "max_concurrency"})
    target = _target(name, written, base)
    target.source = Guarded(name, target.source, allowed)
    return Addition(target, _routes(target, service.routes or [{"id": service.name}], base))


def compile_offer(offer: Offer, base: Table) -> Addition:
    """Raises `ConfigError`. The node does its own retrying."""
    try:
        ParamSchema(object_schema(offer.schema), written=True)
    except (Mistake, RecursionError) as error:
        raise ConfigError([f"its params cannot be used: {error}"]) from error
    timeout_ms = offer.budget_ms + int(2000 * RETURN_SECONDS)
    target = _target(f"node:{offer.id}", {"protocol": "node", "timeout_ms": timeout_ms, "retries": 0}, base)
    assert isinstance(target.protocol, Node)
    target.protocol.offer = offer
    route: JsonObject = {key: getattr(offer, key) for key in ("id", "description", "effect", "unknown_params")}
    route["match"] = {"keywords": offer.keywords, "examples": offer.examples}
    return Addition(target, _routes(target, [route], base))


def _source(name: str, base: Table) -> Source:
    tree = Section(Place(name, 0))
    tree["admin"] = {"token": base.settings.admin.token}
    return Source(tree)


def _target(name: str, written: JsonObject, base: Table) -> Target:
    source, settings = _source(name, base), base.settings.model_copy(update={"targets": {name: written}, "routes": ()})
    targets = TargetCompiler(source, settings, base.discovery, {}).compile()
    source.problems.raise_if_any()
    return targets[name]


def _routes(target: Target, routes: Iterable[JsonObject], base: Table) -> list[Route]:
    source = _source(target.name, base)
    written = tuple(_under_policy(route, target.name, base) for route in routes)
    settings = base.settings.model_copy(update={"targets": {target.name: {}}, "routes": written})
    compiled = RouteCompiler(source, settings, {target.name: target}).compile()
    source.problems.raise_if_any()
    return compiled


def _under_policy(route: JsonObject, target: str, base: Table) -> Section:
    """`registration.overrides` replace a route's own keys, except that masks add up."""
    written = Section(Place(target, 0))
    written.update(route)
    assert base.settings.registration is not None
    for pattern, override in base.settings.registration.overrides.items():
        if fnmatchcase(str(route.get("id")), pattern):
            mask = [*_listed(written.get("mask")), *_listed(override.get("mask"))]
            written.update(override, mask=mask)
    written["target"] = target
    return written


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, (list, tuple)) else [value]


class Taken:
    """The names and paths that earlier routes hold. The configured ones come first."""

    def __init__(self, base: Table) -> None:
        self._targets = set(base.targets)
        self._names = {JOB_TOOL: JOB_TOOL}
        self._paths: list[tuple[Pattern, str]] = []
        self._wrapped = {operation: route.id for route in base.routes for operation in _node_operations(route)}
        self.add(base.routes)

    def add(self, routes: Sequence[Route]) -> None:
        for route in routes:
            self._names |= dict.fromkeys(_names_of(route), route.id)
            if route.pattern or route.hosts:
                self._paths.append((route.pattern or EVERYTHING, route.id))

    def clash(self, addition: Addition) -> str | None:
        if addition.target.name in self._targets:
            return f"there is already a target {addition.target.name!r}"
        return next((reason for route in addition.routes for reason in self._clashes(route)), None)

    def _clashes(self, route: Route) -> Iterator[str]:
        for name in _names_of(route):
            if name in self._names:
                yield f"the name {name!r} belongs to the route {self._names[name]}"
        for operation in self._wrapped.keys() & set(_node_operations(route)):
            yield f"{operation!r} is served through the route {self._wrapped[operation]}"
        if pattern := route.pattern:
            if "{" in next(iter(loosely(pattern.segments)), "{"):
                yield f"the path {pattern.text} has to start with a fixed segment"
            for other, owner in self._paths:
                if _overlap(pattern, other):
                    yield f"the path {pattern.text} overlaps that of the route {owner}"


def _names_of(route: Route) -> tuple[str, ...]:
    return route.id, *route.settings.match.intents


def _node_operations(route: Route) -> list[str]:
    """Offering one of these by itself as well would be a way round the route's policy."""
    followers = route.job.followers.values() if route.job else ()
    plans = [route.invoke, *(follower.status for follower in followers if follower.status)]
    return [leg.exchange.operation for plan in plans for leg in plan.legs if isinstance(leg.exchange, NodeCall)]


def _overlap(one: Pattern, other: Pattern) -> bool:
    """Whether some path could match both."""
    ours, theirs = loosely(one.segments), loosely(other.segments)
    if len(ours) != len(theirs) and not (one if len(ours) < len(theirs) else other).is_prefix:
        return False
    return all(a == b or "{" in a or "{" in b for a, b in zip(ours, theirs, strict=False))


def extended(base: Table, additions: Sequence[Addition]) -> Table:
    routes = [*base.routes, *(route for each in additions for route in each.routes)]
    targets = {**base.targets, **{each.target.name: each.target for each in additions}}
    return replace(base, targets=targets, routes=routes, router=Router(routes, base.settings.limits.request_bytes))
