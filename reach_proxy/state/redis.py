"""The store on Redis or Valkey, which replicas share.

One connection carries every command, so they take effect in order, and those that arrive together share a round
trip. No command is ever sent twice. After a failure, commands fail at once until the server answers again.
"""

from __future__ import annotations

import asyncio
import logging
import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlencode

from redis import exceptions
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from reach_proxy.state.store import Store, StoreError

FORMAT = b"1"
DEFAULT_PREFIX = "reach:"
TIMEOUT_SECONDS = 2.0
COUNT_SECONDS = 0.5
"""How long a count is waited for. Reads wait for counts, and are counted in memory after this long."""
RECONNECT_SECONDS = 0.25
MAX_WAITING = 20_000

_BATCH = 250
_ANY_TEXT = "surrogatepass"
_COMPARE_AND_SET = """
local found = redis.call('GET', KEYS[1])
if (found and '=' .. found or '') ~= ARGV[1] then return 0 end
if ARGV[2] == '' then redis.call('DEL', KEYS[1])
elseif ARGV[3] == '' then redis.call('SET', KEYS[1], ARGV[2]:sub(2))
else redis.call('SET', KEYS[1], ARGV[2]:sub(2), 'PX', ARGV[3]) end
return 1
"""
_INCREMENT = """
redis.call('SET', KEYS[1], 0, 'NX', 'PX', ARGV[1])
return {redis.call('INCR', KEYS[1]), redis.call('PTTL', KEYS[1])}
"""
_Command = tuple[bytes | str | int, ...]

_log = logging.getLogger(__name__)


class RedisStore(Store):
    def __init__(self, url: str, clock: Callable[[], float] = time.time) -> None:
        super().__init__(clock)
        self._prefix, self._connection = _configured(url)
        self._entries = f"{self._prefix}entry:"
        self._waiting: list[tuple[_Command, asyncio.Future[Any]]] = []
        self._worker: asyncio.Task[None] | None = None
        self._outage: str | None = None
        self._is_slow = False

    async def get(self, key: str) -> bytes | None:
        value: bytes | None = await self._submit("GET", self._entries + key)
        return value

    async def compare_and_set(
        self, key: str, expected: bytes | None, value: bytes | None, ttl: float | None = None
    ) -> bool:
        if ttl is not None and ttl <= 0:
            value = None
        arguments = _marked(expected), _marked(value), "" if ttl is None else math.ceil(ttl * 1000)
        return bool(await self._submit("EVAL", _COMPARE_AND_SET, 1, self._entries + key, *arguments))

    async def scan(self, prefix: str) -> list[tuple[str, bytes]]:
        pattern, cursor = re.sub(r"[\\*?\[\]]", r"\\\g<0>", self._entries + prefix) + "*", None
        found: dict[bytes, bytes | None] = {}
        while cursor != b"0":
            cursor, keys = await self._submit("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 2000)
            if keys:
                found.update(zip(keys, await self._submit("MGET", *keys), strict=True))
        live = ((key.decode(errors=_ANY_TEXT), value) for key, value in found.items() if value is not None)
        return sorted((key.removeprefix(self._entries), value) for key, value in live)

    async def increment(self, key: str, ttl: float) -> tuple[int, float]:
        if self._is_slow:
            return await super().increment(key, ttl)
        asked = self.clock()
        try:
            async with asyncio.timeout(COUNT_SECONDS):
                counter = f"{self._prefix}count:{key}"
                count, left_ms = await self._submit("EVAL", _INCREMENT, 1, counter, math.ceil(ttl * 1000))
        except (StoreError, TimeoutError) as error:
            self._is_slow = isinstance(error, TimeoutError) and self._worker is not None
            return await super().increment(key, ttl)
        # Memory follows the shared count, so an outage goes on from it, and what an outage counted still counts.
        if self._counters.get(key, (0, 0))[0] >= count:
            return await super().increment(key, ttl)
        self._counters[key] = count, asked + (left_ms - 1) / 1000
        return count, left_ms / 1000

    def _submit(self, *command: bytes | str | int) -> asyncio.Future[Any]:
        if self._outage or len(self._waiting) >= MAX_WAITING:
            raise StoreError(self._outage or "Redis is not keeping up")
        done = asyncio.get_running_loop().create_future()
        self._waiting.append((command, done))
        if self._worker is None:
            self._worker = asyncio.create_task(self._work())
        return done

    async def _work(self) -> None:
        try:
            while batch := self._waiting[:_BATCH]:
                try:
                    replies = await self._run([command for command, _ in batch])
                except StoreError as error:
                    self._fail_all(str(error))
                    await self._await_recovery()
                    continue
                del self._waiting[: len(batch)]
                self._is_slow = False
                for (_, done), reply in zip(batch, replies, strict=True):
                    if not done.done():
                        (done.set_exception if isinstance(reply, StoreError) else done.set_result)(reply)
        finally:
            self._worker, self._is_slow = None, False

    def _fail_all(self, reason: str) -> None:
        self._outage, waiting, self._waiting = reason, self._waiting, []
        for _, done in waiting:
            if not done.done():
                done.set_exception(StoreError(reason))

    async def _await_recovery(self) -> None:
        _log.warning("%s; until it is back, writes are refused and rates are counted on each replica", self._outage)
        while True:
            with suppress(StoreError):
                await self._run([])
                break
            await asyncio.sleep(RECONNECT_SECONDS)
        self._outage = None
        _log.info("Redis is back")

    async def _run(self, commands: list[_Command]) -> list[Any]:
        try:
            if not await self._is_usable():
                await self._connect()
            return await self._exchange(commands)
        except (exceptions.RedisError, OSError, StoreError) as error:
            await self._disconnect()
            raise StoreError(_reason(error)) from None

    async def _is_usable(self) -> bool:
        """A connection that the server closed while it was idle is replaced before anything is sent on it."""
        try:
            return self._connection.is_connected and not await self._connection.can_read()
        except (exceptions.ConnectionError, OSError):
            return False

    async def _connect(self) -> None:
        await self._disconnect()
        await self._connection.connect()
        key = f"{self._prefix}format"
        marking, found = await self._exchange([("SET", key, FORMAT, "NX"), ("GET", key)])
        if found is None or isinstance(found, StoreError):
            raise found or marking
        if found != FORMAT:
            raise StoreError(f"Redis holds state in another format under {self._prefix!r}; upgrade this gateway")

    async def _exchange(self, commands: list[_Command]) -> list[Any]:
        await self._connection.send_packed_command(self._connection.pack_commands(commands), check_health=False)
        replies: list[Any] = []
        for _ in commands:
            try:
                replies.append(await self._connection.read_response())
            except exceptions.ReadOnlyError:
                # After a failover this is the old primary. The next connection looks the name up again.
                raise StoreError("Redis is a read-only replica") from None
            except exceptions.ResponseError as error:
                replies.append(StoreError(f"Redis refused a command: {str(error).partition(' script: ')[0]}"))
        return replies

    async def _disconnect(self) -> None:
        with suppress(exceptions.RedisError, OSError):
            await self._connection.disconnect(nowait=True)

    async def close(self) -> None:
        if self._worker and not self._outage:
            await asyncio.wait([self._worker], timeout=TIMEOUT_SECONDS)
        if worker := self._worker:
            worker.cancel()
            await asyncio.wait([worker])
        self._fail_all("the gateway is stopping")
        await self._disconnect()


def _configured(url: str) -> tuple[str, Any]:
    """The prefix of the keys, and a connection that is not open yet."""
    address, _, query = re.sub("^valkey", "redis", url).partition("?")
    options = dict(parse_qsl(query))
    prefix = options.pop("prefix", DEFAULT_PREFIX)
    timeouts: dict[str, Any] = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}
    try:
        if "@" in query or "@" in address.partition("://")[2].partition("/")[2] or "#" in url:
            raise ValueError
        given = parse_url(f"{address if '://' in address else f'redis://{address}'}?{urlencode(options)}")
        fixed: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), "protocol": 2, "decode_responses": False}
        # A key may quote a header that is not UTF-8, and one command that cannot be encoded would stop all the others.
        fixed["encoding_errors"] = _ANY_TEXT
        pool: Any = ConnectionPool(**{**timeouts, **given, **fixed})
        return prefix, pool.make_connection()
    except (ValueError, TypeError, exceptions.RedisError):
        example = "redis://:PASSWORD@HOST:6379/0, with any / ? # or @ in the password percent-encoded"
        raise StoreError(f"'redis' should look like {example}") from None


def _marked(value: bytes | None) -> bytes:
    return b"" if value is None else b"=" + value


def _reason(error: Exception) -> str:
    """In words of our own, because the library's and the server's can quote the URL or its password."""
    if isinstance(error, StoreError):
        return str(error)
    if isinstance(error, exceptions.AuthenticationError):
        return "Redis refused the name or password"
    if isinstance(error, (exceptions.TimeoutError, TimeoutError)):
        return "Redis did not answer in time"
    if isinstance(error, exceptions.ResponseError):
        return "Redis refused the connection's settings, such as its database number"
    return "Redis cannot be reached"
