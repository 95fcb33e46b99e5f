"""`reach tune`"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from reach_proxy.cli.common import (
    ConfigOption,
    JsonOption,
    SourceArgument,
    StateDirOption,
    command_app,
    fail,
    pretty,
    printable,
    reporting_errors,
    source_of,
)
from reach_proxy.compile import compile_table
from reach_proxy.telemetry.audit.query import moment_of, reading
from reach_proxy.telemetry.audit.tuning import Evidence
from reach_proxy.values import JsonObject, encode

MAX_CALLS = 500_000

app = command_app()


@app.command()
def tune(
    source: SourceArgument = None,
    config: ConfigOption = Path(),
    state_dir: StateDirOption = None,
    since: Annotated[str, typer.Option(metavar="TIME", help="A time ago, such as 2h, or an ISO date.")] = "3d",
    min_calls: Annotated[int, typer.Option(min=1, help="Propose no timeout from fewer attempts.")] = 20,
    as_json: JsonOption = False,
) -> None:
    """Propose timeouts, budgets and examples from the record, as YAML. Nothing is changed."""
    try:
        start = moment_of(since)
    except ValueError as error:
        fail(f"--since {error}")
    with reporting_errors():
        table = compile_table(source_of(config, source), {"state_dir": state_dir})
        with reading(table.settings.state_dir) as reader:
            evidence = Evidence(islice(reader.detailed(start), MAX_CALLS), min_calls)
    advice = evidence.advice(table.targets, table.routes)
    if as_json:
        print(pretty(advice))
    elif advice["calls"]:
        print("\n".join(_as_yaml(advice)))
    else:
        print(f"# No calls in that time are on record in {printable(str(table.settings.state_dir))}.")


def _quoted(text: str) -> str:
    """YAML reads JSON strings, and the escapes that `printable` writes."""
    return printable(encode(text).decode())


def _as_yaml(advice: JsonObject) -> Iterator[str]:
    yield f"# From {advice['calls']} calls. Merge what you agree with into the configuration."
    proposed = [target for target in advice["targets"] if target["timeout_ms"]]
    if proposed:
        yield "targets:"
    for target in proposed:
        yield f"  {_quoted(target['name'])}:\n    timeout_ms: {target['timeout_ms']}  # {target['why']}"
    yield from (f"# {target['name']}: {target['why']}" for target in advice["targets"] if not target["timeout_ms"])
    yield from _routes(advice)
    if refused := [phrase for phrase in advice["phrases"] if phrase["route"] is None]:
        yield "# No route took these requests. Add those that one should take to its match.examples."
        yield from (f"#   {_quoted(phrase['text'])} ({phrase['count']} times)" for phrase in refused)


def _routes(advice: JsonObject) -> Iterator[str]:
    lines: dict[str, list[str]] = {}
    for route in advice["routes"]:
        lines[route["id"]] = [f"{key}: {route[key]}  # {why}" for key, why in route["why"].items()]
    for route_id in dict.fromkeys(phrase["route"] for phrase in advice["phrases"] if phrase["route"]):
        phrases = [phrase for phrase in advice["phrases"] if phrase["route"] == route_id]
        examples = [f"    - {_quoted(each['text'])}  # needed the model {each['count']} times" for each in phrases]
        lines.setdefault(route_id, []).extend(["match:", "  examples:", *examples])
    if lines:
        yield "routes:"
    for route_id, its_lines in lines.items():
        yield f"  - id: {_quoted(route_id)}"
        yield from (f"    {line}" for line in its_lines)
