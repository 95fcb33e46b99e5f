"""A node's connection to one hub: it dials, offers the routes, and answers the calls that come back."""

from __future__ import annotations

import asyncio
import logging
import math
import random
import ssl
from contextlib import suppress
from functools import partial

import aiohttp
import msgspec
from yarl import URL

from reach_proxy.call import Call, Failure, Result
from reach_proxy.config.settings import AgentSettings
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.inbound import parse_object
from reach_proxy.policy.agents import Agent
from reach_proxy.protocols.node import wire
from reach_proxy.routing.route import Route
from reach_proxy.values import encode, sized

FIRST_BACKOFF_SECONDS = 0.25
LONGEST_BACKOFF_SECONDS = 10.0
MAX_CALLS = 1000
"""From one hub at once."""

_IN_TRANSIT_SECONDS = 0.25
_FACTS = ("fields", "question", "approval_id", "upstream_status", "detail")
_ANY_CALLER = AgentSettings(asserts_user=True)

_log = logging.getLogger(__name__)


def hub_url(text: str) -> URL:
    """Raises `ValueError`. A path is the prefix under which an ingress serves the hub's admin listener."""
    url = URL(text if "://" in text else f"http://{text}")
    if url.scheme not in ("http", "https", "ws", "wss") or not url.host or url.user:
        raise ValueError("should look like https://HOST:PORT")
    return url.with_path(url.path.rstrip("/").removesuffix(wire.NODES_PATH) + wire.NODES_PATH)


def hello_of(name: str, pipeline: Pipeline) -> wire.Hello:
    """It compiles every imported schema, so keep it off the event loop."""
    table = pipeline.table
    for route in table.routes:
        if route.job:
            _log.warning("%s is not offered: put its 'poll' on a route of the hub, which keeps the jobs", route.id)
    offers = [_offer_of(route) for route in table.routes if not route.settings.poll]
    return wire.Hello(name, offers, table.settings.limits.request_bytes)


def _offer_of(route: Route) -> wire.Offer:
    settings = route.settings
    return wire.Offer(
        route.id,
        "read" if route.effect == "read" else "write",
        math.ceil(route.invoke.budget * 1000),
        route.input_schema,
        settings.description,
        settings.unknown_params,
        tuple(settings.match.keywords),
        tuple(settings.match.examples),
    )


class Uplink:
    """One hub, to which it stays connected until `stop`."""

    def __init__(
        self,
        pipeline: Pipeline,
        hello: wire.Hello,
        url: URL,
        token: str,
        tls: ssl.SSLContext | None = None,
        proxy: str | None = None,
    ) -> None:
        self.is_connected = False
        self._pipeline = pipeline
        self._hello = hello
        self._offered = {offer.id for offer in hello.routes}
        self._hub = url.origin()
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=wire.GREETING_SECONDS))
        self._dial = partial(
            self._session.ws_connect,
            url,
            headers={"Authorization": f"Bearer {token}"},
            heartbeat=wire.HEARTBEAT_SECONDS,
            max_msg_size=hello.max_bytes + wire.FRAME_OVERHEAD,
            ssl=tls or True,
            proxy=proxy,
        )
        self._socket: aiohttp.ClientWebSocketResponse | None = None
        self._max_bytes = 0
        self._calls: dict[int, asyncio.Task[None]] = {}
        self._is_leaving = False
        self._backoff = FIRST_BACKOFF_SECONDS
        self._task = asyncio.create_task(self._keep_connected())

    async def _keep_connected(self) -> None:
        while not self._is_leaving:
            reason = await self._connect()
            pause = self._backoff * random.uniform(0.5, 1)
            _log.warning("no connection to %s: %s; trying again in %.1f s", self._hub, reason, pause)
            await asyncio.sleep(pause)
            self._backoff = min(2 * self._backoff, LONGEST_BACKOFF_SECONDS)

    async def _connect(self) -> str:
        """Serves one connection, and says why it ended."""
        try:
            async with self._dial() as socket:
                return await self._serve(socket)
        except aiohttp.WSServerHandshakeError as error:
            causes = {401: "it refused the token", 404: "it is no admin listener with 'registration' set"}
            return causes.get(error.status, f"it answered with status {error.status}")
        except aiohttp.ClientHttpProxyError as error:
            return f"the proxy answered with status {error.status}"
        except (aiohttp.ClientError, OSError, msgspec.DecodeError) as error:
            return str(error) or "no answer in time"

    async def _serve(self, socket: aiohttp.ClientWebSocketResponse) -> str:
        self._socket = socket
        try:
            await socket.send_bytes(encode(self._hello))
            async for message in socket:
                if message.type is not aiohttp.WSMsgType.BINARY:
                    return str(message.data)
                match wire.from_hub(message.data):
                    case wire.Request() as request:
                        answering = self._answer(socket, request, has_room=len(self._calls) < MAX_CALLS)
                        self._calls[request.id] = task = asyncio.create_task(answering)
                        task.add_done_callback(partial(_forget, self._calls, request.id))
                    case wire.Cancel(id=request_id) if request_id in self._calls:
                        self._calls[request_id].cancel()
                    case wire.Welcome() as welcome:
                        self._welcomed(welcome)
                    case wire.Refusal(reason=reason):
                        return f"it turned this node away: {reason}"
            return "the connection ended"
        finally:
            # As when any caller leaves, reads stop and writes run to their end.
            for task in self._calls.values():
                task.cancel()
            self.is_connected, self._socket, self._calls = False, None, {}

    def _welcomed(self, welcome: wire.Welcome) -> None:
        self.is_connected, self._max_bytes, self._backoff = True, welcome.max_bytes, FIRST_BACKOFF_SECONDS
        _log.info("connected to %s as %s, with %d routes", self._hub, self._hello.name, len(self._offered))
        for route, reason in welcome.refused.items():
            _log.warning("%s does not list %s as a tool: %s", self._hub, route, reason)

    async def _answer(self, socket: aiohttp.ClientWebSocketResponse, request: wire.Request, has_room: bool) -> None:
        async def respond(call: Call, result: Result) -> None:
            await socket.send_bytes(encode(self._outcome_of(request, call, result)))

        call = self._call_of(request)
        try:
            self._check(request, has_room)
            call.params = await sized(len(request.params), parse_object, bytes(request.params))
        except Failure as failure:
            call.refusal = failure
        with suppress(ConnectionError):
            await self._pipeline.handle(call, respond)

    def _call_of(self, request: wire.Request) -> Call:
        """The caller keeps its name, so that no cached answer or write record is shared between the hub's agents."""
        return Call(
            "node",
            tool=request.route,
            tags=request.tags,
            agent_name=request.agent,
            agent=None if self._pipeline.table.settings.agents else Agent(request.agent, _ANY_CALLER),
            user=request.user,
            session=request.session,
            idempotency_key=request.idempotency_key,
            timeout_ms=request.timeout_ms,
            traceparent=request.traceparent,
            only_encodes=True,
        )

    def _check(self, request: wire.Request, has_room: bool) -> None:
        name = self._hello.name
        if request.route not in self._offered:
            raise Failure("no_route", f"The node {name} does not offer {request.route}.")
        if self._is_leaving:
            raise Failure("unavailable", f"The node {name} is stopping, so nothing was sent. Try again later.")
        if not has_room:
            raise Failure("rate_limited", f"The node {name} has {MAX_CALLS} calls running.", retry_after=1)

    def _outcome_of(self, request: wire.Request, call: Call, result: Result) -> wire.Outcome:
        data, error, meta = encode(result.data), result.error, result.meta
        if len(data) > self._max_bytes:
            too_large = Failure.too_large("The result", self._max_bytes)
            return wire.Outcome(request.id, fault=wire.Fault(too_large.code, too_large.message, sent=True))
        if error:
            facts = {name: error.facts.get(name) for name in _FACTS}
            sent = any(attempt.sent for attempt in call.attempts)
            retry_after = error.retry_after and min(error.retry_after, 86_400)
            return wire.Outcome(request.id, fault=wire.Fault(error.code, error.message, sent, retry_after, **facts))
        source = None if result.source == "live" else meta["source"]
        return wire.Outcome(
            request.id, msgspec.Raw(data), None, source, meta.get("age_ms"), meta.get("truncated"), call.dropped
        )

    async def stop(self, grace: float | None) -> None:
        """Tells the hub to send no more, and gives running calls `grace` seconds, or with None their budgets."""
        self._is_leaving = True
        with suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(grace):
                if self._socket:
                    await self._socket.send_bytes(encode(wire.Leaving()))
                    # Calls that were already on their way are turned back, so that they can go to another node.
                    await asyncio.sleep(_IN_TRANSIT_SECONDS)
                while self._calls:
                    await asyncio.wait(self._calls.values())
        self._task.cancel()
        await asyncio.wait([self._task])
        await self._session.close()


def _forget(calls: dict[int, asyncio.Task[None]], request_id: int, _: asyncio.Task[None]) -> None:
    calls.pop(request_id, None)
