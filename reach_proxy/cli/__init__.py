"""The `reach` command. Each command's module is imported only when that command runs or is listed."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from reach_proxy import __version__

_COMMANDS = {
    "serve": "serve",
    "demo": "demo",
    "check": "check",
    "probe": "probe",
    "import": "importing",
    "mcp": "mcp",
    "calls": "calls",
    "approvals": "approvals",
    "tune": "tune",
    "node": "node",
    "schema": "schema",
}
"""Command → the module that holds its `app`."""


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _COMMANDS:
            return None
        command = typer.main.get_command(import_module(f"{__name__}.{_COMMANDS[cmd_name]}").app)
        command.name = cmd_name
        return command


_app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"reach {__version__}")
        raise typer.Exit


@_app.callback()
def _reach(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Reach Proxy gets an AI agent's tool calls to the systems that do the work."""


def main() -> None:
    # Looking for plug-ins reads the metadata of every installed package, and none should see our secrets.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    if sys.argv[1:2] == ["serve"]:
        from reach_proxy.cli.footprint import import_lightly

        import_lightly()
    _app(prog_name="reach")
