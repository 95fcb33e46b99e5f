"""Connections to a gRPC server, with the library's own retries, proxies and name lookups turned off."""

from __future__ import annotations

import asyncio
import re
import ssl
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import Any

import grpc

from reach_proxy.call import Attempt
from reach_proxy.config.problems import Mistake
from reach_proxy.config.tls import tls_context
from reach_proxy.discovery import Endpoint
from reach_proxy.protocols.base import USER_AGENT, Context
from reach_proxy.protocols.connections import Connection, Shared
from reach_proxy.protocols.grpc.settings import GrpcSettings

Metadata = tuple[tuple[str, str], ...]

PRINTABLE = re.compile(r"[ -~]*")
_State = grpc.ChannelConnectivity


def check_metadata(headers: Mapping[str, str]) -> None:
    for name, value in headers.items():
        if not re.fullmatch(r"(?i)(?!grpc-)[\w.-]+(?<!-bin)", name, re.ASCII) or not PRINTABLE.fullmatch(value):
            raise Mistake(f"{name!r} is not valid metadata: it needs a plain name and ASCII text", "headers", name)


def as_metadata(*groups: Mapping[str, str]) -> Metadata:
    return tuple({name.lower(): value for group in groups for name, value in group.items()}.items())


class Channel(Connection):
    def __init__(self, channel: grpc.aio.Channel) -> None:
        self.channel = channel

    @property
    def is_open(self) -> bool:
        """A channel that lost its connection is replaced, so that connecting is never hidden inside a call."""
        return self.channel.get_state() is _State.READY

    async def close(self) -> None:
        await self.channel.close()


class Channels:
    def __init__(self, name: str, settings: GrpcSettings, context: Context) -> None:
        self.name = name
        self.settings = settings
        self.reply_limit = context.limits.reply_bytes
        self._context = context
        self._shared = Shared[Channel]()
        if settings.tls and not settings.tls.verify:
            raise Mistake("gRPC always verifies certificates; give the server's own as 'ca'", "tls", "verify")
        tls_context(settings.tls, context.files)
        self._credentials = self._read_credentials()

    def _read_credentials(self) -> grpc.ChannelCredentials:
        tls, read = self.settings.tls, self._context.files.read
        system = ssl.get_default_verify_paths().cafile
        authorities = (tls and tls.ca) or (system and Path(system))
        chain = read(tls.cert) if tls and tls.cert else None
        key = read(tls.key) if tls and tls.key else chain
        return grpc.ssl_channel_credentials(read(authorities) if authorities else None, key, chain)

    def open(self, endpoint: Endpoint, library: Any) -> Any:
        """`library` is `grpc` or `grpc.aio`."""
        tls = self.settings.tls
        options = {
            "grpc.enable_retries": 0,
            "grpc.enable_http_proxy": 0,
            "grpc.service_config_disable_resolution": 1,
            # Ends a connection whose peer has vanished. Servers refuse more than a ping in five minutes.
            "grpc.keepalive_time_ms": 360_000,
            "grpc.use_local_subchannel_pool": 1,
            "grpc.max_receive_message_length": min(self.reply_limit, 2**31 - 1),
            "grpc.default_authority": (tls and tls.server_name) or endpoint.authority,
            "grpc.primary_user_agent": USER_AGENT,
        }
        if tls or endpoint.url.scheme in ("grpcs", "https"):
            return library.secure_channel(f"dns:///{endpoint.label}", self._credentials, list(options.items()))
        return library.insecure_channel(f"dns:///{endpoint.label}", list(options.items()))

    def use(self, attempt: Attempt) -> AbstractAsyncContextManager[Channel]:
        return self._shared.use(attempt.endpoint.key, attempt, partial(self._connect, attempt.endpoint))

    async def _connect(self, endpoint: Endpoint) -> Channel:
        channel = self.open(endpoint, grpc.aio)
        try:
            async with asyncio.timeout(self.settings.connect_timeout_ms / 1000):
                while (state := channel.get_state(try_to_connect=True)) is not _State.READY:
                    if state is _State.TRANSIENT_FAILURE:
                        raise ConnectionError("the connection or its handshake failed")
                    await channel.wait_for_state_change(state)
        except BaseException:
            await channel.close()
            raise
        return Channel(channel)

    async def close(self) -> None:
        await self._shared.close()
