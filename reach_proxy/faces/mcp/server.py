"""Answers one MCP message, whatever carried it.

Each message goes through exactly one of `Pipeline.identify` and `Pipeline.handle`, because a signature serves once.
"""

from __future__ import annotations

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping

from multidict import CIMultiDict

from reach_proxy import __version__
from reach_proxy.call import Call, Failure, HttpRequest, Result
from reach_proxy.faces.envelope import call_from
from reach_proxy.faces.mcp import search
from reach_proxy.faces.mcp.content import tool_result
from reach_proxy.faces.mcp.listing import listed
from reach_proxy.faces.mcp.messages import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    VERSIONS,
    WITH_HANDSHAKE,
    Message,
    ProtocolError,
    object_at,
)
from reach_proxy.gateway import Pipeline
from reach_proxy.values import JsonObject, as_text, fold, shorten

LIST_TTL_MS = 10_000
PROGRESS_SECONDS = 2.0
"""Progress turns an HTTP reply into an event stream, whose events some clients cap, so quick calls report none."""

_SERVER = {"name": "reach-proxy", "title": "Reach Proxy", "version": __version__}
_CAPABILITIES = {"tools": {"listChanged": False}}
_CACHING = {"ttlMs": LIST_TTL_MS, "cacheScope": "private"}
_HEADER_OF_OPTION = {
    "idempotencykey": "Idempotency-Key",
    "reach/idempotencykey": "Idempotency-Key",
    "reach/user": "X-AR-User",
    "reach/session": "X-AR-Session",
    "reach/timeoutms": "X-AR-Timeout-Ms",
    "reach/tags": "X-AR-Tags",
    "traceparent": "traceparent",
}

_log = logging.getLogger(__name__)


class Peer(ABC):
    """The client's end of one message. The methods raise `ConnectionError` if it has gone."""

    @abstractmethod
    async def reply(self, response: JsonObject, status: int = 200) -> None:
        """Returns when the response has been written."""

    @abstractmethod
    async def notify(self, notification: JsonObject) -> None: ...


def call_for(message: Message, origin: HttpRequest | None, fixed: Mapping[str, str]) -> Call:
    """Options come from `_meta` and from the `fixed` headers, which win."""
    options = {}
    for key, value in message.meta.items():
        if not key.startswith("io.") and value is not None and (header := _HEADER_OF_OPTION.get(fold(key))):
            options[header] = ",".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
    if origin and not options:
        return call_from(origin, "mcp")
    headers = CIMultiDict(options)
    headers.update(fixed)
    call = call_from(HttpRequest("POST", "", headers), "mcp")
    call.origin = origin
    return call


async def answer(pipeline: Pipeline, call: Call, message: Message, peer: Peer) -> None:
    """Replies to a request or a faulty message, and to a notification only if its sender is refused."""
    try:
        if message.method == "tools/call" and message.id is not None and not message.fault:
            await _call_tool(pipeline, call, message, peer)
            return
        await _identify(pipeline, call, message.fault)
        if message.id is not None:
            await peer.reply(message.result(await _describe_server(pipeline, call, message)))
    except ProtocolError as error:
        await peer.reply(message.error(error), error.status)
    except ConnectionError:
        raise
    except Exception:
        _log.exception("the MCP request of call %s failed inside the gateway", call.id)
        await peer.reply(message.error(ProtocolError(INTERNAL_ERROR, "The gateway failed. Tell an operator.")))


async def _identify(pipeline: Pipeline, call: Call, fault: ProtocolError | None = None) -> None:
    refusal = fault.as_failure() if fault else None
    call.refusal = refusal or call.refusal
    try:
        await pipeline.identify(call)
    except Failure as failure:
        raise (fault if fault and failure is refusal else ProtocolError.of(failure)) from None


async def _describe_server(pipeline: Pipeline, call: Call, message: Message) -> JsonObject:
    match message.method, message.is_stateless:
        case "tools/list", is_stateless:
            return {"tools": await _tools_for(pipeline, call), **(_CACHING if is_stateless else {})}
        case "server/discover", True:
            identity = {"io.modelcontextprotocol/serverInfo": _SERVER}
            return {"supportedVersions": VERSIONS, "capabilities": _CAPABILITIES, "_meta": identity, **_CACHING}
        case "initialize", False:
            wanted = message.params.get("protocolVersion")
            version = wanted if wanted in WITH_HANDSHAKE else WITH_HANDSHAKE[0]
            return {"protocolVersion": version, "capabilities": _CAPABILITIES, "serverInfo": _SERVER}
        case "ping", False:
            return {}
    # Before 2026-07-28, a 404 would tell the client that its session had ended.
    status = 404 if message.is_stateless else 200
    raise ProtocolError(METHOD_NOT_FOUND, f"This server has tools only, and no {shorten(message.method, 100)}.", status)


async def _tools_for(pipeline: Pipeline, call: Call) -> list[JsonObject]:
    routes = await pipeline.routes_for(call)
    if search.is_searching(pipeline, routes):
        return search.search_tools(pipeline, routes)
    return await asyncio.to_thread(lambda: [listed(route) for route in routes])


async def _call_tool(pipeline: Pipeline, call: Call, message: Message, peer: Peer) -> None:
    name, arguments = message.params.get("name"), object_at(message.params, "arguments")
    if not (name and isinstance(name, str)) or arguments is None:
        fault = ProtocolError(INVALID_PARAMS, "tools/call takes the tool's 'name' and an object of 'arguments'.", 200)
        await _identify(pipeline, call, fault)
        raise fault
    call.tool, call.params = name, arguments
    role = search.role_of(pipeline, name)
    if role in (search.SEARCH, search.DESCRIBE):
        await _identify(pipeline, call)
        await peer.reply(message.result(tool_result(await search.look_up(pipeline, call, role))))
        return
    if role:
        try:
            search.unwrap(pipeline, call, role)
        except Failure as failure:
            call.refusal = failure
    token = message.meta.get("progressToken")
    reporter = None if token is None else asyncio.create_task(_report_progress(call, token, peer))

    async def respond(_: Call, result: Result) -> None:
        if reporter:
            reporter.cancel()
        error = result.error
        if error and call.agent is None:
            await peer.reply(message.error(ProtocolError.of(error)), error.status)
        elif error and error.code == "no_route" and not role and name not in pipeline.table.router.by_id:
            await peer.reply(message.error(ProtocolError.of(error, INVALID_PARAMS)))
        else:
            await peer.reply(message.result(tool_result(result)))

    try:
        await pipeline.handle(call, respond)
    finally:
        if reporter:
            reporter.cancel()


async def _report_progress(call: Call, token: object, peer: Peer) -> None:
    """Says what a call waits for. Clients extend their timeouts on hearing it."""
    while True:
        await asyncio.sleep(PROGRESS_SECONDS)
        age = time.perf_counter() - call.started
        if call.agent is None:
            continue
        params = {"progressToken": token, "progress": round(age * 1000), "message": _waiting_for(call)}
        try:
            await peer.notify({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
        except ConnectionError:
            return


def _waiting_for(call: Call) -> str:
    if call.attempts:
        return f"Waiting for {call.attempts[-1].target}."
    return "Waiting for a person's approval." if call.steps[-1][0] == "approval" else "Waiting to be sent."
