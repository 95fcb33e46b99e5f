"""`/health`, `/ready` and `/metrics`, which need no token."""

from __future__ import annotations

import asyncio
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

    one_at_a_time = asyncio.Lock()

    async def metrics(_: web.Request) -> web.Response:
        async with one_at_a_time:
            service.pipeline.recorder.flush()
            page = await asyncio.to_thread(
                _metrics_page, service, service.pipeline.cache.size, len(asyncio.all_tasks())
            )
        return web.Response(body=page, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    return [web.get("/health", health), web.get("/ready", ready), web.get("/metrics", metrics)]


def _metrics_page(service: Service, cache_bytes: int, tasks: int) -> bytes:
    from reach_proxy.faces.admin.metrics import page

    return page(service, cache_bytes, tasks)
