"""`reach mcp`"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Annotated, Any

import typer

from reach_proxy.cli.common import ConfigOption, SourceArgument, StateDirOption, command_app, fail, run, source_of
from reach_proxy.cli.serve import stop_signal
from reach_proxy.compile import Table, compile_table
from reach_proxy.faces.mcp.bridge import Bridge
from reach_proxy.faces.mcp.stdio import Stdio, serve_pipeline
from reach_proxy.faces.remote import Remote
from reach_proxy.gateway import Pipeline
from reach_proxy.telemetry.log import Log

app = command_app()


@app.command()
def mcp(
    source: SourceArgument = None,
    config: ConfigOption = Path(),
    state_dir: StateDirOption = None,
    agent: Annotated[str | None, typer.Option(help="Call as this agent of the configuration.")] = None,
    user: Annotated[str | None, typer.Option(envvar="REACH_USER", help="The end user of every call.")] = None,
    url: Annotated[
        str | None, typer.Option(envvar="REACH_URL", help="Bridge to this running gateway, with no configuration.")
    ] = None,
    key: Annotated[str | None, typer.Option(envvar="REACH_KEY", help="With --url: the agent's key.")] = None,
    signing_secret: Annotated[
        str | None, typer.Option(envvar="REACH_SIGNING_SECRET", help="With --url: signs each request.")
    ] = None,
) -> None:
    """Serve the tools to an MCP client on standard input and output."""
    headers = {"X-AR-User": user} if user else {}
    if url is None:
        stdio = Stdio()
        run(_serve(lambda: compile_table(source_of(config, source), {"state_dir": state_dir}), stdio, agent, headers))
        return
    if source or agent:
        fail("With --url the gateway has the configuration and the key names the agent; leave out SOURCE and --agent.")
    try:
        remote = Remote(url, key, signing_secret)
    except ValueError as error:
        fail(f"--url: {error}")
    run(_until_stopped(Bridge(remote, Stdio(), headers).serve()))


async def _serve(make_table: Callable[[], Table], stdio: Stdio, agent: str | None, headers: dict[str, str]) -> None:
    log = Log()
    log.capture_logging()
    table = await asyncio.to_thread(make_table)
    table.agents.require(agent)
    for warning in table.warnings:
        log.event("warning", warning)
    pipeline = Pipeline(table)
    pipeline.recorder.sinks.append(log)
    try:
        await _until_stopped(serve_pipeline(pipeline, stdio, agent, headers))
    finally:
        await pipeline.close(table.settings.shutdown_grace_ms / 1000)


async def _until_stopped(work: Coroutine[Any, Any, None]) -> None:
    serving, stopping = asyncio.create_task(work), asyncio.create_task(stop_signal().wait())
    stopping.add_done_callback(lambda _: serving.cancel())
    await asyncio.wait([serving])
    stopping.cancel()
    if not serving.cancelled():
        serving.result()
