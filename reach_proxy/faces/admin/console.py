"""Serves the console's files. They hold no data, so they need no token; all that they show comes from the API."""

from __future__ import annotations

from pathlib import Path

from aiohttp import web

from reach_proxy.gateway import Pipeline

_FOLDER = Path(__file__).with_name("static")
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def routes(pipeline: Pipeline) -> list[web.RouteDef]:
    async def file(request: web.Request) -> web.StreamResponse:
        if pipeline.table.settings.admin.token is None:
            raise web.HTTPForbidden(text="The console is off, because 'admin.token' is not set.\n")
        name, kind = request.match_info.get("name", "index"), request.match_info.get("kind", "html")
        headers = {**_HEADERS, "Content-Type": f"{_TYPES[kind]}; charset=utf-8"}
        return web.FileResponse(_FOLDER / f"{name}.{kind}", headers=headers)

    async def home(_: web.Request) -> web.StreamResponse:
        raise web.HTTPFound("/")

    return [
        web.get("/", file),
        web.get("/console{slash:/?}", home),
        web.get("/static/{name:[a-z]+}.{kind:css|js|svg}", file),
    ]
