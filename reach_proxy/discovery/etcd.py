"""Follows a service's keys in etcd through its JSON gateway: read the range, watch it, read it again."""

from __future__ import annotations

import asyncio
import logging
from base64 import b64encode
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from reach_proxy.config.discovery import EtcdSettings
from reach_proxy.discovery.listing import Instance, RegistryError
from reach_proxy.discovery.registry import ANSWER_SECONDS, WATCH_SECONDS, Registry, body_of, check_status, within
from reach_proxy.values import JsonObject

_ADDRESS_KEYS = ("address", "addr", "url", "endpoint", "host", "ip")

_log = logging.getLogger(__name__)


class _Header(msgspec.Struct):
    revision: int = 0


class _Pair(msgspec.Struct):
    key: bytes
    value: bytes = b""


class _Range(msgspec.Struct):
    header: _Header
    kvs: list[_Pair] = []


class _Token(msgspec.Struct):
    token: str


class _Created(msgspec.Struct):
    created: bool = False
    canceled: bool = False


class _WatchLine(msgspec.Struct):
    result: _Created = msgspec.field(default_factory=_Created)


class Etcd(Registry):
    product = "etcd"
    default_port = 2379

    def __init__(self, settings: EtcdSettings, service_name: str, tags: Sequence[str]) -> None:
        super().__init__(settings, service_name, tags)
        self._login = {"name": settings.username, "password": settings.password} if settings.username else None
        prefix = settings.prefix and settings.prefix.rstrip("/") + "/"
        self._key = (service_name if service_name.startswith("/") else prefix + service_name).rstrip("/").encode()
        # "0" follows "/", so the range holds the key itself and all below it. It also holds siblings such as KEY-v2.
        self._range = {"key": b64encode(self._key).decode(), "range_end": b64encode(self._key + b"0").decode()}
        self._unreadable: set[bytes] = set()

    async def answers(self, session: aiohttp.ClientSession, server: URL) -> AsyncIterator[Sequence[Instance]]:
        while True:
            headers = {}
            if self._login:
                granted = await _post(session, server / "v3/auth/authenticate", self._login, {})
                headers["Authorization"] = msgspec.json.decode(granted, type=_Token).token
            body = await _post(session, server / "v3/kv/range", self._range, headers)
            found = msgspec.json.decode(body, type=_Range, strict=False)
            yield self._instances(found.kvs)
            await self._next_change(session, server, headers, found.header.revision)

    async def _next_change(
        self, session: aiohttp.ClientSession, server: URL, headers: dict[str, str], revision: int
    ) -> None:
        """Whatever follows the watch's first line, an event or a compaction, is a reason to read the range again."""
        request = {"create_request": {**self._range, "start_revision": revision + 1}}
        timeout = within(WATCH_SECONDS + ANSWER_SECONDS)
        async with session.post(
            server / "v3/watch", json=request, headers=headers, timeout=timeout, allow_redirects=False
        ) as reply:
            check_status(reply)
            watch = msgspec.json.decode(await reply.content.readline(), type=_WatchLine).result
            if watch.canceled or not watch.created:
                raise RegistryError("refused to watch the service's keys")
            with suppress(TimeoutError):
                async with asyncio.timeout(WATCH_SECONDS):
                    await reply.content.readany()

    def _instances(self, pairs: Sequence[_Pair]) -> list[Instance]:
        instances, unreadable = [], set()
        for pair in pairs:
            if pair.key == self._key or pair.key.startswith(self._key + b"/"):
                try:
                    instances += instances_in(pair.value, self.tags)
                except (ValueError, TypeError, RecursionError):
                    unreadable.add(pair.key)
        for key in unreadable - self._unreadable:
            _log.warning("the etcd key %r is left out: its value should be HOST:PORT, a URL, or JSON with those", key)
        self._unreadable = unreadable
        return instances


async def _post(session: aiohttp.ClientSession, url: URL, body: JsonObject, headers: dict[str, str]) -> bytes:
    async with session.post(url, json=body, headers=headers, allow_redirects=False) as reply:
        return await body_of(reply)


def instances_in(value: bytes, tags: Sequence[str]) -> list[Instance]:
    text = value.decode("utf-8-sig").strip()
    try:
        written = msgspec.json.decode(text)
    except msgspec.DecodeError:
        written = text
    entries = map(_fields, written if isinstance(written, list) else [written])
    return [_instance(entry) for entry in entries if set(tags) <= set(entry.get("tags") or ())]


def _fields(entry: Any) -> JsonObject:
    return {key.lower(): value for key, value in entry.items()} if isinstance(entry, dict) else {"address": entry}


def _instance(entry: JsonObject) -> Instance:
    address = next((entry[key] for key in _ADDRESS_KEYS if entry.get(key)), None)
    if not isinstance(address, str):
        raise ValueError("no address")
    is_url = "://" in address
    if not is_url and address.count(":") > 1 and "[" not in address:
        address = f"[{address}]"
    url = URL(address if is_url else f"//{address}")
    url = url.with_port(int(entry["port"])) if entry.get("port") else url
    weight = float(entry.get("weight", 1))
    if not url.raw_host or not url.port or url.user or not 0 <= weight < 1e9:
        raise ValueError("no host and port")
    return Instance(url.raw_host, url.port, int(entry.get("priority", 0)), weight, url if is_url else None)
