"""`reach serve`"""

from __future__ import annotations

import asyncio
import gc
import logging
import resource
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from reach_proxy.cli.common import ConfigOption, SourceArgument, StateDirOption, command_app, fail, run, source_of
from reach_proxy.compile import compile_table
from reach_proxy.config.fields import Listener, parse_listener
from reach_proxy.config.loader import Source
from reach_proxy.faces.service import Service
from reach_proxy.telemetry.log import Log

app = command_app()

ListenOption = Annotated[
    str | None,
    typer.Option(envvar="REACH_LISTEN", metavar="HOST:PORT", help="Where agents call. Default: 127.0.0.1:8080"),
]
AdminListenOption = Annotated[
    str | None,
    typer.Option(envvar="REACH_ADMIN_LISTEN", metavar="HOST:PORT", help="Probes and console. Default: 127.0.0.1:8081"),
]

_log = logging.getLogger(__name__)


@app.command()
def serve(
    source: SourceArgument = None,
    config: ConfigOption = Path(),
    listen: ListenOption = None,
    admin_listen: AdminListenOption = None,
    state_dir: StateDirOption = None,
) -> None:
    """Run the gateway. It reloads when a file changes and on SIGHUP, and finishes its calls on SIGTERM."""
    run(_serve(lambda: source_of(config, source), overrides_of(listen, admin_listen, state_dir)))


def overrides_of(listen: str | None, admin_listen: str | None, state_dir: Path | None) -> dict[str, Any]:
    def listener(flag: str, value: str | None) -> Listener | None:
        try:
            return parse_listener(value) if value else None
        except ValueError as error:
            fail(f"{flag} {error}")

    return {
        "listen": listener("--listen", listen),
        "admin_listen": listener("--admin-listen", admin_listen),
        "state_dir": state_dir,
    }


def stop_signal() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def _tune_process() -> None:
    """Two descriptors for each stream; and no collector passes over a table that lives as long as the process."""
    with suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    gc.collect()
    gc.freeze()
    gc.set_threshold(5_000, 20, 20)


async def _serve(read_source: Callable[[], Source], overrides: dict[str, Any]) -> None:
    log, stop, hung_up = Log(), stop_signal(), asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hung_up.set)
    log.capture_logging()
    table = await asyncio.to_thread(lambda: compile_table(read_source(), overrides))
    service = Service(table)
    service.pipeline.recorder.sinks.append(log)
    try:
        await service.start()
        for warning in table.warnings:
            _log.warning("%s", warning)
        admin = f"; admin on http://{service.admin_listen}" if service.admin_listen else ""
        _log.info("serving %d routes on http://%s%s", len(table.routes), service.listen, admin)
        del table
        _tune_process()
        service.reloader.watch(hung_up)
        await stop.wait()
        _log.info("stopping once %d running calls have ended", len(service.pipeline.recorder.live))
    finally:
        await service.stop()
