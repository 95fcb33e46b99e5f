"""The one event loop that a `Gateway` or `Client` lives on, reached from any thread and any other loop."""

from __future__ import annotations

import asyncio
import atexit
import concurrent.futures.thread
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeAlias, TypeVar, cast

import uvloop

T = TypeVar("T")
Work: TypeAlias = Callable[[], Coroutine[Any, Any, T]]

_in_own_thread: set[HomeLoop] = set()


class HomeLoop:
    """Unless it adopts the caller's loop, it starts one in a thread on first use."""

    def __init__(self, on_close: Work[None], *, uses_thread_pools: bool) -> None:
        self.uses_thread_pools = uses_thread_pools
        self._on_close = on_close
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._lock = threading.RLock()
        self._closing: concurrent.futures.Future[None] | None = None
        self._is_closed = False

    def adopt_running(self) -> None:
        with self._lock:
            self._loop = self._loop or asyncio.get_running_loop()

    async def wait(self, work: Work[T]) -> T:
        if self._is_running_here():
            return await work()
        return await asyncio.wrap_future(self._submit(work))

    def block(self, work: Work[T]) -> T:
        """On the loop itself, where to block would be to wait for ever, it gives the work to be awaited."""
        if self._is_running_here():
            return cast("T", work())
        future = self._submit(work)
        try:
            return future.result()
        finally:
            future.cancel()

    def close(self) -> None:
        if self._is_running_here():
            raise RuntimeError("this would block the loop that has to close it; await aclose")
        self.abandon()
        if self._thread:
            self._thread.join()
        if self._closing and _running_loop() is not self._loop:
            self._closing.result()

    async def aclose(self) -> None:
        self.abandon()
        if self._thread:
            await asyncio.to_thread(self.close)
        elif self._closing:
            await asyncio.wrap_future(self._closing)

    def abandon(self) -> None:
        """Starts to close and does not wait, so that the garbage collector may call it on any thread."""
        with self._lock:
            was_closed, self._is_closed = self._is_closed, True
            if was_closed or (loop := self._loop) is None or loop.is_closed() or self._has_forked():
                return
            self._closing = asyncio.run_coroutine_threadsafe(self._on_close(), loop)
            if self._thread:
                self._closing.add_done_callback(lambda _: loop.call_soon_threadsafe(loop.stop))

    def _is_running_here(self) -> bool:
        return not self._is_closed and self._loop is not None and _running_loop() is self._loop

    def _has_forked(self) -> bool:
        return self._thread is not None and not self._thread.is_alive()

    def _submit(self, work: Work[T]) -> concurrent.futures.Future[T]:
        with self._lock:
            if self._is_closed:
                raise RuntimeError("it has been closed")
            if self._has_forked():
                raise RuntimeError("it was in use before this process forked; make a new one in each process")
            if self._loop is None:
                self._loop = uvloop.new_event_loop()
                self._thread = threading.Thread(target=self._run, args=(self._loop,), name="reach-loop", daemon=True)
                _in_own_thread.add(self)
                self._thread.start()
            return asyncio.run_coroutine_threadsafe(work(), self._loop)

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        loop.run_forever()
        # Whoever still waits for a call is told, rather than left waiting for ever.
        for task in (tasks := asyncio.all_tasks(loop)):
            task.cancel()
        if tasks:
            loop.run_until_complete(asyncio.wait(tasks))
        loop.close()
        _in_own_thread.discard(self)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


@atexit.register
def _close_all() -> None:
    for home in list(_in_own_thread):
        home.close()


def _close_before_thread_pools() -> None:
    for home in list(_in_own_thread):
        if home.uses_thread_pools:
            home.close()


# Thread pools stop before `atexit` runs, too soon to put the last calls on disk, and Python has no public hook
# that comes earlier. This is the one that the pools use themselves, and the last to register runs first.
threading._register_atexit(_close_before_thread_pools)  # type: ignore[attr-defined]
