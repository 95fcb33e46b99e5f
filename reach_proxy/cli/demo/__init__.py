"""`reach demo`"""

from __future__ import annotations

import asyncio
import os
import secrets
import socket
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

import reach_proxy
from reach_proxy.cli.common import command_app, run
from reach_proxy.cli.demo.backends import Backends
from reach_proxy.cli.demo.tour import STOPS, take_tour
from reach_proxy.cli.serve import AdminListenOption, ListenOption, overrides_of, stop_signal
from reach_proxy.compile import compile_table
from reach_proxy.config.fields import Listener
from reach_proxy.config.loader import load
from reach_proxy.faces.service import Service
from reach_proxy.telemetry.log import Log

app = command_app()


@app.command()
def demo(
    listen: ListenOption = None,
    admin_listen: AdminListenOption = None,
    once: Annotated[bool, typer.Option("--once", help="Stop after the tour.")] = False,
) -> None:
    """Start small legacy systems and the example configuration, make a few calls, and keep serving."""
    with tempfile.TemporaryDirectory(prefix="reach-demo-") as state_dir:
        overrides = overrides_of(listen, admin_listen, Path(state_dir))
        for key, port in (("listen", 8080), ("admin_listen", 8081)):
            overrides[key] = overrides[key] or _this_or_any(port)
        run(_demo(overrides, once))


def _this_or_any(port: int) -> Listener:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return Listener("127.0.0.1", 0)
    return Listener("127.0.0.1", port)


def _example_folder() -> Path:
    """A wheel carries a copy of `routes/` and `adapters/`; a checkout has them beside the package."""
    package = Path(reach_proxy.__file__).parent
    return package / "example" if (package / "example").is_dir() else package.parent


async def _demo(overrides: dict[str, Any], once: bool) -> None:
    console, backends, stop = Console(soft_wrap=True, highlight=False, markup=False), Backends(), stop_signal()
    os.environ.update(await backends.start())
    source, token = load(_example_folder()), secrets.token_urlsafe(12)
    source.tree["admin"] = {"token": token}
    service = Service(await asyncio.to_thread(compile_table, source, overrides))
    try:
        await service.start()
        console.print(f"Reach Proxy is serving the example in {_example_folder()}")
        await take_tour(service, console)
        if once:
            return
        console.print("\nTry it yourself:", style="bold")
        for line in dict.fromkeys(each.curl(f"http://{service.listen}") for each in STOPS):
            console.print(f"  {line}")
        console.print(f"\nMCP:     http://{service.listen}/_reach/mcp")
        console.print(f"Console: http://{service.admin_listen}/#token={token}")
        console.print("Ctrl-C stops it.\n")
        service.pipeline.recorder.sinks.append(Log())
        await stop.wait()
    finally:
        await service.stop()
        await backends.stop()
