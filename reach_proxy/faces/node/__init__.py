"""The node face: a gateway with no listener, which dials out to hubs and offers them its routes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence

from reach_proxy.compile import Table
from reach_proxy.faces.node.uplink import Uplink, hello_of
from reach_proxy.faces.reload import Reloader
from reach_proxy.gateway import Pipeline
from reach_proxy.protocols.node.wire import Hello

Dial = Callable[[Pipeline, Hello], Uplink]


class NodeService:
    """A connection offers fixed routes, so a reload that changes them hands over to a new one."""

    def __init__(self, table: Table, name: str, dials: Sequence[Dial]) -> None:
        """There is one of `dials` for each hub."""
        self.pipeline = Pipeline(table)
        self.reloader = Reloader(self.pipeline, after=self.offer_routes)
        self.uplinks: list[Uplink] = []
        self._name = name
        self._dials = dials
        self._hello: Hello | None = None
        self._retiring: dict[Uplink, asyncio.Task[None]] = {}

    async def offer_routes(self) -> None:
        hello = await asyncio.to_thread(hello_of, self._name, self.pipeline)
        if hello == self._hello:
            return
        earlier, self._hello = self.uplinks, hello
        self.uplinks = [dial(self.pipeline, hello) for dial in self._dials]
        for place, uplink in enumerate(earlier):
            self._retiring[uplink] = asyncio.create_task(self._retire(uplink, place))

    async def _retire(self, uplink: Uplink, place: int) -> None:
        while uplink.is_connected and not self.uplinks[place].is_connected:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        await uplink.stop(grace=None)
        del self._retiring[uplink]

    async def stop(self) -> None:
        await self.reloader.close()
        clock, grace = asyncio.get_running_loop().time, self.pipeline.table.settings.shutdown_grace_ms / 1000
        deadline = clock() + grace
        for task in self._retiring.values():
            task.cancel()
        await asyncio.gather(*(uplink.stop(grace) for uplink in (*self.uplinks, *self._retiring)))
        await self.pipeline.close(max(deadline - clock(), 0.05))
