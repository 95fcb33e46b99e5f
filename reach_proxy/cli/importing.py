"""`reach import`"""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from reach_proxy.cli.common import ConfigOption, command_app, fail, printable
from reach_proxy.config.fields import is_url
from reach_proxy.config.files import Files
from reach_proxy.config.loader import load
from reach_proxy.config.problems import Mistake, validated
from reach_proxy.config.routes import RouteSettings
from reach_proxy.config.settings import Limits
from reach_proxy.config.sources import name_of
from reach_proxy.protocols import Context, Protocol, protocol_named
from reach_proxy.protocols.documents import Fetcher, shown
from reach_proxy.protocols.http.base import check_headers
from reach_proxy.protocols.http.settings import OverHttp

app = command_app()

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_READS = re.compile(
    r"get|list|find|search|query|read|fetch|retrieve|lookup|look|describe|show|view|count|select|enquire|inquire"
    r"|is|has|exists|ping"
)
_WRITES = re.compile(
    r"add|create|insert|new|next|update|set|put|patch|save|edit|modify|change|delete|remove|clear|reset|cancel|send"
    r"|submit|post|mark|lock|reserve|claim|pay|refund|start|stop|run|execute|login|logout|token|and|or"
)


@app.command()
def import_(
    source: Annotated[str, typer.Argument(help="A WSDL or an OpenAPI document, as a file or a URL.")],
    config: ConfigOption = Path(),
    name: Annotated[str | None, typer.Option(help="The target's name. Default: from the document's.")] = None,
    address: Annotated[str | None, typer.Option(help="Where the service is. Default: as the document says.")] = None,
    header: Annotated[list[str] | None, typer.Option(help="'Name: value', for fetching only; not saved.")] = None,
    ca: Annotated[Path | None, typer.Option(help="A private authority's PEM file, for fetching.")] = None,
    proxy: Annotated[str | None, typer.Option(help="An outbound proxy, for fetching.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the files of an earlier import.")] = False,
) -> None:
    """Save a service's description into adapters/, and write a target file for it."""
    name, adapters = name or name_of(source), config / "adapters"
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        fail("--name takes letters, digits, _ and -, and starts with a letter")
    if config.is_file():
        fail(f"{config} is one file; --config must name the folder that is to hold adapters/")
    headers = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in header or ())}
    try:
        check_headers(headers)
        settings = validated(OverHttp, {"headers": headers, "proxy": proxy, "tls": ca and {"ca": ca}})
        with TemporaryDirectory() as temporary:
            draft = Path(temporary)
            notes = _draft(source, settings, draft, name, address)
            _check_room(source, draft, config, name, force)
            notes = [f"wrote {path}" for path in _move(draft, adapters)] + notes
    except (ValueError, OSError) as error:
        fail(printable(f"cannot import {shown(source)}: {error}"))
    print(*map(printable, notes), sep="\n")


def _draft(source: str, settings: OverHttp, folder: Path, name: str, address: str | None) -> list[str]:
    """Writes all the files into `folder`, and returns what the user should know."""
    context = Context(Files(), folder, Limits())
    fetcher = Fetcher(settings, context, keeps_copies=False)
    keys = _save(source, fetcher, folder, name) | ({"address": address} if address else {})
    kind = protocol_named(keys.get("protocol", "http"))
    located = {key: str(folder / value) if key in ("wsdl", "openapi") else value for key, value in keys.items()}
    protocol = kind(name, validated(kind.Settings, located), context)
    notes = [f"warning: {warning}".replace(f"{folder}/", "") for warning in protocol.warnings]
    if not protocol.operations():
        raise Mistake("it describes no operation")
    try:
        default = str(protocol.addresses()[0])
    except Mistake:
        if address:
            raise
        variable = f"{name.upper().replace('-', '_')}_ADDRESS"
        keys["address"], default = f"${{{variable}}}", ""
        notes.append(f"The document does not say where the service is: set {variable}, or write its address in.")
    reads = [each for each in protocol.operations() if looks_like_a_read(each) and not _is_read(protocol, each)]
    (folder / f"{name}.yaml").write_text(_target_file(name, keys, default, reads), encoding="utf-8")
    check = f"Confirm the {len(reads)} under 'reads' in {name}.yaml, then run" if reads else "Next, run"
    return [*notes, f"{len(protocol.operations())} operations. {check}: reach check"]


def _save(source: str, fetcher: Fetcher, folder: Path, name: str) -> dict[str, Any]:
    content = fetcher.read(source)

    def read(location: str) -> bytes:
        return content if location == source else fetcher.read(location)

    if re.match(rb"[\x00-\x20\x80-\xff]*<", content):
        from reach_proxy.protocols.soap.importing import save_wsdl

        return {"protocol": "soap", **save_wsdl(source, read, folder, name)}
    from reach_proxy.protocols.openapi.importing import save_openapi

    return save_openapi(source, read, folder, name)


def looks_like_a_read(operation: str) -> bool:
    """By the verb that the name starts with, after any `Group_` or `group.` and unless another word says otherwise."""
    words = [word.lower() for word in _WORD.findall(operation)]
    starts = [_WORD.search(part) for part in (operation, re.split(r"[_./-]", operation, maxsplit=1)[-1])]
    has_verb = any(start and _READS.fullmatch(start[0].lower()) for start in starts)
    return has_verb and not any(_WRITES.fullmatch(word) for word in words)


def _is_read(protocol: Protocol[Any, Any], operation: str) -> bool:
    request = protocol.Request.model_validate({"operation": operation})
    return protocol.compile(request, RouteSettings(id="import", target=protocol.name)).reads


def _target_file(name: str, keys: Mapping[str, Any], default_address: str, reads: list[str]) -> str:
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()]
    if "address" not in keys:
        lines += [
            "",
            "# The document's own address, which applies unless you give another.",
            f"# address: {default_address}",
        ]
    lines += [
        "",
        "# The gateway's credentials: bearer, basic, header, oauth2 or login.",
        f'# auth: {{bearer: "${{{name.upper().replace("-", "_")}_TOKEN}}"}}',
        "",
        f"# Each operation that matches becomes the tool {name}_OPERATION. Keep only what agents need.",
        'expose: ["*"]',
        "",
        "# Reads are retried and may be cached; anything else is sent at most once.",
        *(["# GET, HEAD and OPTIONS operations are reads without being listed."] if "openapi" in keys else []),
        *(["# CONFIRM: these were chosen by name alone. Remove any that changes something."] if reads else []),
        "reads:" if reads else "reads: []",
        *(f"  - {_quoted(each)}" for each in reads),
        "",
        "# Route keys, by operation pattern.",
        '# overrides: {"Delete*": {requires_approval: true}}',
    ]
    return "\n".join(["targets:", f"  {name}:", *(f"    {line}".rstrip() for line in lines), ""])


def _quoted(operation: str) -> str:
    """A document must not get to name an environment variable or a file."""
    return json.dumps(operation.replace("${", "$${"), ensure_ascii=not operation.isprintable())


def _files_in(folder: Path) -> list[Path]:
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def _check_room(source: str, draft: Path, config: Path, name: str, force: bool) -> None:
    target_file = config / "adapters" / f"{name}.yaml"
    targets = load(config).tree.get("targets")
    place = getattr(targets, "places", {}).get(name)
    if place and Path(place.file) != target_file:
        raise Mistake(f"there is already a target {name!r} at {place}; choose another with --name")
    for file in _files_in(draft):
        present = config / "adapters" / file
        if not present.exists() or present.read_bytes() == (draft / file).read_bytes():
            continue
        if not is_url(source) and present.samefile(source):
            raise Mistake(f"it would be replaced by what is made from it; choose another --name than {name!r}")
        if not force:
            raise Mistake(f"{present} exists, so nothing was written; use --name, or --force to replace it")


def _move(draft: Path, adapters: Path) -> list[Path]:
    """The target file goes last, so that a running gateway never sees it without its documents."""
    files = sorted(_files_in(draft), key=lambda file: file.suffixes == [".yaml"])
    for file in files:
        (adapters / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(draft / file, adapters / file)
    return [adapters / file for file in files]
