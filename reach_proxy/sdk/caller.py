"""What `Gateway` and `Client` share: their methods, blocking and awaitable."""

# ruff: noqa: A002

from __future__ import annotations

import weakref
from collections.abc import Generator, Iterable, Mapping
from dataclasses import fields
from typing import Any, Literal, Protocol, Self, TypeAlias, TypedDict, Unpack

from reach_proxy.call import Failure, Result
from reach_proxy.protocols.python.objects import check_finite, encode_object
from reach_proxy.sdk.loop import HomeLoop, Work
from reach_proxy.values import JsonObject

Params: TypeAlias = Mapping[str, Any] | str | None
"""Text is JSON, as a model's tool call gives it."""
Format: TypeAlias = Literal["openai", "anthropic"]


class Options(TypedDict, total=False):
    idempotency_key: str | None
    user: str | None
    session: str | None
    timeout_ms: int | None
    tags: Iterable[str] | None
    traceparent: str | None


_HEADERS = {
    "idempotency_key": "Idempotency-Key",
    "user": "X-AR-User",
    "session": "X-AR-Session",
    "timeout_ms": "X-AR-Timeout-Ms",
    "tags": "X-AR-Tags",
    "traceparent": "traceparent",
}


class Backend(Protocol):
    """What does a caller's work, always on one event loop."""

    uses_thread_pools: bool

    async def call(self, tool: str, body: bytes, headers: dict[str, str]) -> Result: ...

    async def ask(self, body: bytes, headers: dict[str, str]) -> Result: ...

    async def tools(self, query: str | None, limit: int | None, vendor: Format | None) -> list[JsonObject]: ...

    async def close(self) -> None: ...


class CallResult(Result):
    """It may be awaited, because by the time that `await` could complain, the call has been made."""

    __slots__ = ()

    def __await__(self) -> Generator[Any, None, Result]:
        yield from ()
        return self


class Caller:
    """Inside `async with` it runs on the caller's event loop, where `call`, `ask` and `tools` are awaited.

    Otherwise it runs on a loop of its own, in a thread. Either way any thread may use it.
    A call that fails gives a `Result` with an `error`, and raises nothing.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._loop = HomeLoop(backend.close, uses_thread_pools=backend.uses_thread_pools)
        weakref.finalize(self, self._loop.abandon).atexit = False

    def call(self, tool: str, params: Params = None, **options: Unpack[Options]) -> CallResult:
        """Calls a tool by its name."""
        return self._result_of(lambda: self.acall(tool, params, **options))

    async def acall(self, tool: str, params: Params = None, **options: Unpack[Options]) -> Result:
        try:
            body, headers = _body_of(params), _headers_of(options)
        except Failure as failure:
            return Result.of(failure)
        return await self._loop.wait(lambda: self._backend.call(tool, body, headers))

    def ask(self, text: str, **options: Unpack[Options]) -> CallResult:
        """Serves a request in plain language. A write comes back as a proposal."""
        return self._result_of(lambda: self.aask(text, **options))

    async def aask(self, text: str, **options: Unpack[Options]) -> Result:
        try:
            body, headers = _body_of({"text": text}), _headers_of(options)
        except Failure as failure:
            return Result.of(failure)
        return await self._loop.wait(lambda: self._backend.ask(body, headers))

    def tools(self, query: str | None = None, *, limit: int | None = None, format: Format | None = None) -> list[Any]:
        """The tools in the caller's scopes, or the best for `query`. Raises `Failure` if they cannot be listed."""
        return self._loop.block(lambda: self.atools(query, limit=limit, format=format))

    async def atools(
        self, query: str | None = None, *, limit: int | None = None, format: Format | None = None
    ) -> list[Any]:
        return await self._loop.wait(lambda: self._backend.tools(query, limit, format))

    def _result_of(self, work: Work[Result]) -> CallResult:
        async def awaitable_result() -> CallResult:
            result = await work()
            return CallResult(*(getattr(result, field.name) for field in fields(Result)))

        return self._loop.block(awaitable_result)

    def close(self) -> None:
        """Lets running writes end and puts the last calls on the record. Dropping it or exiting does so too."""
        self._loop.close()

    async def aclose(self) -> None:
        await self._loop.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        self._loop.adopt_running()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _body_of(params: Params) -> bytes:
    try:
        if isinstance(params, str):
            return params.encode()
        body = encode_object({} if params is None else params)
        if b"null" in body:
            # NaN is written as null, and null would give an optional param its default.
            check_finite(params)
        return body
    except ValueError as error:
        raise Failure("bad_request", f"The params cannot be sent: {error}.") from error


def _headers_of(options: Mapping[str, Any]) -> dict[str, str]:
    if unknown := options.keys() - _HEADERS.keys():
        raise TypeError(f"{min(unknown)!r} is not one of {', '.join(_HEADERS)}; a tool's params go in a dict")
    headers = {}
    for name, value in options.items():
        if value is not None:
            text = ",".join(value) if name == "tags" and not isinstance(value, str) else str(value)
            if not text.isprintable():
                raise Failure("bad_request", f"{name} takes one line of text.")
            headers[_HEADERS[name]] = text.strip()
    return headers
