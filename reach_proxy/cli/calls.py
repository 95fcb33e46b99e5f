"""`reach calls`. It reads `state_dir` itself, so it needs no running gateway."""

from __future__ import annotations

import asyncio
import getpass
import sqlite3
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, SupportsFloat, TypeVar

import typer

from reach_proxy.cli.common import (
    ConfigOption,
    JsonOption,
    StateDirOption,
    command_app,
    fail,
    pretty,
    print_table,
    printable,
    reporting_errors,
    run,
    state_settings,
)
from reach_proxy.config.problems import Mistake, validated
from reach_proxy.config.settings import Settings
from reach_proxy.policy.holds import Holds
from reach_proxy.state import open_store
from reach_proxy.telemetry.audit.file import append_one
from reach_proxy.telemetry.audit.query import Filter, reading
from reach_proxy.telemetry.record import decision_record
from reach_proxy.values import JsonObject, as_text, encode

T = TypeVar("T")

DEFAULT_LIMIT = 50
_FOLLOW_SECONDS = 0.25
_COLUMNS = ("time", "id", "agent", "user", "route", "target", "code", "verdict", "ms")

IdArgument = Annotated[str, typer.Argument(metavar="ID")]
ByOption = Annotated[str | None, typer.Option(help="Who decides. Default: your login name.")]

app = command_app(invoke_without_command=True)


@app.callback()
def calls(
    context: typer.Context,
    agent: Annotated[str | None, typer.Option(help="Only this agent's calls.")] = None,
    user: Annotated[str | None, typer.Option(help="Only calls made for this user.")] = None,
    route: Annotated[str | None, typer.Option(help="Only calls to this route.")] = None,
    target: Annotated[str | None, typer.Option(help="Only calls that ended at this target.")] = None,
    session_id: Annotated[
        str | None, typer.Option("--session-id", "--session", help="Only this session's calls.")
    ] = None,
    code: Annotated[str | None, typer.Option(help="Only this outcome: ok, or an error's code.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="A time ago, such as 15m, or an ISO date.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Likewise.")] = None,
    limit: Annotated[
        int | None,
        typer.Option("--limit", "-n", min=1, help=f"Only the latest N. Default: {DEFAULT_LIMIT}; all with --jsonl."),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing calls as they end.")] = False,
    sums: Annotated[bool, typer.Option("--sum", "--by-agent", help="Sum calls, time and cost by agent.")] = False,
    unknown: Annotated[bool, typer.Option("--unknown", help="The writes whose outcome is unknown.")] = False,
    config: ConfigOption = Path(),
    state_dir: StateDirOption = None,
    as_json: JsonOption = False,
    as_lines: Annotated[bool, typer.Option("--jsonl", help="Export JSON Lines.")] = False,
) -> None:
    """Show the calls on record, the latest last."""
    context.obj = config, state_dir
    if context.invoked_subcommand:
        return
    settings = state_settings(config, state_dir)
    try:
        names = {"agent": agent, "user": user, "route": route, "target": target, "session_id": session_id, "code": code}
        wanted = validated(Filter, names | {"since": since, "until": until})
    except Mistake as mistake:
        fail(f"--{mistake}")
    with reporting_errors():
        if unknown:
            writes = run(_with_holds(settings, Holds.unknown))
            writes = [
                each for each in writes if all(names[key] in (None, each[key]) for key in ("agent", "user", "route"))
            ]
            _show("calls", writes, as_json, as_lines, lambda: print_writes(writes, "No write is of unknown outcome."))
        elif sums:
            with reading(settings.state_dir) as reader:
                agents = reader.usage(wanted)
            _show("agents", agents, as_json, as_lines, lambda: _print_sums(agents))
        elif follow:
            with suppress(KeyboardInterrupt):
                for call in _following(settings.state_dir, wanted, limit or 10):
                    print(encode(call).decode() if as_json or as_lines else _line(call), flush=True)
        else:
            with reading(settings.state_dir) as reader:
                is_export = as_lines and limit is None
                found = reader.in_order(wanted) if is_export else reader.latest(wanted, limit or DEFAULT_LIMIT)[::-1]
                _show("calls", found, as_json, as_lines, lambda: _print_calls(found, settings.state_dir))


def _show(
    name: str, items: Iterable[JsonObject], as_json: bool, as_lines: bool, for_people: Callable[[], None]
) -> None:
    if as_lines:
        for item in items:
            print(encode(item).decode())
    elif as_json:
        print(pretty({name: list(items)}))
    else:
        for_people()


def _following(state_dir: Path, wanted: Filter, backlog: int) -> Iterator[JsonObject]:
    seen = None
    while True:
        with reading(state_dir) as reader:
            last = reader.last_seq()
            fresh = wanted.model_copy(update={"after": seen, "before": last + 1})
            yield from reversed(reader.latest(fresh, backlog)) if seen is None else reader.in_order(fresh)
        seen = last
        time.sleep(_FOLLOW_SECONDS)


def _local_time(seconds: SupportsFloat) -> str:
    return f"{datetime.fromtimestamp(float(seconds)):%F %T}"


def _cells(call: JsonObject) -> list[str]:
    shown = call | {"time": _local_time(call["at"]), "ms": f"{call['ms']:.1f}"}
    return [shown[column] or "-" for column in _COLUMNS]


def _line(call: JsonObject) -> str:
    return printable("  ".join(_cells(call)))


def _print_calls(found: Iterable[JsonObject], state_dir: Path) -> None:
    if rows := [_cells(call) for call in found]:
        print_table(_COLUMNS, rows)
    else:
        print(f"No such calls are on record in {state_dir}.")


def _print_sums(agents: list[JsonObject]) -> None:
    rows = (
        (each["agent"] or "-", each["calls"], each["failed"], f"{each['ms'] / 1000:.3f}", as_text(each["cost"]))
        for each in agents
    )
    print_table(("agent", "calls", "failed", "seconds", "cost"), rows)


def print_writes(writes: list[JsonObject], if_none: str) -> None:
    rows = [(w["id"], _local_time(w["at"]), w["agent"], w["user"], w["route"], as_text(w["params"])) for w in writes]
    if rows:
        print_table(("id", "time", "agent", "user", "route", "params"), rows)
    else:
        print(if_none)


async def _with_holds(settings: Settings, use: Callable[[Holds], Awaitable[T]]) -> T:
    store = open_store(settings)
    try:
        return await use(Holds(store))
    finally:
        await store.close()


def login_name() -> str:
    """A container's user often has none."""
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "admin"


def _settings_for(context: typer.Context, config: Path, state_dir: Path | None) -> Settings:
    """The options may stand before the subcommand or after it."""
    outer_config, outer_state_dir = context.obj
    return state_settings(outer_config if config == Path() else config, state_dir or outer_state_dir)


@app.command()
def show(
    context: typer.Context,
    call_id: IdArgument,
    config: ConfigOption = Path(),
    state_dir: StateDirOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show one call: its stages, attempts and params."""
    with reporting_errors(), reading(_settings_for(context, config, state_dir).state_dir) as reader:
        found = reader.latest(Filter(id=call_id), 1)
    if not found:
        fail(f"No call with the id {call_id} is on record.")
    call = found[0]
    if as_json:
        print(pretty(call))
        return
    _print_calls(found, Path())
    for event in call["trace"]:
        print(printable(f"{event['at_ms']:9.1f} ms  {event['stage']:<10} {event['reason']}"))
    for name in ("text", "params", "dropped", "message"):
        if call[name]:
            print(printable(f"{name}: {as_text(call[name])}"))


@app.command()
def settle(
    context: typer.Context,
    call_id: IdArgument,
    reason: Annotated[str | None, typer.Option(help="What you found out.")] = None,
    by: ByOption = None,
    config: ConfigOption = Path(),
    state_dir: StateDirOption = None,
) -> None:
    """Release a write of unknown outcome, once you know what happened to it, so that it can be sent again."""
    settings = _settings_for(context, config, state_dir)

    async def work(holds: Holds) -> None:
        if (settled := await holds.settle(call_id)) is None:
            fail(f"No write with the id {call_id} is of unknown outcome.")
        record = decision_record("settled", settled, by or login_name(), reason)
        try:
            await asyncio.to_thread(append_one, settings.state_dir, record)
        except (OSError, sqlite3.Error) as error:
            fail(f"Settled {call_id}, but that could not be put on record: {error}")

    run(_with_holds(settings, work))
    print(f"Settled {call_id}.")
