"""`/health` and `/ready`, which need no token."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aiohttp import web

if TYPE_CHECKING:
    from reach_proxy.faces.service import Service


def routes(service: Service) -> list[web.RouteDef]:
    async def health(_: web.Request) -> web.Response:
        return web.json_response({"status": "alive"})

    async def ready(_: web.Request) -> web.Response:
        """Targets play no part: a sidecar that turned unready with one would take its whole pod out of service."""
        if service.is_ready:
            return web.json_response({"status": "ready"})
        return web.json_response({"status": "not ready"}, status=503)

    return [web.get("/health", health), web.get("/ready", ready)]
