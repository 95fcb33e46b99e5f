"""Brings changed files into a running gateway: one compile at a time, swapped in if all of it holds."""

from __future__ import annotations

import asyncio
import gc
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from reach_proxy.compile import Table, compile_table
from reach_proxy.config.loader import Source, load
from reach_proxy.config.problems import ConfigError
from reach_proxy.config.watch import Watch, check_whole
from reach_proxy.gateway import Pipeline

T = TypeVar("T")

POLL_SECONDS = 0.3
RETRY_SECONDS = 30
"""A failed reload is also tried again unprompted, because its cause may be a document's server."""
NEEDS_RESTART = ("listen", "admin.listen", "state_dir", "redis", "limits.cache_bytes", "otel")

_log = logging.getLogger(__name__)


class Reloader:
    def __init__(
        self,
        pipeline: Pipeline,
        check: Callable[[Table], None] | None = None,
        after: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`check` raises `ConfigError` for a table that compiles but must not be served. `after` follows each swap."""
        self.outcomes: Counter[str] = Counter(ok=0, failed=0)
        self.problems: list[str] = []
        """Why the files as they stand are not in use."""
        self.awaiting_restart: list[str] = []
        self.loaded_at = time.time()
        self._pipeline = pipeline
        self._check = check
        self._after = after
        table, settings = pipeline.table, pipeline.table.settings
        bound = {"listen": settings.listen, "state_dir": settings.state_dir, "redis": settings.redis}
        self._overrides = {**table.overrides, **bound}
        flagged = {key.replace("admin_", "admin.") for key, value in table.overrides.items() if value is not None}
        self._at_start = {key: _written(table.source, key) for key in NEEDS_RESTART if key not in flagged}
        self._is_hub = settings.registration is not None
        self._good = self._tried = table.source
        """The last source that compiled, and the last that was tried, whose files are watched."""
        self._retry_at = 0.0
        self._turn = asyncio.Lock()
        self._watcher: asyncio.Task[None] | None = None
        # With one thread, each table takes the memory that the one before last gave back.
        self._thread = ThreadPoolExecutor(1, "reach-reload")

    async def reload(self) -> Table:
        """Raises `ConfigError` and leaves the running table in place if anything is wrong."""
        async with self._turn:
            self._tried = source = await self._in_thread(self._read)
            self._retry_at = asyncio.get_running_loop().time() + RETRY_SECONDS
            try:
                table = await self._in_thread(lambda: self._compile(source))
            except ConfigError as error:
                self.outcomes["failed"] += 1
                self.problems = error.problems
                raise
            previous = self._pipeline.table
            self._pipeline.replace_table(table)
            self._pipeline.table.prepare_language(self._pipeline.store, previous)
            self.outcomes["ok"] += 1
            self._good, self.problems, self.loaded_at = source, [], time.time()
            self.awaiting_restart = [key for key, value in self._at_start.items() if _written(source, key) != value]
            if table.settings.registration and not self._is_hub:
                self.awaiting_restart.append("registration")
            if self._after:
                await self._after()
            return table

    def _read(self) -> Source:
        """Reads again if a file changed meanwhile, so that files from before and after one update never mix."""
        if self._good.path is None:
            return Source(self._good.tree)
        for _ in range(3):
            if not (source := load(self._good.path)).changed():
                return source
        source.problems.add_at(source.tree, (), "the files keep changing while they are read")
        return source

    def _compile(self, source: Source) -> Table:
        source.problems.raise_if_any()
        check_whole(source, self._good)
        # Earlier tables are cycles, and a gateway's collector runs too seldom to keep up with a run of reloads.
        gc.collect()
        try:
            table = compile_table(source, self._overrides, self._pipeline.table)
        except ConfigError:
            raise
        except Exception as error:
            _log.exception("compiling the configuration failed inside the gateway")
            raise ConfigError([f"the gateway failed while compiling ({type(error).__name__})"]) from error
        if self._check:
            self._check(table)
        return table

    def _in_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work)

    def watch(self, asked: asyncio.Event | None = None) -> None:
        """From now on, reloads when a file changes or `asked` is set. A pipe can be read only once."""
        if not (self._good.path and self._good.path.is_fifo()):
            self._watcher = asyncio.create_task(self._keep_watching(asked or asyncio.Event()))

    async def _keep_watching(self, asked: asyncio.Event) -> None:
        watch = Watch()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await asked.wait()
            is_due = asked.is_set() or (self.problems and asyncio.get_running_loop().time() > self._retry_at)
            try:
                if is_due or await self._in_thread(lambda: watch.sees_change(self._tried)):
                    asked.clear()
                    await self._reload_and_say()
            except Exception:
                _log.exception("reload failed inside the gateway, so the last good configuration stays in use")

    async def _reload_and_say(self) -> None:
        try:
            table = await self.reload()
        except ConfigError as error:
            _log.error("reload failed, so the last good configuration stays in use:\n%s", error)
            return
        for warning in table.warnings:
            _log.warning("%s", warning)
        if self.awaiting_restart:
            _log.warning("a restart is needed for the change to %s", ", ".join(self.awaiting_restart))
        _log.info("reloaded the configuration: %d routes", len(table.routes))

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])


def _written(source: Source, key: str) -> Any:
    section, _, name = key.rpartition(".")
    return ((source.tree.get(section) or {}) if section else source.tree).get(name)
