"""A clock that moves only when a test says so, on an event loop with real sockets and threads."""

import asyncio
import math
import time


class HeldClockLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._held, self._ahead = None, 0
        super().__init__()

    def time(self):
        return time.monotonic() + self._ahead if self._held is None else self._held

    def hold(self):
        """Always at the same point in a second, because aiohttp rounds long timers up to a whole one."""
        self._held = math.ceil(self.time()) + 0.8

    def release(self):
        self._held, self._ahead = None, self._held - time.monotonic()

    async def skip(self, seconds):
        """Stops at each timer on the way, so that those which it sets in turn start from the right moment."""
        end = self._held + seconds
        while self._held < end:
            due = [timer.when() for timer in self._scheduled if not timer.cancelled()]
            self._held = max(self._held, min([end, *due]) + 1e-6)
            await breathe()

    async def sleeper(self, seconds):
        """Returns once something has begun to wait for that long, as work in a thread may not have yet."""
        due = self._held + seconds
        await until(lambda: any(abs(each.when() - due) < 0.001 and not each.cancelled() for each in self._scheduled))


async def breathe():
    """Lets the loop handle what has arrived. `asyncio.sleep` would never end on a held clock."""
    await asyncio.to_thread(time.sleep, 0.001)
    for _ in range(20):
        await asyncio.sleep(0)


async def until(condition, seconds=10):
    """`eventually`, for a held clock."""
    deadline = time.monotonic() + seconds
    while not (value := await result if asyncio.iscoroutine(result := condition()) else result):
        assert time.monotonic() < deadline, "the condition never held"
        await breathe()
    return value


async def ends_after(task, seconds, late=0):
    """The task's result, which must come when `seconds` have passed, or at most `late` more."""
    clock = asyncio.get_running_loop()
    await clock.skip(seconds - 0.05)
    for _ in range(20):
        await breathe()
    assert not task.done(), task.result()
    await clock.skip(0.1 + late)
    await until(task.done)
    return task.result()
