"""Calls functions in the gateway's own process: coroutines on its event loop, and all others in threads."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator
from pydantic.json_schema import SkipJsonSchema
from yarl import URL

from reach_proxy.call import Attempt, Call, Failure
from reach_proxy.config.fields import JsonValue, Model
from reach_proxy.config.problems import Mistake
from reach_proxy.config.routes import RouteSettings
from reach_proxy.config.targets import TargetSettings
from reach_proxy.config.tree import suggest
from reach_proxy.discovery import Endpoint
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.template import Template
from reach_proxy.protocols.base import Context, Exchange, Operation, Protocol, Ticket
from reach_proxy.protocols.python.functions import Function, is_tool
from reach_proxy.protocols.python.modules import load_module, locate_module
from reach_proxy.protocols.python.objects import encode_object
from reach_proxy.values import JsonObject, PastLimit, decode

DEFAULT_THREADS = 64

_VERDICTS = dict.fromkeys(("upstream_failed", "timeout", "outcome_unknown", "internal"), "upstream_failed")
_VERDICTS |= dict.fromkeys(("unavailable", "rate_limited"), "unavailable")
"""The code of a `Failure` that a function raises → how it counts. Any other is a rejection."""

_log = logging.getLogger(__name__)


class PythonSettings(TargetSettings):
    """Python functions, which run in the gateway's process."""

    module: Annotated[str, BeforeValidator(locate_module)] | None = None
    """A `.py` file or a module's name. Its functions that are marked with `@reach_proxy.tool` are the operations."""
    functions: SkipJsonSchema[tuple[Callable[..., Any], ...]] = ()
    """The functions themselves, in a configuration that is written in Python."""


class PythonRequest(Model):
    """A call of one function."""

    operation: str | None = None
    """The function's name. Default: the route's id."""
    body: JsonValue = None
    """The function's arguments: a JSON template, or one JMESPath string over the params. Default: the params."""


class Python(Protocol[PythonSettings, PythonRequest]):
    Settings = PythonSettings
    Request = PythonRequest
    auth_kinds = frozenset()
    resolves_names = False

    def __init__(self, name: str, settings: PythonSettings, context: Context) -> None:
        super().__init__(name, settings, context)
        found = list(settings.functions)
        if settings.module:
            found += filter(is_tool, vars(load_module(settings.module, context.files)).values())
        if not found:
            raise Mistake("'module' must name a module with functions that are marked @reach_proxy.tool", "module")
        self._functions: dict[str, Function] = {}
        for function in map(Function, dict.fromkeys(found)):
            if self._functions.setdefault(function.name, function) is not function:
                raise Mistake(f'two functions are named {function.name}; give one @tool(name="...")')
        # The gateway's own work has other threads, so functions that hang cannot starve it.
        self.threads = ThreadPoolExecutor(settings.max_concurrency or DEFAULT_THREADS, f"reach-{name}")

    def addresses(self) -> Sequence[URL]:
        if self.settings.address or self.settings.discovery != "static":
            raise Mistake("functions run in the gateway's process, so they have no address", "address")
        return ()

    def operations(self) -> Mapping[str, Operation]:
        return {name: Operation(name, function.description) for name, function in self._functions.items()}

    def compile(self, request: PythonRequest, route: RouteSettings) -> _Invocation:
        name = request.operation or route.id
        if name not in self._functions:
            raise Mistake(f"{self.name} has no function {name!r}{suggest(name, self._functions)}", "operation")
        body = None if request.body is None else Template.of_body(request.body, "body")
        return _Invocation(self, self._functions[name], body)

    async def close(self) -> None:
        self.threads.shutdown(wait=False, cancel_futures=True)


class _Prepared(NamedTuple):
    arguments: JsonObject
    run: Callable[[], Any]


class _Invocation(Exchange[_Prepared, bytes | Answer]):
    """What comes back is the returned value as JSON, or an `Answer` that tells what went wrong."""

    def __init__(self, protocol: Python, function: Function, body: Template | None) -> None:
        self._protocol = protocol
        self._function = function
        self._body = body
        self.reads = function.reads
        self.names = frozenset(body.names if body else ())

    def input_schema(self) -> JsonObject | None:
        return None if self._body else self._function.input_schema

    def output_schema(self) -> JsonObject | None:
        return self._function.output_schema()

    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> _Prepared:
        arguments = self._body.fill(params) if self._body else params
        return _Prepared(arguments, self._function.bound(arguments))

    async def send(self, message: _Prepared, attempt: Attempt) -> bytes | Answer:
        outcome = message.run() if self._function.is_async else await self._in_thread(message.run, attempt)
        if not inspect.isawaitable(outcome):
            return outcome  # type: ignore[no-any-return]
        try:
            value = await outcome
        except asyncio.CancelledError as error:
            # Something that the function awaited was cancelled, which must not look as if the caller had left.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return self._raised(error)
        except (Exception, SystemExit) as error:
            return self._raised(error)
        return _returned(value)

    async def _in_thread(self, run: Callable[[], Any], attempt: Attempt) -> Any:
        future = self._protocol.threads.submit(copy_context().run, self._run_blocking, run)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            attempt.sent = not future.cancel()
            raise

    def _run_blocking(self, run: Callable[[], Any]) -> Any:
        """A plain decorator around a coroutine function makes it look blocking, and its coroutine is handed back."""
        try:
            value = run()
        except BaseException as error:
            return self._raised(error)
        return value if inspect.isawaitable(value) else _returned(value)

    def _raised(self, error: BaseException) -> Answer:
        if isinstance(error, Failure):
            verdict = _VERDICTS.get(error.code, "rejected")
            detail = _returned(error.facts.get("detail"))
            value = decode(detail) if isinstance(detail, bytes) else None
            return Answer(value, verdict=verdict, complaint=error.message, retry_after=error.retry_after)
        # The text of an exception that nobody meant for a model may hold a password or a query.
        _log.error("the function %s failed", self._function.name, exc_info=error)
        return Answer(verdict="upstream_failed", complaint=f"{self._function.name} raised {type(error).__name__}")

    def read(self, raw: bytes | Answer) -> Answer:
        if isinstance(raw, Answer):
            return raw
        if len(raw) > (limit := self._protocol.context.limits.reply_bytes):
            raise Failure.too_large(f"The result of {self._function.name}", limit)
        return Answer(decode(raw))

    def show(self, message: _Prepared, endpoint: Endpoint) -> str:
        arguments = ", ".join(f"{name}={encode_object(value).decode()}" for name, value in message.arguments.items())
        return f"{self._function.name}({arguments})"

    def show_reply(self, raw: bytes | Answer) -> str:
        return raw.complaint if isinstance(raw, Answer) else raw.decode()

    def size(self, raw: bytes | Answer) -> int:
        return 0 if isinstance(raw, Answer) else len(raw)


def _returned(value: Any) -> bytes | Answer:
    if isinstance(value, (bytes, bytearray)):
        value = {"media_type": "application/octet-stream", "base64": value}
    try:
        return encode_object(value)
    except PastLimit as error:
        raise Failure("too_large", f"The function's result cannot be read: {error}.") from None
    except ValueError as error:
        return Answer(verdict="upstream_failed", complaint=f"its result cannot be read: {error}")
