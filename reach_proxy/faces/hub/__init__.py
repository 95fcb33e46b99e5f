"""The hub, on the admin listener: nodes connect to it and services register with it, by `registration.token`."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from aiohttp import WSMsgType, web
from aiohttp.typedefs import Handler

from reach_proxy.call import Failure
from reach_proxy.config.services import ServiceSettings
from reach_proxy.faces.admin.exchange import bears, body_as, json_response
from reach_proxy.faces.hub.registry import NODE_LEASE_SECONDS, Registry
from reach_proxy.protocols.node import wire
from reach_proxy.protocols.node.links import Link
from reach_proxy.values import encode

if TYPE_CHECKING:
    from reach_proxy.faces.service import Service

REFRESH_SECONDS = 1.0

_log = logging.getLogger(__name__)


class Hub:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._pipeline = service.pipeline
        self._registry = Registry(service.pipeline, self._own_ports)
        self._sockets: dict[web.WebSocketResponse, web.Request] = {}

    def add_to(self, application: web.Application) -> None:
        application.router.add_post("/services/register", self._guarded(self._register))
        application.router.add_delete("/services/{name}", self._guarded(self._deregister))
        application.router.add_get(wire.NODES_PATH, self._guarded(self._connect))
        application.cleanup_ctx.append(self._running)

    def _own_ports(self) -> set[int]:
        return {listener.port for listener in (self._service.listen, self._service.admin_listen) if listener}

    async def _running(self, _: web.Application) -> AsyncIterator[None]:
        await self._registry.refresh()
        keeping = asyncio.create_task(self._keep_up())
        yield
        keeping.cancel()

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            for request in self._sockets.values():
                if not self._has_token(request) and request.transport:
                    request.transport.abort()
            try:
                if self._service.is_ready:
                    await self._registry.refresh()
            except Exception:
                _log.exception("the registrations could not be applied")

    def _has_token(self, request: web.Request) -> bool:
        registration = self._pipeline.table.settings.registration
        return registration is not None and bears(request, registration.token)

    def _guarded(self, handler: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            if not self._has_token(request):
                raise Failure("unauthenticated", "Send 'registration.token' as the bearer token.")
            if not self._service.is_ready:
                raise Failure("unavailable", "The gateway is starting or stopping. Try again later.")
            return await handler(request)

        return guarded

    async def _register(self, request: web.Request) -> web.Response:
        service = await body_as(ServiceSettings, request)
        routes = await self._registry.register(service)
        return json_response({"name": service.name, "routes": routes, "lease_ms": service.lease_ms})

    async def _deregister(self, request: web.Request) -> web.Response:
        if not await self._registry.deregister(name := request.match_info["name"]):
            raise Failure("no_route", "No service with that name is registered.")
        return json_response({"name": name, "routes": []})

    async def _connect(self, request: web.Request) -> web.WebSocketResponse:
        limit = self._pipeline.table.settings.limits.reply_bytes
        socket = web.WebSocketResponse(
            heartbeat=wire.HEARTBEAT_SECONDS, max_msg_size=limit + wire.FRAME_OVERHEAD, compress=False
        )
        await socket.prepare(request)
        self._sockets[socket] = request
        try:
            hello = await socket.receive(wire.GREETING_SECONDS)
            if hello.type is WSMsgType.BINARY:
                await self._serve(Link(await asyncio.to_thread(wire.read_hello, hello.data), socket), socket, limit)
        except (msgspec.DecodeError, ValueError, RecursionError, ArithmeticError, Failure) as error:
            _log.warning("a node at %s was turned away: %s", request.remote, error)
            with suppress(ConnectionError):
                await socket.send_bytes(encode(wire.Refusal(str(error))))
        except (ConnectionError, TimeoutError):
            pass
        finally:
            del self._sockets[socket]
        return socket

    async def _serve(self, link: Link, socket: web.WebSocketResponse, limit: int) -> None:
        renewing = asyncio.create_task(self._keep_renewing(link))
        try:
            refused = await self._registry.admit(link)
            await socket.send_bytes(encode(wire.Welcome(limit, refused)))
            _log.info("node %s connected, with %d routes", link.name, len(link.offers))
            async for message in socket:
                if message.type is not WSMsgType.BINARY:
                    break
                if isinstance(frame := wire.from_node(message.data), wire.Outcome):
                    link.answer(frame)
                else:
                    self._registry.links.discard(link)
        finally:
            renewing.cancel()
            self._registry.dismiss(link)
            link.ended()
            _log.info("node %s disconnected", link.name)

    async def _keep_renewing(self, link: Link) -> None:
        while True:
            await asyncio.sleep(NODE_LEASE_SECONDS / 10)
            await self._registry.renew(link)
