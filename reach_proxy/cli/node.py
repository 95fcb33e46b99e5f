"""`reach node`"""

from __future__ import annotations

import asyncio
import logging
import re
import signal
import socket
import ssl
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from yarl import URL

from reach_proxy.cli.common import ConfigOption, SourceArgument, StateDirOption, command_app, fail, run, source_of
from reach_proxy.cli.serve import stop_signal
from reach_proxy.compile import compile_table
from reach_proxy.faces.node import NodeService
from reach_proxy.faces.node.uplink import Uplink, hub_url
from reach_proxy.policy.agents import is_loopback
from reach_proxy.protocols.node.wire import NAME_PATTERN
from reach_proxy.telemetry.log import Log

app = command_app()

HubOption = Annotated[
    list[str],
    typer.Option("--hub", envvar="REACH_HUB", metavar="URL", help="A hub's admin listener. Repeat it for replicas."),
]
TokenOption = Annotated[
    str | None,
    typer.Option(
        envvar=["REACH_REGISTRATION_TOKEN", "REACH_TOKEN"],
        help="The hub's registration.token. Default: that key in this node's configuration.",
    ),
]
NameOption = Annotated[str | None, typer.Option(envvar="REACH_NODE_NAME", help="Default: this machine's name.")]
CaOption = Annotated[Path | None, typer.Option(envvar="REACH_CA", help="A PEM file of authorities to trust for hubs.")]
ProxyOption = Annotated[str | None, typer.Option(envvar="REACH_PROXY", help="An HTTP proxy to dial out through.")]

_log = logging.getLogger(__name__)


@app.command()
def node(
    hubs: HubOption,
    source: SourceArgument = None,
    config: ConfigOption = Path(),
    token: TokenOption = None,
    name: NameOption = None,
    ca: CaOption = None,
    proxy: ProxyOption = None,
    state_dir: StateDirOption = None,
) -> None:
    """Offer this configuration's routes to a gateway that cannot reach their targets, by dialling out to it."""
    urls, tls, name = _urls_of(hubs), _trusting(ca), name or socket.gethostname()[:63]
    if not re.match(NAME_PATTERN, name):
        fail("--name takes up to 63 ASCII letters, digits, _, . and -")

    async def serve() -> None:
        log, stop, hung_up = Log(), stop_signal(), asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hung_up.set)
        log.capture_logging()
        table = await asyncio.to_thread(lambda: compile_table(source_of(config, source), {"state_dir": state_dir}))
        secret = _token_of(token or (table.settings.registration and table.settings.registration.token) or "")
        for warning in (*table.warnings, *(f"{url.origin()} is not encrypted" for url in urls if _is_exposed(url))):
            _log.warning("%s", warning)
        dials = [partial(Uplink, url=url, token=secret, tls=tls, proxy=proxy) for url in urls]
        service = NodeService(table, name, dials)
        service.pipeline.recorder.sinks.append(log)
        await service.offer_routes()
        service.reloader.watch(hung_up)
        await stop.wait()
        await service.stop()

    run(serve())


def _urls_of(hubs: list[str]) -> list[URL]:
    if not (written := " ".join(hubs).replace(",", " ").split()):
        fail("--hub names no hub")
    try:
        return list(dict.fromkeys(map(hub_url, written)))
    except ValueError as error:
        fail(f"--hub {error}")


def _token_of(text: str) -> str:
    if not (token := text.strip()) or not token.isprintable():
        fail("A node needs the hub's registration.token, as one line: set REACH_REGISTRATION_TOKEN or --token.")
    return token


def _trusting(ca: Path | None) -> ssl.SSLContext | None:
    try:
        return ssl.create_default_context(cafile=ca) if ca else None
    except OSError as error:
        fail(f"--ca {ca} cannot be used: {error}")


def _is_exposed(url: URL) -> bool:
    return url.scheme in ("http", "ws") and not is_loopback(url.host or "")
