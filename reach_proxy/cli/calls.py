"""`reach calls`"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from reach_proxy.cli.common import (
    ConfigOption,
    JsonOption,
    StateDirOption,
    command_app,
    fail,
    pretty,
    print_table,
    run,
    state_settings,
)
from reach_proxy.policy.approvals import Approvals
from reach_proxy.policy.ledger import Ledger
from reach_proxy.policy.webhooks import Webhooks
from reach_proxy.state import open_store
from reach_proxy.values import as_text

T = TypeVar("T")

app = command_app(invoke_without_command=True)


def _with_ledger(config: Path, state_dir: Path | None, use: Callable[[Ledger], Awaitable[T]]) -> T:
    async def work() -> T:
        store = open_store(state_settings(config, state_dir))
        try:
            return await use(Ledger(store, Approvals(store, Webhooks())))
        finally:
            await store.close()

    return run(work())


@app.callback()
def calls(
    context: typer.Context,
    unknown: Annotated[bool, typer.Option("--unknown", help="Only the writes whose outcome is unknown.")] = False,
    config: ConfigOption = Path(),
    state_dir: StateDirOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the writes whose outcome is unknown."""
    if context.invoked_subcommand:
        return
    writes = _with_ledger(config, state_dir, Ledger.unknown)
    if as_json:
        print(pretty({"calls": writes}))
        return
    rows = (
        (w["id"], f"{datetime.fromtimestamp(w['at']):%F %T}", w["agent"], w["route"], as_text(w["params"]))
        for w in writes
    )
    print_table(("id", "time", "agent", "route", "params"), rows)


@app.command()
def settle(
    call_id: Annotated[str, typer.Argument(metavar="ID")],
    config: ConfigOption = Path(),
    state_dir: StateDirOption = None,
) -> None:
    """Release a write of unknown outcome, once you know what happened to it, so that it can be sent again."""
    if _with_ledger(config, state_dir, lambda ledger: ledger.settle(call_id)) is None:
        fail(f"No write with the id {call_id} is of unknown outcome.")
    print(f"Settled {call_id}.")
