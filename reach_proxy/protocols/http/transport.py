"""Sends one HTTP request, once.

This drives aiohttp's parser and writer directly. Its `ClientSession` resends PUT and DELETE after a disconnect,
shares cookies, normalises URLs and cannot say whether a request left; it also costs more than all our stages together.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from functools import cache, partial

from aiohttp import ClientError, EofStream, StreamReader
from aiohttp.http import HttpProcessingError, StreamWriter
from multidict import CIMultiDict
from yarl import URL

from reach_proxy.call import Attempt, Failure, HttpRequest, Reply, collect
from reach_proxy.config.tls import tls_context
from reach_proxy.discovery import Endpoint
from reach_proxy.mapping.compression import decompress, is_compressed
from reach_proxy.mapping.forms import with_query
from reach_proxy.protocols.base import Context
from reach_proxy.protocols.http.pool import Connection, Pool
from reach_proxy.protocols.http.settings import OverHttp
from reach_proxy.protocols.http.wire import BUFFER_BYTES, PARSER_LIMITS, head, take_over

_BROKEN = (ClientError, HttpProcessingError, EofStream, OSError)


def full_target(endpoint: Endpoint, target: str) -> str:
    """Appends a path and query to the address's own. An empty path is the address itself."""
    url = endpoint.url
    if url.raw_path_qs == "/":
        return target if target[:1] == "/" else "/" + target
    path, mark, query = target.partition("?")
    path = url.raw_path.rstrip("/") + path if path else url.raw_path
    return with_query(path + mark + query, url.raw_query_string) if url.raw_query_string else path + mark + query


class Transport:
    def __init__(self, name: str, settings: OverHttp, context: Context) -> None:
        self._name = name
        self._host = CIMultiDict(settings.headers).get("Host")
        self._idle_timeout = settings.idle_timeout_ms / 1000
        self.reply_limit = context.limits.reply_bytes
        tls = cache(partial(tls_context, settings.tls, context.files))
        if settings.tls:
            tls()
        self.pool = Pool(
            tls,
            settings.tls.server_name if settings.tls else None,
            URL(settings.proxy) if settings.proxy else None,
            settings.connect_timeout_ms / 1000,
        )

    async def fetch(self, request: HttpRequest, attempt: Attempt) -> Reply:
        """The whole reply, decompressed."""
        reply = await self.open(request, attempt)
        if reply.stream is not None:
            await self.read_whole(reply)
        elif len(reply.body) > self.reply_limit:
            raise Failure.too_large(f"The reply of {self._name}", self.reply_limit)
        if reply.body and is_compressed(reply.headers.get("Content-Encoding")):
            reply.body = await self.decompressed(reply)
            del reply.headers["Content-Encoding"]
        return reply

    async def read_whole(self, reply: Reply) -> None:
        if reply.stream is None:
            return
        try:
            if int(reply.headers.get("Content-Length", 0)) > self.reply_limit:
                raise Failure.too_large(f"The reply of {self._name}", self.reply_limit)
            reply.body, reply.stream = await collect(reply.stream, self.reply_limit, f"The reply of {self._name}"), None
        finally:
            reply.close()

    async def decompressed(self, reply: Reply) -> bytes:
        try:
            encoding = reply.headers["Content-Encoding"]
            return await decompress(reply.body, encoding, self.reply_limit, f"The reply of {self._name}")
        except ValueError as error:
            message = f"The reply of {self._name} cannot be read: {error}."
            raise Failure("upstream_failed", message, upstream_status=reply.status) from error

    async def open(self, request: HttpRequest, attempt: Attempt) -> Reply:
        """Returns once the reply's head has arrived. The caller must `close` a reply that has a `stream`."""
        endpoint = attempt.endpoint
        connection = self.pool.take(endpoint)
        if connection is None:
            with attempt.connecting():
                connection = await self.pool.connect(endpoint)
        upload = None
        try:
            upload = self._write(request, endpoint, connection)
            message, payload = await connection.read()
            while message.code < 200 and message.code != 101:
                message, payload = await connection.read()
            reply = Reply(message.code, message.reason, message.headers.copy())
            if message.code == 101:
                reply.stream = self._tunnel(request, connection)
            elif payload.is_eof() and upload is None:
                reply.body = payload.read_nowait()
                self.pool.give_back(endpoint, connection)
                return reply
            else:
                reply.stream = self._chunks(payload, connection)
        except BaseException as error:
            self._release(endpoint, connection, upload, reusable=False)
            if not isinstance(error, _BROKEN):
                raise
            if connection.has_unsent and upload is None:
                attempt.sent = False
            if connection.idle_since and not isinstance(error, HttpProcessingError):
                attempt.stale_connection = True
                self.pool.drop_idle(endpoint.key)
            what = "did not answer in HTTP" if isinstance(error, HttpProcessingError) else "hung up without an answer"
            raise Failure("upstream_failed", f"{self._name} {what}. Try again later.") from error
        reply.idle_seconds = self._idle_timeout
        reply.on_close.append(lambda: self._release(endpoint, connection, upload, reusable=payload.at_eof()))
        return reply

    def _write(self, request: HttpRequest, endpoint: Endpoint, connection: Connection) -> asyncio.Task[None] | None:
        """Writes the request, or its head and returns the task that sends its body."""
        expects_body = request.method != "HEAD"
        if connection.expects_body is not expects_body:
            connection.expects_body = expects_body
            connection.set_response_params(
                skip_payload=not expects_body,
                read_until_eof=True,
                auto_decompress=False,
                read_bufsize=4 * BUFFER_BYTES,
                **PARSER_LIMITS,
            )
        headers, target = request.headers, full_target(endpoint, request.target)
        headers["Host"] = self._host or endpoint.authority
        if self.pool.proxy and endpoint.url.scheme == "http":
            target = f"http://{endpoint.authority}{target}"
            headers.update(self.pool.proxy_headers)
        if request.stream is None:
            if request.body or request.method in ("POST", "PUT", "PATCH"):
                headers["Content-Length"] = str(len(request.body))
        elif "Content-Length" not in headers:
            headers["Transfer-Encoding"] = "chunked"
        connection.send_soon(head(f"{request.method} {target} HTTP/1.1", headers), request.body)
        if request.stream is None:
            return None
        return asyncio.create_task(_upload(request.stream, connection, chunked="Content-Length" not in headers))

    def _release(
        self, endpoint: Endpoint, connection: Connection, upload: asyncio.Task[None] | None, reusable: bool
    ) -> None:
        if upload and not upload.done():
            upload.cancel()
        elif reusable and connection.transport and not connection.transport.get_write_buffer_size():
            connection.read_timeout = None
            self.pool.give_back(endpoint, connection)
            return
        connection.abort()

    async def _chunks(self, payload: StreamReader, connection: Connection) -> AsyncIterator[bytes]:
        if not payload.is_eof():
            connection.read_timeout = self._idle_timeout
            connection.start_timeout()
        try:
            while chunk := await payload.readany():
                yield chunk
        except TimeoutError as error:
            message = f"{self._name} sent nothing for {self._idle_timeout * 1000:.0f} ms. Try again later."
            raise Failure("timeout", message) from error
        except _BROKEN as error:
            raise Failure("upstream_failed", f"The reply of {self._name} broke off. Try again later.") from error

    async def _tunnel(self, request: HttpRequest, connection: Connection) -> AsyncIterator[bytes]:
        if request.after_upgrade is None:
            raise Failure("upstream_failed", f"{self._name} switched protocols unasked.")
        if not connection.is_connected():
            yield connection._tail
            return
        upload = asyncio.create_task(_upload(request.after_upgrade(), connection, chunked=False))
        try:
            async for chunk in self._chunks(take_over(connection, is_client=True), connection):
                yield chunk
        finally:
            upload.cancel()


async def _upload(stream: AsyncIterator[bytes], connection: Connection, chunked: bool) -> None:
    writer = StreamWriter(connection, asyncio.get_running_loop())
    if chunked:
        writer.enable_chunking()
    try:
        async for chunk in stream:
            await writer.write(chunk)
            if connection.upgraded:
                connection.start_timeout()
        await writer.write_eof()
    except Failure as failure:
        # The agent's side broke. The target must not take what it has so far for a whole request.
        connection.set_exception(failure)
        if connection.transport:
            connection.transport.abort()
    except _BROKEN:
        connection.force_close()
