"""What a call costs when it goes through a node, and when it is a job."""

import asyncio
import subprocess

import psutil

from benchmarks.harness import Contender, compare, comparison, measurement
from benchmarks.load import Request
from tests.support.gateways import REACH, write_config

TOKEN = "registration-token"
REPLY = b'{"id": "J1", "state": "done", "filler": "%s"}' % (b"x" * 1000)
CALL = Request("POST", "/_reach/tools/stock", {"sku": "A{n}"}, expect=b"filler")


def direct(backend, **route):
    stock = {"id": "stock", "target": "wms", "effect": "read", "request": {"method": "POST", "path": "/stock"}}
    return {"targets": {"wms": {"address": backend}}, "routes": [stock | route]}


class HubAndNode(Contender):
    def _family(self):
        return [self.process, self.node]


@measurement("a call through a node")
async def _(stage):
    config = direct(stage.backend(REPLY))
    hub = stage.gateway({"registration": {"token": TOKEN}}, CALL, name="the hub alone")
    folder = write_config(stage.folder(), config)
    log = stage.enter_context((folder / "log").open("wb"))
    command = [*REACH, "node", "--hub", f"127.0.0.1:{hub.admin_port}", "--token", TOKEN, "--name", "bench"]
    node = stage.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
    stage.callback(node.kill)
    async with asyncio.timeout(60):
        while b"connected to" not in (folder / "log").read_bytes():
            await asyncio.sleep(0.1)
    both = HubAndNode(**vars(hub) | {"name": "hub and node"})
    both.node = psutil.Process(node.pid)
    await compare(stage, [both, stage.gateway(config, CALL, name="one gateway"), hub])


@comparison("a job with one status request")
def _(stage):
    backend, poll = stage.backend(REPLY), {"request": {"path": "/jobs/{id}"}, "until": "state == 'done'"}
    return [
        stage.gateway(direct(backend, effect="write", poll=poll), CALL, name="job"),
        stage.gateway(direct(backend, effect="write"), CALL, name="plain write"),
    ]
