"""Chooses a call's route: by tool name, by intent, or by path."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from reach_proxy.call import Call, Failure
from reach_proxy.config.tree import suggest
from reach_proxy.routing.claims import Claims
from reach_proxy.routing.cleaning import cleaned_for
from reach_proxy.routing.paths import Tree, segments_of
from reach_proxy.routing.route import Route
from reach_proxy.values import shorten


class Router:
    def __init__(self, routes: Sequence[Route], request_limit: int) -> None:
        self.by_id = {route.id: route for route in routes}
        self._limit = request_limit
        self._by_intent: dict[str, list[Route]] = {}
        self._by_path: Tree[Route] = Tree()
        by_target = defaultdict(list)
        for route in routes:
            by_target[route.settings.target].append(route)
            for intent in dict.fromkeys((route.id, *route.settings.match.intents)):
                self._by_intent.setdefault(intent, []).append(route)
            if route.pattern:
                _insert(self._by_path.place_for(route.pattern.segments, route.pattern.is_prefix), route)
            elif route.hosts:
                _insert(self._by_path.place_for((), is_prefix=True), route)
        self._claims = {target: Claims(its_routes) for target, its_routes in by_target.items()}

    async def choose(self, call: Call) -> Route | None:
        """Fills in the call's route, plan and effect. None only when nothing is named and no path matches."""
        request, name = call.request, call.tool or call.intent
        segments = segments_of(request.path) if request else []
        if call.tool:
            candidates = [self.by_id[call.tool]] if call.tool in self.by_id else []
        else:
            candidates = self._by_intent.get(name, []) if name else self._by_path.find(segments) if request else []
        for route in candidates:
            path_params = route.pattern.match(segments) if request and route.pattern else {}
            if path_params is None or (request and not route.serves(request)) or not route.tags <= call.tags:
                continue
            if route.when is None or await self._holds(route, call, path_params):
                call.route, call.path_params = route, path_params
                call.plan = route.forward if request else route.invoke
                call.effect = route.effect_of(call)
                call.note("route", f"by {'name' if call.tool else 'intent' if name else 'path'}{_conditions(route)}")
                return route
        if name:
            raise self._no_route(call, name, candidates)
        return None

    async def _holds(self, route: Route, call: Call, path_params: dict[str, str]) -> bool:
        if route.when is None:
            return True
        return route.when.holds((await cleaned_for(route, call, path_params, self._limit)).params)

    async def check_claims(self, call: Call, route: Route) -> None:
        """Naming a route, or spelling a path oddly, gets round no other route."""
        for rival, path in self._claims[route.settings.target].rivals(call, route):
            path_params = rival.pattern.match(segments_of(path)) if rival.pattern else {}
            # When the path is spelled oddly its params cannot be read, so the rival's `when` is taken to hold.
            if rival.tags <= call.tags and (path_params is None or await self._holds(rival, call, path_params)):
                raise Failure("forbidden", f"This path belongs to a narrower route than {route.id}. Call that one.")

    def _no_route(self, call: Call, name: str, candidates: list[Route]) -> Failure:
        def in_scope(route: Route) -> bool:
            return call.agent is not None and call.agent.may_call(route.id)

        if wants := [_wants(route) for route in candidates if in_scope(route)]:
            return Failure("no_route", f"{name!r} does not serve this call. It needs {', or '.join(wants)}.")
        known = [intent for intent, routes in self._by_intent.items() if any(map(in_scope, routes))]
        known = [intent for intent in known if intent in self.by_id] if call.tool else known
        hint = suggest(name[:100], known) or "; GET /_reach/tools lists them"
        return Failure("no_route", f"There is no {'tool' if call.tool else 'intent'} {shorten(name, 100)!r}{hint}")


def _insert(routes: list[Route], route: Route) -> None:
    """In the order written, except that a route narrowed by host or method goes before a wider, unconditional one."""

    def breadth(each: Route) -> tuple[bool, bool]:
        return not each.hosts, not each.methods

    wider = (
        at for at, other in enumerate(routes) if not (other.tags or other.when) and breadth(other) > breadth(route)
    )
    routes.insert(next(wider, len(routes)), route)


def _conditions(route: Route) -> str:
    if not route.tags and route.when is None:
        return ""
    return f", with {' and '.join([*sorted(route.tags), *([route.when.text] if route.when else [])])}"


def _wants(route: Route) -> str:
    match = route.settings.match
    wants = {
        "the method": " or ".join(match.methods),
        "the path": match.path,
        "the host": " or ".join(match.host),
        "the tags": ", ".join(match.tags),
        "params for which": match.when,
    }
    return " and ".join(f"{label} {value}" for label, value in wants.items() if value)
