"""A connection to a gateway that runs elsewhere, for `reach mcp --url` and for the SDK's `Client`."""

from __future__ import annotations

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from io import BytesIO

import aiohttp
from yarl import URL

from reach_proxy.call import OWN_PATHS, Failure
from reach_proxy.policy.signing import sign

CONNECT_SECONDS = 10


class Remote:
    """It connects on first use, and belongs to that event loop. It follows no redirect and repeats no POST."""

    def __init__(
        self, url: str, key: str | None, signing_secret: str | None, tls: ssl.SSLContext | None = None
    ) -> None:
        """`url` is the gateway's, or that of any of its own paths. Raises `ValueError` for anything else."""
        parsed = URL(url if "://" in url else f"http://{url}")
        if parsed.scheme not in ("http", "https") or not parsed.host or parsed.user or parsed.password:
            raise ValueError("the gateway's URL should look like http://HOST:PORT")
        self._base = str(parsed.origin()) + parsed.raw_path.partition(OWN_PATHS)[0].rstrip("/")
        self._key = {"X-AR-Key": key.strip()} if key else {}
        self._signing_secret = signing_secret
        self._tls = tls
        self._session: aiohttp.ClientSession | None = None

    @asynccontextmanager
    async def request(
        self, method: str, path: str, body: bytes, headers: Mapping[str, str]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """`path` follows `/_reach/`. Raises a `Failure` that says whether the request can have arrived."""
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=self._tls or True),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS),
            )
        target = OWN_PATHS + path
        headers = {"Content-Type": "application/json", **headers, **self._key}
        if self._signing_secret:
            headers |= sign(self._signing_secret, method, target, body, headers)
        url, data = URL(self._base + target, encoded=True), BytesIO(body) if body else None
        try:
            async with self._session.request(method, url, data=data, headers=headers, allow_redirects=False) as reply:
                yield reply
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            message = f"The gateway could not be reached ({error}), so nothing was sent. Try again later."
            raise Failure("unavailable", message) from error
        except aiohttp.ClientError as error:
            raise self.no_answer("the connection broke") from error

    def no_answer(self, cause: str) -> Failure:
        advice = "If the call changes anything, find out whether it took effect before you repeat it."
        return Failure("outcome_unknown", f"No answer came from the gateway at {self._base}: {cause}. {advice}")

    def stranger(self, status: int) -> Failure:
        """For a reply from something in front of the gateway, or in its place."""
        if status >= 500:
            return self.no_answer(f"something else answered with status {status}")
        return Failure(
            "unavailable", f"What answers at {self._base} is not a gateway (status {status}). Check the URL."
        )

    async def close(self) -> None:
        if self._session:
            await self._session.close()
