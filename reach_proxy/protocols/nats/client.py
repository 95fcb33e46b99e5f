"""One connection, on nats-py. It never reconnects, so nothing is buffered and sent later."""

from __future__ import annotations

import asyncio
import itertools
import re
import ssl
from contextlib import suppress
from functools import partial

import nats.aio.client
import nats.errors
from nats.aio.msg import Msg

from reach_proxy.call import Attempt, Failure
from reach_proxy.config.targets import TargetSettings
from reach_proxy.discovery import Endpoint
from reach_proxy.protocols.connections import Awaited, Connection, hung_up
from reach_proxy.protocols.nats.messages import Login, Message

PING_SECONDS = 20

_FORBIDDEN = re.compile(r'permissions violation for publish to "(.*)"', re.IGNORECASE)


class Client(Connection):
    """nats-py's own `request` would wait out its timeout on a connection that it knows to be closed."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._nats = nats.aio.client.Client()
        self._inbox = self._nats.new_inbox()
        self._numbers = itertools.count()
        self._awaited = Awaited[Message]()
        self._subjects: dict[str, str] = {}
        self._is_ready = False

    @classmethod
    async def connect(
        cls, target: str, settings: TargetSettings, tls: ssl.SSLContext, endpoint: Endpoint, login: Login
    ) -> Client:
        client = cls(target)
        try:
            async with asyncio.timeout(settings.connect_timeout_ms / 1000):
                await client._open(settings, tls, endpoint, login)
        except BaseException as error:
            with suppress(Exception):
                await client.close()
            if isinstance(error, nats.errors.Error) and not isinstance(error, OSError):
                raise ConnectionError(str(error)) from error
            raise
        return client

    async def _open(self, settings: TargetSettings, tls: ssl.SSLContext, endpoint: Endpoint, login: Login) -> None:
        await self._nats.connect(
            f"nats://{endpoint.label}",
            name="reach-proxy",
            allow_reconnect=False,
            connect_timeout=settings.connect_timeout_ms // 1000 + 1,
            ping_interval=PING_SECONDS,
            tls=tls if settings.tls or endpoint.url.scheme == "tls" else None,
            tls_hostname=(settings.tls and settings.tls.server_name) or endpoint.url.raw_host,
            user=login.user,
            password=login.password,
            token=login.token,
            error_cb=self._on_error,
            closed_cb=self._on_closed,
        )
        await self._nats.subscribe(f"{self._inbox}.*", cb=self._on_reply)
        self._is_ready = True

    @property
    def is_open(self) -> bool:
        return self._nats.is_connected

    async def ask(self, message: Message, attempt: Attempt) -> Message:
        head = sum(len(f"{name}: {value}\r\n".encode()) for name, value in message.headers.items())
        if len(message.body) + (head and head + len("NATS/1.0\r\n\r\n")) > self._nats.max_payload:
            attempt.sent = False
            raise Failure.too_large(f"The message for {self._target}", self._nats.max_payload)
        reply_to = f"{self._inbox}.{next(self._numbers)}"
        self._subjects[reply_to] = message.subject
        publish = partial(self._nats.publish, message.subject, message.body, reply_to, message.headers or None)
        try:
            return await self._awaited.reply(reply_to, publish)
        except (OSError, nats.errors.Error) as error:
            raise hung_up(self._target) from error
        finally:
            del self._subjects[reply_to]

    async def _on_reply(self, reply: Msg) -> None:
        self._awaited.settle(reply.subject, Message(reply.subject, reply.headers or {}, reply.data))

    async def _on_error(self, error: Exception) -> None:
        if not self._is_ready:
            # Otherwise nats-py dials again and again.
            raise error
        if forbidden := _FORBIDDEN.search(str(error)):
            message = f"{self._target} rejected the call: the gateway may not publish to that subject."
            for reply_to, subject in self._subjects.items():
                if subject.lower() == forbidden[1].lower():
                    self._awaited.settle(reply_to, Failure("rejected", message))

    async def _on_closed(self) -> None:
        self._awaited.fail_all(partial(hung_up, self._target))

    async def close(self) -> None:
        await self._nats.close()
