"""`reach check`"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import typer

from reach_proxy.cli.common import (
    ConfigOption,
    JsonOption,
    SourceArgument,
    StateDirOption,
    command_app,
    fail,
    pretty,
    print_table,
    printable,
    source_of,
)
from reach_proxy.compile import Table, compile_table
from reach_proxy.config.problems import ConfigError
from reach_proxy.faces.service import check_exposure
from reach_proxy.routing.language.confusion import easily_confused
from reach_proxy.routing.route import Route
from reach_proxy.values import JsonObject

app = command_app()


@app.command()
def check(
    source: SourceArgument = None,
    config: ConfigOption = Path(),
    state_dir: StateDirOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a configuration and list its routes. No call is made."""
    try:
        table = compile_table(source_of(config, source), {"state_dir": state_dir})
        check_exposure(table)
    except ConfigError as error:
        if not as_json:
            fail(*error.problems)
        print(pretty({"ok": False, "errors": error.problems, "warnings": [], "routes": []}))
        raise typer.Exit(1) from None
    rows, warnings = [_row(route) for route in table.routes], [*table.warnings, *_deeper_warnings(table)]
    if as_json:
        print(pretty({"ok": True, "errors": [], "warnings": warnings, "routes": rows}))
        return
    columns = ("id", "match", "effect", "delivery", "plan")
    print_table(columns, ([row[column] for column in columns] for row in rows))
    for warning in warnings:
        print(f"warning: {printable(warning)}")
    print(f"ok: {len(rows)} routes, {len(table.targets)} targets")


def _row(route: Route) -> JsonObject:
    match, first = route.settings.match, route.forward.legs[0].exchange
    ways = [" ".join(filter(None, ("|".join(match.methods), match.path))), *match.intents]
    return {
        "id": route.id,
        "match": ", ".join(filter(None, ways)),
        "effect": route.settings.effect or ("by method" if first.forwards else route.effect),
        "delivery": "passed through" if first.relays else "translated",
        "plan": route.forward.summary,
    }


def _deeper_warnings(table: Table) -> Iterator[str]:
    """What a running gateway would only find when it first used an operation."""
    for name, target in table.targets.items():
        for warning in target.protocol.inspect():
            yield f"target {name}: {warning}"
    yield from easily_confused(table.routes)
