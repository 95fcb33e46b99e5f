"""Calls a gateway that runs elsewhere."""

from __future__ import annotations

import asyncio
import ssl
from decimal import Decimal
from urllib.parse import quote, urlencode

import msgspec
from aiohttp import ClientResponse

from reach_proxy.call import Failure, Result
from reach_proxy.faces.remote import Remote
from reach_proxy.sdk.caller import Caller, Format
from reach_proxy.values import Json, JsonObject

GRACE_SECONDS = 5
"""How long past a call's `timeout_ms` the gateway's own answer is waited for."""


class _Envelope(msgspec.Struct):
    success: bool
    data: Json
    error: JsonObject | None
    meta: JsonObject


class _Tools(msgspec.Struct):
    tools: list[JsonObject]


_read_envelope = msgspec.json.Decoder(_Envelope, float_hook=Decimal).decode
_read_tools = msgspec.json.Decoder(_Tools).decode


class Client(Caller):
    """`url` is where the gateway listens. `key` and `signing_secret` are the agent's. No call is ever repeated."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:8080",
        *,
        key: str | None = None,
        signing_secret: str | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        super().__init__(_OverHttp(Remote(url, key, signing_secret, tls)))


class _OverHttp:
    uses_thread_pools = False

    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    async def call(self, tool: str, body: bytes, headers: dict[str, str]) -> Result:
        return await self._post(f"tools/{quote(tool or ' ', safe='')}", body, headers)

    async def ask(self, body: bytes, headers: dict[str, str]) -> Result:
        return await self._post("ask", body, headers)

    async def tools(self, query: str | None, limit: int | None, vendor: Format | None) -> list[JsonObject]:
        asked = {"q": query, "limit": limit, "format": vendor}
        encoded = urlencode({name: value for name, value in asked.items() if value is not None})
        async with self._remote.request("GET", f"tools?{encoded}".rstrip("?"), b"", {}) as reply:
            body = await reply.read()
        try:
            return _read_tools(body).tools
        except msgspec.MsgspecError:
            raise self._result_of(reply, body).error or self._remote.stranger(reply.status) from None

    async def _post(self, path: str, body: bytes, headers: dict[str, str]) -> Result:
        timeout_ms = headers.get("X-AR-Timeout-Ms", "")
        try:
            async with (
                asyncio.timeout(int(timeout_ms) / 1000 + GRACE_SECONDS if timeout_ms.isdecimal() else None),
                self._remote.request("POST", path, body, headers) as reply,
            ):
                return self._result_of(reply, await reply.read())
        except TimeoutError:
            return Result.of(self._remote.no_answer("time ran out"))
        except Failure as failure:
            return Result.of(failure)

    def _result_of(self, reply: ClientResponse, body: bytes) -> Result:
        try:
            envelope = _read_envelope(body)
            error = None if envelope.success else Failure.from_json(envelope.error or {})
        except (msgspec.MsgspecError, TypeError):
            return Result.of(self._remote.stranger(reply.status))
        if error and (pause := reply.headers.get("Retry-After", "")).isdecimal():
            error.retry_after = int(pause)
        meta = envelope.meta
        return Result(envelope.data, error, meta.get("target"), meta.get("source"), meta, pending=reply.status == 202)

    async def close(self) -> None:
        await self._remote.close()
