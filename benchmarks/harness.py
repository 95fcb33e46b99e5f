"""Starts contenders as processes, loads them in alternating rounds, and prints what each call cost them."""

import asyncio
import resource
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.load import Request, drive
from tests.support.gateways import REACH, ROOT, write_config
from tests.support.servers import free_port, running

ROWS = {}


@dataclass
class Contender:
    name: str
    port: int
    process: psutil.Process
    request: Request | None
    ready_seconds: float
    admin_port: int = 0

    def _family(self):
        return [self.process, *self.process.children(recursive=True)]

    def processor_seconds(self):
        """User and system time of all its threads and children."""
        return sum(sum(each.cpu_times()[:2]) for each in self._family())

    def megabytes(self):
        return sum(each.memory_info().rss for each in self._family()) / 1e6


class Stage(ExitStack):
    """Owns one row's processes and files."""

    def __init__(self, rounds, seconds):
        super().__init__()
        self.rounds, self.seconds = rounds, seconds
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    def folder(self):
        return Path(self.enter_context(tempfile.TemporaryDirectory()))

    def start(self, name, command, port, request=None, **options):
        began = time.perf_counter()
        process = self.enter_context(running(command, port, **{"cwd": ROOT, **options}))
        return Contender(name, port, psutil.Process(process.pid), request, time.perf_counter() - began)

    def peer(self, name, module, request=None, *arguments, **options):
        """Runs `benchmarks.peers.MODULE PORT ARGUMENTS...`."""
        port = free_port()
        command = [sys.executable, "-m", f"benchmarks.peers.{module}", port, *arguments]
        return self.start(name, command, port, request, **options)

    def backend(self, body, content_type="application/json"):
        """The URL of a server that answers every request with `body`."""
        (file := self.folder() / "body").write_bytes(body)
        return f"http://127.0.0.1:{self.peer('backend', 'backend', None, file, content_type).port}"

    def gateway(self, config, request=None, files=None, name="reach"):
        """`reach serve` with default settings: its log goes to a file, and recording is on."""
        folder, port, admin = write_config(self.folder(), config, files), free_port(), free_port()
        listen = ["--listen", f"127.0.0.1:{port}", "--admin-listen", f"127.0.0.1:{admin}"]
        contender = self.start(
            name, [*REACH, "serve", "-c", folder, *listen, "--state-dir", folder / "state"], admin, request
        )
        contender.port, contender.admin_port = port, admin
        return contender


def measurement(name):
    """Registers `async def run(stage)`, which prints its own figures."""
    return lambda run: ROWS.setdefault(name, run)


def comparison(name, goal=None, callers=16):
    """Registers `def contenders(stage)`. The first is ours, the second its baseline, and `goal` their highest ratio."""

    def register(contenders):
        async def run(stage):
            await compare(stage, contenders(stage), goal, callers)

        ROWS[name] = run
        return contenders

    return register


def percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


async def compare(stage, contenders, goal=None, callers=16):
    """A ratio is the median over the rounds of one contender's cost to the baseline's in the same round."""
    costs, latencies = ([[] for _ in contenders] for _ in range(2))
    for each in contenders:
        await drive(each.port, each.request, stage.seconds / 2, callers)
    for _ in range(stage.rounds):
        for number, each in enumerate(contenders):
            before = each.processor_seconds()
            timed = await drive(each.port, each.request, stage.seconds, callers)
            await _settle()
            costs[number].append((each.processor_seconds() - before) / len(timed))
            latencies[number] += timed
    print(f"  {'':24}{'µs/call':>10}{'ratio':>8}{'calls/s':>9}{'p50 ms':>9}{'p99 ms':>9}{'MB':>7}{'ready s':>9}")
    for each, cost, timed in zip(contenders, costs, latencies, strict=True):
        ratio = statistics.median(ours / theirs for ours, theirs in zip(cost, costs[1], strict=True))
        verdict = f"  goal {goal:.2f}: {'met' if ratio <= goal else 'MISSED'}" if goal and each is contenders[0] else ""
        print(
            f"  {each.name:24}{statistics.median(cost) * 1e6:10.0f}{ratio:8.3f}"
            f"{callers / statistics.fmean(timed):9.0f}"
            f"{percentile(timed, 0.5) * 1e3:9.2f}{percentile(timed, 0.99) * 1e3:9.2f}"
            f"{each.megabytes():7.1f}{each.ready_seconds:9.2f}{verdict}",
            flush=True,
        )


async def _settle():
    """Work that was put off, such as writing the log and the audit trail, counts too."""
    await asyncio.sleep(0.3)
