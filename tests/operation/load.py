"""Callers that keep reading through a gateway while a test changes something under it."""

import asyncio
from contextlib import asynccontextmanager

from tests.support.gateways import eventually


class Load:
    def __init__(self):
        self.calls, self.failures, self.is_over = 0, [], False

    async def run(self, gateway, path):
        while not self.is_over:
            try:
                reply = await gateway.get(path)
                if reply.status != 200:
                    self.failures.append(reply.body)
            except Exception as error:
                self.failures.append(error)
            self.calls += 1
            await asyncio.sleep(0.005)

    async def more(self, calls=50):
        wanted = self.calls + calls
        await eventually(lambda: self.calls >= wanted, 60)


@asynccontextmanager
async def no_failed_read(gateway, path="/read", callers=4):
    load = Load()
    tasks = [asyncio.create_task(load.run(gateway, path)) for _ in range(callers)]
    try:
        await load.more(callers)
        yield load
        await load.more(callers)
    finally:
        load.is_over = True
        await asyncio.gather(*tasks)
    assert load.failures == []
