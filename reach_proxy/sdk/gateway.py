"""Runs the pipeline in this process."""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from multidict import CIMultiDict

from reach_proxy.call import Call, Failure, HttpRequest, Result
from reach_proxy.compile import Table, compile_table
from reach_proxy.config.loader import Source, load
from reach_proxy.config.problems import ConfigError
from reach_proxy.config.tree import NOWHERE, Section, as_json
from reach_proxy.faces.envelope import call_from
from reach_proxy.faces.tools import tool_format
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.inbound import parse_object
from reach_proxy.protocols.python.functions import name_of
from reach_proxy.sdk.caller import Caller, Format
from reach_proxy.state import StoreError, open_store
from reach_proxy.values import JsonObject, decode, encode, sized

FUNCTIONS_TARGET = "python"


class Gateway(Caller):
    """`config` is a YAML file, a folder of them, or the same keys as a mapping. Raises `ConfigError` for mistakes.

    Each of `tools` becomes a route of its own name, to the target `python`. Calls are made as `agent`.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        *,
        tools: Iterable[Callable[..., Any]] = (),
        agent: str | None = None,
        state_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        source = load(Path(config)) if isinstance(config, (str, os.PathLike)) else Source(_section(config or {}))
        if functions := tuple(tools):
            _add_functions(source.tree, functions)
        table = compile_table(source, {"state_dir": None if state_dir is None else Path(state_dir).absolute()})
        table.agents.require(agent)
        super().__init__(_InProcess(table, agent))


class _InProcess:
    uses_thread_pools = True

    def __init__(self, table: Table, agent: str | None) -> None:
        try:
            self._store = open_store(table.settings)
        except StoreError as error:
            raise ConfigError([str(error)]) from None
        self._table = table
        self._agent = agent
        self._started: Pipeline | None = None

    @property
    def _pipeline(self) -> Pipeline:
        """Made on the loop that it is to run on."""
        self._started = self._started or Pipeline(self._table, self._store)
        return self._started

    def _new_call(self, headers: dict[str, str]) -> Call:
        call = call_from(HttpRequest("POST", "", CIMultiDict(headers)), "sdk")
        call.origin, call.agent_name, call.only_encodes = None, self._agent, False
        return call

    async def call(self, tool: str, body: bytes, headers: dict[str, str]) -> Result:
        call = self._new_call(headers)
        call.tool = tool or " "
        try:
            call.params = await self._read(body)
        except Failure as failure:
            call.refusal = failure
        return await self._pipeline.handle(call)

    async def ask(self, body: bytes, headers: dict[str, str]) -> Result:
        call = self._new_call(headers)
        call.text = decode(body)["text"]
        if not (isinstance(call.text, str) and call.text.strip()):
            call.text, call.refusal = None, Failure("bad_request", "'text' is empty. Say what you want in it.")
        return await self._pipeline.handle(call)

    async def _read(self, body: bytes) -> JsonObject:
        if len(body) > (limit := self._table.settings.limits.request_bytes):
            raise Failure.too_large("The request's body", limit)
        return await sized(len(body), parse_object, body)

    async def tools(self, query: str | None, limit: int | None, vendor: Format | None) -> list[JsonObject]:
        form = tool_format(vendor or "mcp")
        await self._pipeline.identify(call := self._new_call({}))
        routes = await self._pipeline.routes_for(call, query, limit)
        # With floats, which the vendors' clients can serialise.
        return await asyncio.to_thread(lambda: [json.loads(encode(form(route.tool))) for route in routes])

    async def close(self) -> None:
        if self._started:
            await self._started.close(self._table.settings.shutdown_grace_ms / 1000)


def _section(config: Mapping[str, Any]) -> Section:
    if not isinstance(config, Mapping):
        raise TypeError("config is a path or a mapping; give functions as tools=[...]")
    section = Section(NOWHERE)
    section.update(as_json(dict(config)))
    return section


def _add_functions(tree: dict[str, Any], functions: tuple[Callable[..., Any], ...]) -> None:
    """A function that a written route calls gets no route beside it, which would be a way round that one's policy."""
    target = _mapping_at(_mapping_at(tree, "targets"), FUNCTIONS_TARGET)
    routed = set(_operations_called(tree.get("routes")))
    names = [name for name in map(name_of, functions) if name not in routed]
    overrides = {name: {"id": name} for name in names}
    written = _mapping_at(target, "overrides")
    for pattern in written:
        overrides[pattern] = overrides.pop(pattern, {}) | _mapping_at(written, pattern)
    target.update(protocol="python", functions=functions, overrides=overrides)
    target.setdefault("expose", names)


def _mapping_at(holder: dict[str, Any], key: str) -> dict[str, Any]:
    holder[key] = mapping = holder.get(key) or {}
    if not isinstance(mapping, dict):
        raise ConfigError([f"{key}: should be a mapping"])
    return mapping


def _operations_called(routes: object) -> Iterable[str]:
    for route in routes if isinstance(routes, list) else ():
        if isinstance(route, dict) and route.get("target") == FUNCTIONS_TARGET:
            request = route.get("request")
            yield str((request.get("operation") if isinstance(request, dict) else None) or route.get("id"))
