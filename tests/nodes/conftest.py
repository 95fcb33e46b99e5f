from functools import partial

import pytest

from reach_proxy.compile import compile_table
from reach_proxy.config.loader import load
from reach_proxy.faces.node import NodeService
from reach_proxy.faces.node.uplink import Uplink, hub_url
from tests.nodes.support import TOKEN
from tests.support.gateways import eventually, write_config


class Node(NodeService):
    is_running = True

    async def stop(self, grace=0):
        if self.is_running:
            self.is_running = False
            table = self.pipeline.table
            table.settings = table.settings.model_copy(update={"shutdown_grace_ms": grace * 1000})
            await super().stop()


@pytest.fixture
def node(started, folders):
    """`await node(yaml, hub, ...)` runs a node in this process, and waits until each hub has welcomed it."""

    async def start(config, *hubs, name="plant", waits=True, **options):
        folder = write_config(next(folders), config)
        dials = [partial(Uplink, url=hub_url(getattr(hub, "admin_url", hub)), token=TOKEN, **options) for hub in hubs]
        started.append(made := Node(compile_table(load(folder), {"state_dir": folder / "state"}), name, dials))
        made.folder = folder
        await made.offer_routes()
        await eventually(lambda: not waits or all(uplink.is_connected for uplink in made.uplinks))
        return made

    return start
