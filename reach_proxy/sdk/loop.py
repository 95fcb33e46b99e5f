"""The one event loop that a `Gateway` or `Client` lives on, reached from any thread and any other loop."""

from __future__ import annotations

import asyncio
import concurrent.futures.thread
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeAlias, TypeVar

import uvloop

T = TypeVar("T")
Work: TypeAlias = Callable[[], Coroutine[Any, Any, T]]

_in_own_thread: set[HomeLoop] = set()


class HomeLoop:
    """Unless it adopts the caller's loop, it starts one in a thread on first use."""

    def __init__(self, on_close: Work[None]) -> None:
        self._on_close = on_close
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()
        self._is_closed = False

    def adopt_running(self) -> None:
        with self._lock:
            self._loop = self._loop or asyncio.get_running_loop()

    async def wait(self, work: Work[T]) -> T:
        if self._is_running_here() and not self._is_closed:
            return await work()
        return await asyncio.wrap_future(self._submit(work))

    def block(self, work: Work[T]) -> T:
        self._refuse_deadlock()
        future = self._submit(work)
        try:
            return future.result()
        finally:
            future.cancel()

    def close(self) -> None:
        self._refuse_deadlock()
        if closing := self._start_closing():
            try:
                closing.result()
            finally:
                self._end_thread()

    async def aclose(self) -> None:
        if self._thread:
            await asyncio.to_thread(self.close)
        elif closing := self._start_closing():
            await asyncio.wrap_future(closing)

    def _start_closing(self) -> concurrent.futures.Future[None] | None:
        with self._lock:
            was_closed, self._is_closed = self._is_closed, True
        _in_own_thread.discard(self)
        if was_closed or self._loop is None:
            return None
        return asyncio.run_coroutine_threadsafe(self._on_close(), self._loop)

    def _is_running_here(self) -> bool:
        return self._loop is not None and asyncio._get_running_loop() is self._loop

    def _refuse_deadlock(self) -> None:
        if self._is_running_here() and not self._is_closed:
            raise RuntimeError("this would block the loop that has to answer; await acall, aask, atools or aclose")

    def _submit(self, work: Work[T]) -> concurrent.futures.Future[T]:
        with self._lock:
            if self._is_closed:
                raise RuntimeError("it has been closed")
            if self._loop is None:
                self._loop = uvloop.new_event_loop()
                self._thread = threading.Thread(target=_run, args=(self._loop,), name="reach-loop", daemon=True)
                self._thread.start()
                _in_own_thread.add(self)
            elif self._thread and not self._thread.is_alive():
                raise RuntimeError("it was in use before this process forked; make a new one in each process")
            return asyncio.run_coroutine_threadsafe(work(), self._loop)

    def _end_thread(self) -> None:
        if self._thread and self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()


def _run(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    # Whoever still waits for a call is told, rather than left waiting for ever.
    for task in (tasks := asyncio.all_tasks(loop)):
        task.cancel()
    if tasks:
        loop.run_until_complete(asyncio.wait(tasks))
    loop.close()


def _close_all() -> None:
    for home in list(_in_own_thread):
        if home._thread and home._thread.is_alive():
            home.close()


# `atexit` runs after thread pools have stopped, too late to put the last calls on disk. This runs before they do.
threading._register_atexit(_close_all)  # type: ignore[attr-defined]
