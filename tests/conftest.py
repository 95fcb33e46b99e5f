import itertools
import os
from contextlib import nullcontext

import pytest
import uvloop
from hypothesis import HealthCheck, settings

from tests.limits.caps import growing_by_at_most
from tests.limits.documents import GIB
from tests.support.gateways import Gateway, GatewayProcess, write_config
from tests.support.targets import Target

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_asyncio_loop_factories():
    return {"uvloop": uvloop.new_event_loop}


@pytest.fixture(autouse=True)
def limits_are_tried_under_a_cap(request):
    """On memory. Every test has one on time."""
    with growing_by_at_most(GIB) if "limits" in request.node.nodeid.partition("::")[0] else nullcontext():
        yield


@pytest.fixture
async def started():
    """Whatever is added is stopped when the test ends."""
    things = []
    yield things
    for thing in reversed(things):
        await thing.stop()


@pytest.fixture
def target(started):
    """`await target(script)` starts a scripted target."""

    async def start(script=None, **options):
        started.append(made := await Target(script).start(**options))
        return made

    return start


@pytest.fixture
def folders(tmp_path):
    return (tmp_path / f"config{number}" for number in itertools.count())


@pytest.fixture
def gateway(started, folders):
    """`await gateway(yaml)` runs a gateway in this process."""

    async def start(config, files=None, state_dir=None):
        folder = write_config(next(folders), config, files)
        started.append(made := await Gateway.start(folder, state_dir or folder / "state"))
        return made

    return start


@pytest.fixture
def gateway_process(started, folders):
    """`await gateway_process(yaml)` runs `reach serve`."""

    async def start(config, *arguments, files=None, state_dir=None, **options):
        folder = write_config(next(folders), config, files)
        started.append(made := await GatewayProcess.start(folder, state_dir or folder / "state", *arguments, **options))
        return made

    return start


def pytest_terminal_summary(terminalreporter):
    if terminalreporter.stats.get("skipped"):
        terminalreporter.section("skipped")
        for report in terminalreporter.stats["skipped"]:
            terminalreporter.line(f"{report.nodeid}: {report.longrepr[2].removeprefix('Skipped: ')}")
        terminalreporter.line("`make servers` installs the rest.")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("FAIL_ON_SKIP") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
