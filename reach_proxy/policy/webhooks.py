"""Tells people about approvals and alerts, without holding up a call."""

from __future__ import annotations

import asyncio
import logging

import aiohttp

from reach_proxy.background import Background
from reach_proxy.values import JsonObject, encode

MAX_PENDING = 100
_PAUSES = (0, 1, 5)

_log = logging.getLogger(__name__)


class Webhooks:
    def __init__(self) -> None:
        self._pending = Background()

    def post(self, url: str, event: JsonObject) -> None:
        """Tried three times, so a receiver may see an event twice."""
        if len(self._pending) >= MAX_PENDING:
            _log.warning("a webhook for %s was dropped: %d are still waiting", event["event"], MAX_PENDING)
            return
        self._pending.start(self._post(url, event))

    async def _post(self, url: str, event: JsonObject) -> None:
        headers = {"Content-Type": "application/json"}
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=5), headers=headers) as session:
            for pause in _PAUSES:
                await asyncio.sleep(pause)
                try:
                    async with session.post(url, data=encode(event), allow_redirects=False) as reply:
                        if reply.status < 300:
                            return
                        problem = f"status {reply.status}"
                except (aiohttp.ClientError, TimeoutError) as error:
                    problem = type(error).__name__
        # The URL stays out of the log: chat services keep the secret in its path.
        _log.warning("the webhook for %s failed: %s", event["event"], problem)

    async def close(self) -> None:
        await self._pending.finish(grace=2)
