"""What the commands share: their options, loading the configuration, and printing."""

from __future__ import annotations

import sys
from collections.abc import Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NoReturn, TypeVar

import msgspec
import typer
import uvloop

from reach_proxy.config.loader import Source, load
from reach_proxy.config.problems import ConfigError, Problems, validated
from reach_proxy.config.settings import Settings
from reach_proxy.config.sources import source_for
from reach_proxy.state import StoreError
from reach_proxy.values import Json, encode

T = TypeVar("T")

ConfigOption = Annotated[
    Path, typer.Option("--config", "-c", envvar="REACH_CONFIG", help="A YAML file, or a folder of them.")
]
StateDirOption = Annotated[
    Path | None, typer.Option(envvar="REACH_STATE_DIR", help="Where state is kept. Default: .reach", show_default=False)
]
SourceArgument = Annotated[
    str | None,
    typer.Argument(help="In place of a configuration: a base URL to pass through, or a WSDL or OpenAPI document."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def command_app(**options: Any) -> typer.Typer:
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, **options)


def source_of(config: Path, source: str | None = None) -> Source:
    return load(config) if source is None else source_for(source)


def state_settings(config: Path, state_dir: Path | None) -> Settings:
    """Only where state is kept. An operator who reads it need not have the targets' secrets at hand."""
    if not config.exists():
        fail(f"--config {config} does not exist.")
    tree, problems = load(config).tree, Problems()
    with problems.checking(tree, ""):
        settings = validated(Settings, {key: tree[key] for key in ("state_dir", "redis") if tree.get(key)})
    with reporting_errors():
        problems.raise_if_any()
    return settings.model_copy(update={"state_dir": state_dir}) if state_dir else settings


def fail(*lines: str) -> NoReturn:
    print(*lines, sep="\n", file=sys.stderr)
    raise typer.Exit(1)


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        fail(*error.problems)
    except StoreError as error:
        fail(f"The state cannot be used: {error}")


def run(work: Coroutine[Any, Any, T]) -> T:
    with reporting_errors():
        return uvloop.run(work)


def pretty(value: Json) -> str:
    return msgspec.json.format(encode(value)).decode()


def printable(text: str) -> str:
    """Text from agents and targets must not steer the terminal."""
    return "".join(
        each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in text.replace("\r\n", "\n")
    )


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 400).print(table)
