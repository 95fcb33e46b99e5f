"""Keeps a general route from reaching, in any spelling, a path that a more specific route to its target claims."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import quote

from multidict import CIMultiDict

from reach_proxy.call import Call, Failure, HttpRequest
from reach_proxy.config.problems import Mistake
from reach_proxy.mapping.template import Text
from reach_proxy.routing.paths import EVERYTHING, Pattern, Tree, has_dot_segment, loosely, readings, segments_of
from reach_proxy.routing.route import Route
from reach_proxy.values import as_text

_METHOD_OVERRIDES = ("X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override")

_Claim = tuple[Route, Pattern]


class Claims:
    """For the routes to one target. Paths are compared as agents write them, and as the target gets them."""

    def __init__(self, routes: Sequence[Route]) -> None:
        self._order = {route: number for number, route in enumerate(routes)}
        self._as_written: Tree[_Claim] = Tree()
        self._as_sent: Tree[_Claim] = Tree()
        self._has_prefixes = any(route.settings.strip_prefix for route in routes)
        self._is_contested = len(routes) > 1 and any(route.pattern for route in routes)
        self._sent = {route: sent for route in routes if self._is_contested and (sent := _sent_pattern(route))}
        for route in routes:
            if pattern := route.pattern:
                self._as_written.place_for(loosely(pattern.segments), pattern.is_prefix).append((route, pattern))
            if route.pattern and route.forward.forwards and (sent := self._sent.get(route)):
                self._as_sent.place_for(loosely(sent.segments), sent.is_prefix).append((route, sent))

    def rivals(self, call: Call, route: Route) -> Iterator[tuple[Route, str]]:
        """Each more specific route that would serve the call if its tags and `when` hold, with the path."""
        request = call.request
        if request and call.plan.forwards and has_dot_segment(request.path):
            _check_stays_inside(route, request.path)
        if not self._is_contested:
            return
        has_own_request = route.settings.request is not None
        if request is None and route.pattern and not (route.pattern.is_prefix and has_own_request):
            request = _request_for(route.pattern, call, next(iter(route.settings.match.methods), "POST"))
        if request and (route.pattern or call.plan.forwards):
            yield from self._among(self._as_written, route, route.pattern or EVERYTHING, request)
        if (sent := self._sent.get(route)) is None:
            return
        if has_own_request and (made := _request_for(sent, call, _method_of(route))):
            yield from self._among(self._as_sent, route, sent, made)
        elif request and self._has_prefixes:
            yield from self._among(self._as_sent, route, sent, request, skip=_prefix_length(route))

    def _among(
        self, claims: Tree[_Claim], route: Route, own: Pattern, request: HttpRequest, skip: int = 0
    ) -> Iterator[tuple[Route, str]]:
        for reading in readings(request.path):
            for rival, theirs in claims.find((reading or [])[skip:]):
                is_narrower = rival is not route and self._specificity(rival, theirs) < self._specificity(route, own)
                if is_narrower and _would_serve(rival, request):
                    yield rival, request.path

    def _specificity(self, route: Route, pattern: Pattern) -> tuple[tuple[int, ...], bool, bool, float]:
        """Lower is more specific. Among routes that `when` tells apart, the first that holds wins."""
        return pattern.rank, not route.hosts, not route.methods, self._order[route] if route.when else math.inf


def _prefix_length(route: Route) -> int:
    return len(loosely(segments_of(route.settings.strip_prefix or "")))


def _sent_pattern(route: Route) -> Pattern | None:
    """The paths that the target can get from this route, if the caller has any say in them."""
    request, pattern, skip = route.settings.request, route.pattern or EVERYTHING, _prefix_length(route)
    if request is None:
        return Pattern("/" + "/".join(pattern.text.split("/")[skip + 1 :])) if skip else pattern
    try:
        own = Pattern("/" + str(request.get("path") or "").partition("?")[0].lstrip("/"))
    except Mistake:
        return None
    return own if own.names else None


def _method_of(route: Route) -> str:
    return str(route.settings.request.get("method") or ("GET" if route.effect == "read" else "POST")).upper()


def _request_for(pattern: Pattern, call: Call, method: str) -> HttpRequest | None:
    """The request that the call's params stand for. None if one is missing, which fails the call anyway."""
    try:
        path = Text(pattern.text.removesuffix("*"))(call.params, lambda _, value: quote(as_text(value), safe=""))
    except Failure:
        return None
    return HttpRequest(method, path, CIMultiDict())


def _check_stays_inside(route: Route, path: str) -> None:
    pattern = route.pattern or EVERYTHING
    prefix = max(loosely(pattern.segments), loosely(segments_of(route.settings.strip_prefix or "")), key=len)
    is_inside = all(reading is not None and reading[: len(prefix)] == prefix for reading in readings(path))
    if not (is_inside and pattern.is_prefix):
        raise Failure("forbidden", f"The '..' in the path leads outside the route {route.id}.")


def _would_serve(rival: Route, request: HttpRequest) -> bool:
    methods = [request.method, *(request.headers.get(name, "").upper() for name in _METHOD_OVERRIDES)]
    methods += ["GET"] if request.method == "HEAD" and rival.forward.forwards else []
    return any(rival.serves(replace(request, method=method)) for method in methods if method)
