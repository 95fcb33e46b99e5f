"""POSTs to an OpenAI-compatible endpoint."""

from __future__ import annotations

import asyncio

import aiohttp
from yarl import URL

from reach_proxy.call import Failure, collect
from reach_proxy.values import JsonObject, encode

MAX_REPLY_BYTES = 16 * 1024 * 1024
_MAX_CONNECTIONS = 32


class NoAnswer(Exception):
    """Says why, without the address, the key or anything that the endpoint sent."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class ModelServer:
    def __init__(self, address: str, path: str, api_key: str | None) -> None:
        base = URL(address)
        prefix = base.path.rstrip("/").removesuffix(path) or "/v1"
        self._url = base.with_path(prefix + path, keep_query=True)
        self._headers = {"Content-Type": "application/json"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key}"
        self._session: aiohttp.ClientSession | None = None

    async def post(self, body: JsonObject, seconds: float) -> bytes:
        if self._session is None:
            connector = aiohttp.TCPConnector(limit=_MAX_CONNECTIONS)
            self._session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        try:
            async with (
                asyncio.timeout(seconds),
                self._session.post(self._url, data=encode(body), headers=self._headers, allow_redirects=False) as reply,
            ):
                if reply.status != 200:
                    raise NoAnswer(f"it answered with status {reply.status}", reply.status)
                return await collect(reply.content.iter_any(), MAX_REPLY_BYTES, "The reply")
        except TimeoutError:
            raise NoAnswer(f"it did not answer in {seconds * 1000:.0f} ms") from None
        except Failure:
            raise NoAnswer("its reply was too large") from None
        except aiohttp.ClientError as error:
            raise NoAnswer(f"the connection failed ({type(error).__name__})") from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()
