"""The whole pipeline on a fake clock, against targets that exist only as scripts."""

import asyncio
import random
import selectors
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from reach_proxy.call import Call, Failure
from reach_proxy.compile import compile_table
from reach_proxy.config.fields import Model
from reach_proxy.config.loader import load
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.response import Answer
from reach_proxy.protocols import Exchange, Protocol
from reach_proxy.protocols.http.judging import verdict_of
from reach_proxy.state.sqlite import SqliteStore
from tests.support.gateways import write_config

FOREVER = 10**6


class FakeClockLoop(asyncio.SelectorEventLoop):
    """Jumps to the next timer instead of waiting for it. Work for threads runs at once, so it takes no time."""

    def __init__(self):
        self._now = 1000.0
        selector = selectors.DefaultSelector()
        selector.select = self._skip
        super().__init__(selector)

    def _skip(self, timeout):
        assert timeout is not None, "nothing can ever wake the simulation"
        self._now += timeout
        return []

    def time(self):
        return self._now

    def run_in_executor(self, executor, function, *arguments):
        future = self.create_future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


class Act(NamedTuple):
    """What a target does with one attempt."""

    kind: str = "answer"
    """`answer`, `reset` (after it has the request), `refuse` or `lose` (the connection breaks before it has it)."""
    seconds: float = 0.01
    status: int = 200
    retry_after: float | None = None


HANG, REFUSE, RESET, ERROR = Act(seconds=FOREVER), Act("refuse", 0.001), Act("reset"), Act(status=500)


class Received(NamedTuple):
    at: float
    target: str
    host: str
    params: dict


class World:
    def __init__(self):
        self.scripts = defaultdict(lambda: Act())
        """By target: an `Act`, or a function of the attempt that gives one."""
        self.received = []
        self.open_attempts = 0
        self.pipeline = None

    @property
    def now(self):
        return asyncio.get_running_loop().time()

    def targets_reached(self):
        return [each.target for each in self.received]

    async def call(self, tool="it", params=None, **fields):
        """The result, and the seconds that it took."""
        began = self.now
        result = await self.pipeline.handle(Call("test", tool=tool, params=params or {}, **fields))
        return result, round(self.now - began, 2)

    async def code(self, *arguments, **fields):
        """The failure's code, else the source."""
        result, _ = await self.call(*arguments, **fields)
        return result.error.code if result.error else result.source

    async def play(self, params, attempt):
        act = self.scripts[attempt.target]
        act = act(attempt) if callable(act) else act
        if act.kind == "refuse":
            with attempt.connecting():
                await asyncio.sleep(act.seconds)
                raise ConnectionRefusedError
        if act.kind != "lose":
            self.received.append(Received(self.now, attempt.target, attempt.endpoint.host, params))
        number = len(self.received)
        await asyncio.sleep(act.seconds)
        if act.kind != "answer":
            raise Failure("upstream_failed", "It hung up.")
        value = {"from": attempt.target, "number": number}
        return Answer(value, act.status, verdict=verdict_of(act.status), retry_after=act.retry_after)


def _protocol_for(world):
    class ScriptedExchange(Exchange):
        def build(self, params, call, ticket):
            return params

        async def send(self, message, attempt):
            world.open_attempts += 1
            try:
                return await world.play(message, attempt)
            finally:
                world.open_attempts -= 1

        def read(self, raw):
            return raw

        def show(self, message, endpoint):
            return str(message)

    class Scripted(Protocol):
        Request = Model

        def compile(self, request, route):
            return ScriptedExchange()

    return Scripted


def simulate(config, scenario, seed=0):
    """Runs `await scenario(world)`, then checks that no task and no attempt is left."""
    world = World()

    async def run(folder):
        with mock.patch("reach_proxy.compile.targets.protocol_named", return_value=_protocol_for(world)):
            table = compile_table(load(write_config(folder, config)), {"state_dir": folder})
        world.pipeline = Pipeline(table, SqliteStore(folder, asyncio.get_running_loop().time))
        world.pipeline.recorder.sinks.clear()
        try:
            await scenario(world)
            await asyncio.sleep(120)
            assert (asyncio.all_tasks(), world.open_attempts) == ({asyncio.current_task()}, 0)
            assert not world.pipeline.recorder.live
        finally:
            await world.pipeline.close()

    random.seed(seed)
    with tempfile.TemporaryDirectory() as folder, asyncio.Runner(loop_factory=FakeClockLoop) as runner:
        runner.run(run(Path(folder)))


def simulated(config):
    """Makes a test of `async def scenario(world)`."""
    return lambda scenario: lambda: simulate(config, scenario)


def two_targets(route="", main="", backup="", top="", address="127.0.0.1:1"):
    return f"""
        {top}
        targets:
          main: {{address: {address}, {main}}}
          backup: {{address: "127.0.0.1:2", {backup}}}
        routes:
          - {{id: it, target: main, {route}}}
          - {{id: sibling, target: main, effect: read}}
          - {{id: other, target: backup, effect: read}}
    """
