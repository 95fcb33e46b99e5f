"""What `Gateway` and `Client` share: their methods, blocking and awaitable."""

# ruff: noqa: A002

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, TypeAlias, TypedDict, Unpack

from reach_proxy.call import Failure, Result
from reach_proxy.protocols.python.objects import encode_object
from reach_proxy.sdk.loop import HomeLoop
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


class Caller(ABC):
    """Inside `async with` it runs on the caller's event loop, and otherwise on one of its own, in a thread.

    Either way any thread may use it. A call that fails gives a `Result` with an `error`, and raises nothing.
    """

    def __init__(self) -> None:
        self._loop = HomeLoop(self._close)

    def call(self, tool: str, params: Params = None, **options: Unpack[Options]) -> Result:
        """Calls a tool by its name."""
        return self._loop.block(lambda: self.acall(tool, params, **options))

    async def acall(self, tool: str, params: Params = None, **options: Unpack[Options]) -> Result:
        try:
            body, headers = _body_of(params), _headers_of(options)
        except Failure as failure:
            return Result.of(failure)
        return await self._loop.wait(lambda: self._call(tool, body, headers))

    def ask(self, text: str, **options: Unpack[Options]) -> Result:
        """Serves a request in plain language. A write comes back as a proposal."""
        return self._loop.block(lambda: self.aask(text, **options))

    async def aask(self, text: str, **options: Unpack[Options]) -> Result:
        try:
            body, headers = _body_of({"text": text}), _headers_of(options)
        except Failure as failure:
            return Result.of(failure)
        return await self._loop.wait(lambda: self._ask(body, headers))

    def tools(self, query: str | None = None, *, limit: int | None = None, format: Format | None = None) -> list[Any]:
        """The tools in the caller's scopes, or the best for `query`. Raises `Failure` if they cannot be listed."""
        return self._loop.block(lambda: self.atools(query, limit=limit, format=format))

    async def atools(
        self, query: str | None = None, *, limit: int | None = None, format: Format | None = None
    ) -> list[Any]:
        return await self._loop.wait(lambda: self._tools(query, limit, format))

    @abstractmethod
    async def _call(self, tool: str, body: bytes, headers: dict[str, str]) -> Result: ...

    @abstractmethod
    async def _ask(self, body: bytes, headers: dict[str, str]) -> Result: ...

    @abstractmethod
    async def _tools(self, query: str | None, limit: int | None, format: Format | None) -> list[JsonObject]: ...

    @abstractmethod
    async def _close(self) -> None: ...

    def close(self) -> None:
        """Lets running writes end and puts the last calls on the record. It also happens when the program ends."""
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
        return params.encode() if isinstance(params, str) else encode_object({} if params is None else params)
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
