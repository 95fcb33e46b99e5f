"""Makes each route: a leg for each of its targets, its time plan, and the checks on the names that it uses."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from reach_proxy.compile.exposure import dangling_patterns, exposed_routes
from reach_proxy.compile.route_checks import mistakes_in, only_way_to, warnings_for
from reach_proxy.compile.targets import secrets_in_request
from reach_proxy.config.loader import Source
from reach_proxy.config.problems import Mistake, under, validated
from reach_proxy.config.routes import Fallback, Response, RouteSettings
from reach_proxy.config.settings import Settings
from reach_proxy.config.tree import Key, Place, locate, suggest
from reach_proxy.delivery.plan import Plan
from reach_proxy.delivery.target import DEFAULT_TIMEOUT_SECONDS, Leg, Target
from reach_proxy.mapping.mask import Mask
from reach_proxy.mapping.response import Shaper
from reach_proxy.protocols import canonical_name
from reach_proxy.routing.route import Route

_PLAIN_RESPONSE = Response()


class RouteCompiler:
    def __init__(self, source: Source, settings: Settings, targets: Mapping[str, Target]) -> None:
        self._source = source
        self._problems = source.problems
        self._settings = settings
        self._targets = targets
        admin = source.tree.get("admin")
        self._has_admin_token = isinstance(admin, dict) and admin.get("token") is not None

    def compile(self) -> list[Route]:
        routes, places, ways = [], dict[str, Place](), dict[object, str]()
        for written in self._written():
            if not isinstance(written, dict):
                self._problems.add_at(self._source.tree, ("routes",), "each route is a mapping, with 'id' and 'target'")
                continue
            name, place = str(written.get("id")), locate(written, ["id"])[0]
            if name in places and "id" in written:
                self._problems.add(place, f"the route id {name!r} is repeated; it first appears at {places[name]}")
            places.setdefault(name, place)
            if route := self._route(written, f"route {name}" if "id" in written else "route"):
                routes.append(route)
                if (way := only_way_to(route)) and (first := ways.setdefault(way, route.id)) != route.id:
                    message = f"route {route.id}: its path always leads to {first}, so only its name reaches it"
                    self._problems.warn(written, ("match",), message)
        return routes

    def _written(self) -> Iterator[Any]:
        yield from self._settings.routes
        tree = self._source.tree
        for name, target in self._targets.items():
            settings = target.settings
            if settings.expose or settings.reads or settings.overrides:
                for mistake in dangling_patterns(target):
                    self._problems.add_at(tree, ("targets", name, *mistake.keys), f"target {name}: {mistake}")
                yield from exposed_routes(target, self._settings.targets[name])

    def _route(self, written: dict[str, Any], subject: str) -> Route | None:
        settings, route, before = None, None, len(self._problems)
        with self._problems.checking(written, subject):
            settings = validated(RouteSettings, written)
        if settings is None:
            with self._problems.checking(written, subject):
                self._target(str(written.get("target", "")), must_exist="target" in written)
            return None
        mask, legs = Mask(settings.mask) if settings.mask else None, []
        choices = [Fallback.model_construct(target=settings.target), *settings.fallback]
        for number, choice in enumerate(choices):
            with self._problems.checking(written, subject):
                if pair := self._legs(settings, choice, mask, ("fallback", number - 1) if number else ()):
                    legs.append(pair)
        if len(legs) < len(choices):
            return None
        with self._problems.checking(written, subject):
            invoke, forward = (_plan(settings, each) for each in zip(*legs, strict=True))
            route = Route(settings, invoke, forward if forward.forwards else invoke, mask)
        if route:
            for mistake in mistakes_in(route, self._has_admin_token):
                self._problems.add_at(written, mistake.keys, f"{subject}: {mistake}")
            for key, warning in warnings_for(route):
                self._problems.warn(written, (key,), f"{subject}: {warning}")
        if route and settings.poll:
            from reach_proxy.compile.jobs import add_job

            with self._problems.checking(written, subject, "poll"):
                add_job(route, self._settings, self._source)
        return route if len(self._problems) == before else None

    def _target(self, name: str, must_exist: bool = True) -> Target | None:
        """None for a target that has mistakes of its own."""
        if must_exist and name not in self._settings.targets:
            raise Mistake(f"there is no target {name!r}{suggest(name, self._settings.targets)}", "target")
        return self._targets.get(name)

    def _legs(
        self, route: RouteSettings, choice: Fallback, mask: Mask | None, at: tuple[Key, ...]
    ) -> tuple[Leg, Leg] | None:
        """One target's leg for calls that bring params, and its leg for calls that are an HTTP request."""
        with under(*at):
            target = self._target(choice.target)
        if target is None:
            return None
        protocol = target.protocol
        if not at and route.protocol and canonical_name(route.protocol) != target.settings.protocol:
            raise Mistake(f"its protocol differs from its target's, which is {target.settings.protocol}", "protocol")
        written = route.request if choice.request is None else choice.request
        if at:
            route = route.model_copy(update={"response": choice.response or route.response, "request": written})
        with under(*(at if choice.response else ()), "response"):
            shaper = Shaper(route.response or _PLAIN_RESPONSE, target.name, target.settings.timezone, mask)
        with under(*(at if choice.request is not None else ()), "request"):
            exchange = protocol.compile(validated(protocol.Request, written), route)
        secrets = secrets_in_request(written, self._source)
        timeout_ms = route.timeout_ms or target.settings.timeout_ms
        retries = target.settings.retries if route.retries is None else route.retries
        timeout = timeout_ms / 1000 if timeout_ms else DEFAULT_TIMEOUT_SECONDS
        logs_in = any(auth and auth.login for auth in (target.settings.auth, *target.settings.auth_by_agent.values()))
        leg = Leg(target, exchange, shaper, timeout, retries, secrets, not (route.reply or route.poll or logs_in))
        forwarding = protocol.forward(route) if written is None and not route.poll else None
        if forwarding is None:
            return leg, leg
        waits_as_long_as_the_agent = forwarding.relays and not timeout_ms
        return leg, replace(leg, exchange=forwarding, timeout=math.inf if waits_as_long_as_the_agent else timeout)


def _plan(settings: RouteSettings, legs: tuple[Leg, ...]) -> Plan:
    budget_ms = settings.budget_ms or legs[0].target.settings.budget_ms
    budget = budget_ms / 1000 if budget_ms else sum(leg.timeout for leg in legs)
    return Plan(legs, budget, settings.strategy == "healthiest")
