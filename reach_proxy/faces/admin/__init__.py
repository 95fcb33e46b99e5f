"""The admin listener: probes and metrics for anyone who can reach it, the console and its API for token holders."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aiohttp import web

from reach_proxy.faces.admin import api, console, probes
from reach_proxy.faces.admin.exchange import failures_as_json

if TYPE_CHECKING:
    from reach_proxy.faces.service import Service


def admin_application(service: Service) -> web.Application:
    application = web.Application(middlewares=[failures_as_json])
    application.add_routes(probes.routes(service))
    application.add_routes(console.routes(service.pipeline))
    application.add_subapp("/api", api.application(service.pipeline))
    if service.pipeline.table.settings.registration:
        from reach_proxy.faces.hub import Hub

        Hub(service).add_to(application)
    return application
