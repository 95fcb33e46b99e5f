"""`reach approvals`. It goes through the admin API: files and loopback are no proof, since an agent shares them."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import aiohttp
import typer

from reach_proxy.cli.calls import ByOption, login_name, print_writes
from reach_proxy.cli.common import ConfigOption, JsonOption, command_app, fail, pretty, printable, run
from reach_proxy.config.fields import Listener, is_url, parse_listener
from reach_proxy.config.loader import load
from reach_proxy.values import JsonObject, decode

app = command_app()

_DEFAULT_ADDRESS = "127.0.0.1:8081"
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@app.command()
def approvals(
    action: Annotated[str, typer.Argument(metavar="[list|approve|deny]")] = "list",
    approval_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    reason: Annotated[str | None, typer.Option(help="Why. The agent is told the reason for a denial.")] = None,
    by: ByOption = None,
    address: Annotated[
        str | None,
        typer.Option(
            "--admin-listen",
            "--admin",
            "--url",
            envvar="REACH_ADMIN_LISTEN",
            metavar="HOST:PORT",
            help="The admin listener, or its URL. Default: the configuration's.",
        ),
    ] = None,
    token: Annotated[
        str | None, typer.Option(envvar="REACH_ADMIN_TOKEN", help="The admin token. Default: the configuration's.")
    ] = None,
    config: ConfigOption = Path(),
    as_json: JsonOption = False,
) -> None:
    """List the calls that wait for a person, or approve or deny one."""
    if action not in ("list", "approve", "deny") or (action == "list") != (approval_id is None):
        fail("Use: reach approvals, reach approvals approve ID, or reach approvals deny ID")
    url, token = _admin(config, address, token)
    if approval_id is None:
        answer = run(_ask("GET", f"{url}/api/approvals", token, "approvals"))
    else:
        decision = {"by": by or login_name(), "reason": reason}
        path = f"/api/approvals/{quote(approval_id, safe='')}/{action}"
        answer = run(_ask("POST", url + path, token, "decided_by", decision))
    if as_json:
        print(pretty(answer))
    elif approval_id:
        print(printable(f"{answer['state'].capitalize()} {answer['route']} for the agent {answer['agent']}."))
    else:
        print_writes(answer["approvals"], "No call is waiting for approval.")


def _admin(config: Path, address: str | None, token: str | None) -> tuple[str, str]:
    """An operator need not have the targets' secrets at hand, so only `admin` has to be sound."""
    written = load(config).tree.get("admin")
    admin = written if isinstance(written, dict) else {}
    token = (token or str(admin.get("token") or "")).strip()
    if not token or "${" in token or not token.isprintable():
        fail("The admin token is needed: set REACH_ADMIN_TOKEN, or pass --token or --config.")
    address = address or str(admin.get("listen") or _DEFAULT_ADDRESS)
    if is_url(address):
        return address.rstrip("/"), token
    try:
        host, port = parse_listener(address)
    except ValueError as error:
        fail(f"--admin-listen {error}")
    return f"http://{Listener(_LOOPBACK_OF.get(host, host), port)}", token


async def _ask(method: str, url: str, token: str, expected: str, body: JsonObject | None = None) -> JsonObject:
    """`expected` is a key by which the admin API's answer is told from another server's."""
    headers, timeout = {"Authorization": f"Bearer {token}"}, aiohttp.ClientTimeout(total=30)
    try:
        async with aiohttp.request(
            method, url, json=body, headers=headers, timeout=timeout, allow_redirects=False
        ) as reply:
            answer = decode(await reply.read())
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        fail(_no_api(url, str(error) or "timeout"))
    match answer:
        case {"error": {"message": str(message)}} if "meta" not in answer:
            fail(printable(message))
    if not isinstance(answer, dict) or expected not in answer:
        fail(_no_api(url, "another server did"))
    return answer


def _no_api(url: str, cause: str) -> str:
    return f"No admin API answered at {url} ({cause}). Is the gateway running? See --admin-listen."
