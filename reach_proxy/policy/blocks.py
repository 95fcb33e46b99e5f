"""Callers that an alert has shut out. A block is kept in the store, so it holds across restarts and replicas."""

from __future__ import annotations

import logging
from contextlib import suppress

import msgspec
from cachetools import TLRUCache, TTLCache

from reach_proxy.call import Failure
from reach_proxy.state import Store, StoreError
from reach_proxy.values import digest, encode

MAX_CALLERS = 100_000
REFRESH_SECONDS = 1
"""How soon a replica learns that another has set or lifted a block."""

_BLOCKS = "block:"

_log = logging.getLogger(__name__)


class Block(msgspec.Struct):
    """This is a stored format."""

    id: str
    agent: str
    user: str | None
    alert: str
    at: float
    until: float


_read_block = msgspec.json.Decoder(Block).decode


def caller_id(agent: str, user: str | None) -> str:
    """Users are named by their agents, so one agent's user is not another's."""
    return digest(agent, user)


class Blocks:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: TLRUCache[str, Block] = TLRUCache(MAX_CALLERS, lambda _, block, __: block.until, store.clock)
        self._fresh: TTLCache[str, bool] = TTLCache(MAX_CALLERS, REFRESH_SECONDS, store.clock)
        self._unstored: set[str] = set()

    async def check(self, callers: list[str]) -> None:
        """Nothing is awaited after the verdict, so calls that arrive together cannot slip past a new block."""
        for caller in callers:
            if caller not in self._fresh and caller not in self._unstored:
                await self._refresh(caller)
        for caller in callers:
            if block := self._known.get(caller):
                who = f"The agent {block.agent}" if block.user is None else "This user"
                message = f"{who} is blocked by the alert {block.alert} for {block.until - self._store.clock():.0f} s"
                raise Failure("forbidden", f"{message} more. Nothing was sent. Stop, and tell an operator.")
            self._unstored.discard(caller)

    async def _refresh(self, caller: str) -> None:
        """While the store is down, what was last known stands."""
        before = self._known.get(caller)
        with suppress(StoreError):
            if stored := await self._store.get(_BLOCKS + caller):
                self._known[caller] = _read_block(stored)
            elif self._known.get(caller) is before:
                self._known.pop(caller, None)
        self._fresh[caller] = True

    def impose(self, agent: str, user: str | None, alert: str, seconds: float) -> Block | None:
        """It holds in this process at once; `publish` tells the others. A block's own refusals never prolong it."""
        now = self._store.clock()
        block = Block(caller_id(agent, user), agent, user, alert, now, now + seconds)
        if (standing := self._known.get(block.id)) and (standing.alert == alert or standing.until > block.until):
            return None
        self._known[block.id] = block
        self._unstored.add(block.id)
        return block

    async def publish(self, block: Block) -> None:
        key = _BLOCKS + block.id
        try:
            if await self._store.compare_and_set(
                key, await self._store.get(key), encode(block), block.until - block.at
            ):
                self._unstored.discard(block.id)
        except StoreError as error:
            _log.error("the block by alert %s holds only in this process: %s", block.alert, error)

    async def standing(self) -> list[Block]:
        stored = [_read_block(value) for _, value in await self._store.scan(_BLOCKS)]
        unstored = [block for caller in self._unstored if (block := self._known.get(caller))]
        return sorted({block.id: block for block in (*stored, *unstored)}.values(), key=lambda block: block.at)

    async def lift(self, caller: str) -> Block | None:
        if stored := await self._store.get(_BLOCKS + caller):
            await self._store.compare_and_set(_BLOCKS + caller, stored, None)
        self._unstored.discard(caller)
        return self._known.pop(caller, None) or (_read_block(stored) if stored else None)
