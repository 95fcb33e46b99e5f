"""A hub and a node, each in a network namespace made for the test, joined by one cable."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack

import pytest

from tests.nodes.support import TOKEN, hub_config
from tests.support.gateways import REACH, write_config
from tests.support.servers import missing, program

HUB_ADDRESS, NODE_ADDRESS = "192.0.2.1", "192.0.2.2"
NODE = """
targets:
  files: {address: "http://127.0.0.1:9000"}
routes:
  - {id: stock, target: files, request: {method: GET, path: "/{sku}.json"}}
"""


class Namespace:
    def __init__(self, stack):
        self.name, self._stack = f"reach-{uuid.uuid4().hex[:12]}", stack
        if subprocess.run([program("ip"), "netns", "add", self.name]).returncode:
            missing("the right to make network namespaces")
        stack.callback(subprocess.run, [program("ip"), "netns", "delete", self.name])
        self._inside = [program("ip"), "netns", "exec", self.name]
        self.ip("link set lo up")

    def ip(self, command):
        subprocess.run([program("ip"), "-n", self.name, *command.split()], check=True)

    def run(self, *command):
        return subprocess.run([*self._inside, *command], capture_output=True, text=True, timeout=60)

    def curl(self, *arguments):
        return self.run(program("curl"), "--silent", "--noproxy", "*", *arguments)

    def start(self, *command, cwd):
        process = subprocess.Popen([*self._inside, *command], cwd=cwd)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def namespaces():
    if os.geteuid():
        missing("the right to make network namespaces")
    with ExitStack() as stack:
        outside, inside = Namespace(stack), Namespace(stack)
        outside.ip(f"link add name cable type veth peer name cable netns {inside.name}")
        for each, address in ((outside, HUB_ADDRESS), (inside, NODE_ADDRESS)):
            each.ip(f"address add {address}/30 dev cable")
            each.ip("link set dev cable up")
        yield outside, inside


def stock_seen_from(outside):
    deadline = time.monotonic() + 80
    while True:
        answer = outside.curl("--fail", "--data", '{"sku": "A1"}', "http://127.0.0.1:8080/_reach/tools/stock")
        if answer.returncode == 0:
            return json.loads(answer.stdout)["data"]
        assert time.monotonic() < deadline, "the node never served the call"
        time.sleep(0.2)


def test_a_node_that_takes_no_connection_serves_a_hub_through_its_restart(namespaces, tmp_path):
    outside, inside = namespaces
    site = write_config(tmp_path / "node", NODE, {"A1.json": {"count": 3}})
    office = write_config(tmp_path / "hub", hub_config(admin={"listen": f"{HUB_ADDRESS}:8081"}))
    inside.start(sys.executable, "-m", "http.server", "9000", "--bind", "127.0.0.1", cwd=site)
    inside.start(*REACH, "node", "--hub", f"http://{HUB_ADDRESS}:8081", "--token", TOKEN, "--name", "site", cwd=site)
    hub = outside.start(*REACH, "serve", cwd=office)
    assert stock_seen_from(outside) == {"count": 3}

    listening = inside.run(program("ss"), "--listening", "--tcp", "--numeric", "--no-header").stdout.splitlines()
    assert [line.split()[3] for line in listening] == ["127.0.0.1:9000"]
    could_not_connect = 7
    assert outside.curl(f"http://{NODE_ADDRESS}:9000/A1.json").returncode == could_not_connect

    hub.kill()
    hub.wait()
    (site / "A1.json").write_text('{"count": 4}')
    outside.start(*REACH, "serve", cwd=office)
    assert stock_seen_from(outside) == {"count": 4}
