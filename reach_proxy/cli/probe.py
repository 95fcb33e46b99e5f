"""`reach probe`"""

from __future__ import annotations

import asyncio
import textwrap
from pathlib import Path
from typing import Annotated, Literal

import typer

from reach_proxy.call import Failure
from reach_proxy.cli.common import (
    ConfigOption,
    JsonOption,
    SourceArgument,
    StateDirOption,
    command_app,
    fail,
    pretty,
    printable,
    run,
    source_of,
)
from reach_proxy.compile import compile_table
from reach_proxy.faces.probe import probe as run_probe
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.inbound import parse_object
from reach_proxy.values import JsonObject

app = command_app()

_EXAMPLE = '{"intent": "order_query", "params": {"order_id": "SO1"}}'


@app.command()
def probe(
    request: Annotated[str, typer.Option("--request", "-r", help=f'JSON such as {_EXAMPLE}, or {{"text": "..."}}.')],
    source: SourceArgument = None,
    config: ConfigOption = Path(),
    state_dir: StateDirOption = None,
    send: Annotated[bool, typer.Option("--send", help="Send it even if it is not a read.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Send nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Make one call and show each stage, the outgoing message, the raw reply and the result."""
    sends: Literal["nothing", "reads", "anything"] = "nothing" if dry_run else "anything" if send else "reads"

    async def trace() -> JsonObject:
        described = parse_object(request.encode(errors="replace"))
        pipeline = Pipeline(
            await asyncio.to_thread(lambda: compile_table(source_of(config, source), {"state_dir": state_dir}))
        )
        try:
            return await run_probe(pipeline, described, sends)
        finally:
            await pipeline.close()

    try:
        traced = run(trace())
    except Failure as failure:
        fail(f"--request: {failure.message} For example: {_EXAMPLE}")
    print(pretty(traced) if as_json else printable(as_text(traced, dry_run)))
    raise typer.Exit(0 if traced["result"]["success"] else 1)


def as_text(traced: JsonObject, dry_run: bool) -> str:
    lines = []
    for event in traced["trace"]:
        lines.append(f"{event['at_ms']:9.1f} ms  {event['stage']:<9} {event['reason']}")
        for key, mark in (("request", "> "), ("reply", "< ")):
            if event.get(key):
                lines.append(textwrap.indent(event[key], " " * 14 + mark, lambda _: True))
    hint = "; it is not a read, so add --send to send it" if traced["verdict"] == "not sent" and not dry_run else ""
    lines.append(f"{traced['ms']:9.1f} ms  {'verdict':<9} {traced['verdict']}{hint}")
    return "\n".join([*lines, "", pretty(traced["result"])])
