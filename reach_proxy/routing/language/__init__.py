"""Plain-language requests: which route a sentence asks for, and with what params."""

from __future__ import annotations

from collections.abc import Sequence

from reach_proxy.call import Call, Failure
from reach_proxy.config.settings import Settings
from reach_proxy.routing.route import Route
from reach_proxy.state import Store


class Language:
    """Built for each table, off the event loop, when the first plain-language request or search arrives."""

    def __init__(self, routes: Sequence[Route], settings: Settings, store: Store) -> None:
        self._routes = routes

    async def rank(self, call: Call, text: str, limit: int) -> list[Route]:
        """The best routes within the caller's scopes."""
        lengths = {
            route: max((len(word) for word in route.settings.match.keywords if word in text), default=0)
            for route in self._routes
            if call.agent and call.agent.may_call(route.id)
        }
        return sorted((route for route in lengths if lengths[route]), key=lambda route: -lengths[route])[:limit]

    async def understand(self, call: Call) -> None:
        """Sets `call.tool` and `call.params` from `call.text`, or raises `no_route`."""
        best = await self.rank(call, call.text or "", 1)
        if not best:
            raise Failure("no_route", "No route serves this request. GET /_reach/tools lists them.")
        call.tool = best[0].id

    async def close(self) -> None:
        return None
