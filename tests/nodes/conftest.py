import pytest

from reach_proxy.compile import compile_table
from reach_proxy.config.loader import load
from reach_proxy.faces.node import Uplink, hello_of, hub_url
from reach_proxy.gateway import Pipeline
from tests.nodes.support import TOKEN
from tests.support.gateways import eventually, write_config


class Node:
    def __init__(self, pipeline, uplinks):
        self.pipeline, self.uplinks, self.is_running = pipeline, uplinks, True

    async def stop(self, grace=0):
        if self.is_running:
            self.is_running = False
            for uplink in self.uplinks:
                await uplink.stop(grace)
            await self.pipeline.close(0.05)


@pytest.fixture
def node(started, folders):
    """`await node(yaml, hub, ...)` runs a node in this process, and waits until each hub has welcomed it."""

    async def start(config, *hubs, name="plant", waits=True, **options):
        folder = write_config(next(folders), config)
        pipeline = Pipeline(compile_table(load(folder), {"state_dir": folder / "state"}))
        hello = hello_of(name, pipeline)
        uplinks = [Uplink(pipeline, hello, hub_url(getattr(hub, "admin_url", hub)), TOKEN, **options) for hub in hubs]
        started.append(made := Node(pipeline, uplinks))
        await eventually(lambda: not waits or all(uplink.is_connected for uplink in uplinks))
        return made

    return start
