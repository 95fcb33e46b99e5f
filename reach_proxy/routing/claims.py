"""Keeps a general route from reaching, in any spelling, a path that a more specific route to its target claims."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reach_proxy.call import Failure, HttpRequest
from reach_proxy.routing.paths import Pattern, Tree, has_dot_segment, loosely, readings, segments_of
from reach_proxy.routing.route import Route

_EVERYTHING = Pattern("/*")
_METHOD_OVERRIDES = ("X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override")

_Claim = tuple[Route, Pattern]


def _prefix_length(route: Route) -> int:
    return len(loosely(segments_of(route.settings.strip_prefix or "")))


def _beyond_prefix(route: Route) -> Pattern:
    pattern = route.pattern or _EVERYTHING
    return Pattern("/" + pattern.text.split("/", _prefix_length(route) + 1)[-1]) if _prefix_length(route) else pattern


def _specificity(route: Route, pattern: Pattern) -> tuple[tuple[int, ...], bool, bool, bool]:
    """Lower is more specific."""
    return pattern.rank, not route.hosts, not route.methods, route.when is None


class Claims:
    """For the routes to one target. Paths are compared as agents write them, and as the target gets them."""

    def __init__(self, routes: Sequence[Route]) -> None:
        self._as_written: Tree[_Claim] = Tree()
        self._as_sent: Tree[_Claim] | None = Tree() if any(route.settings.strip_prefix for route in routes) else None
        self._sent_patterns = {route.id: _beyond_prefix(route) for route in routes} if self._as_sent else {}
        with_paths = [(route, route.pattern) for route in routes if route.pattern]
        self._is_contested = len(routes) > 1 and bool(with_paths)
        for route, pattern in with_paths:
            self._as_written.place_for(loosely(pattern.segments), pattern.is_prefix).append((route, pattern))
            if self._as_sent and route.forward.forwards:
                sent = self._sent_patterns[route.id]
                self._as_sent.place_for(loosely(sent.segments), sent.is_prefix).append((route, sent))

    def rivals(self, route: Route, request: HttpRequest) -> Iterator[Route]:
        """The more specific routes that would serve the request, before their tags and `when` are looked at."""
        path, own = request.path, route.pattern or _EVERYTHING
        climbs = has_dot_segment(path)
        if not climbs and not self._is_contested:
            return
        for reading in readings(path):
            if reading is None or (climbs and not _stays_inside(route, own, reading)):
                raise Failure("forbidden", f"The '..' in the path leads outside the route {route.id}.")
            found = [(rival, pattern, own) for rival, pattern in self._as_written.find(reading)]
            if self._as_sent and route.forward.forwards:
                sent = self._sent_patterns[route.id]
                found += [
                    (rival, pattern, sent) for rival, pattern in self._as_sent.find(reading[_prefix_length(route) :])
                ]
            for rival, theirs, ours in found:
                if (
                    rival is not route
                    and _specificity(rival, theirs) < _specificity(route, ours)
                    and _would_serve(rival, request)
                ):
                    yield rival


def _stays_inside(route: Route, pattern: Pattern, reading: list[str]) -> bool:
    literal = [(at, text) for at, text in enumerate(loosely(pattern.segments)) if "{" not in text]
    literal += enumerate(loosely(segments_of(route.settings.strip_prefix or "")))
    return pattern.is_prefix and not pattern.names and all(reading[at : at + 1] == [text] for at, text in literal)


def _would_serve(rival: Route, request: HttpRequest) -> bool:
    methods = [request.method, *(request.headers.get(name, "").upper() for name in _METHOD_OVERRIDES)]
    methods += ["GET"] if request.method == "HEAD" and rival.forward.forwards else []
    return any(rival.serves(replace(request, method=method)) for method in methods if method)
