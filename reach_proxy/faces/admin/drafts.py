"""A route from the console's editor, compiled beside the running table and never into it."""

from __future__ import annotations

import asyncio
import copy
import re
import textwrap
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from reach_proxy.compile import Table, compile_table
from reach_proxy.config.files import Files
from reach_proxy.config.loader import Source
from reach_proxy.config.problems import Mistake, Problems
from reach_proxy.config.reader import read_yaml
from reach_proxy.config.tree import Items, Place, Section
from reach_proxy.gateway import Pipeline
from reach_proxy.mapping.mask import HIDDEN, Secrets
from reach_proxy.policy.cache import Cache
from reach_proxy.routing.route import Route

_NAME = "draft"
_DOCUMENT_MARKS = re.compile(r"^(?:---|\.\.\.)(?:\s|$)", re.MULTILINE)
_SHAPE = "a draft is one route, a list of routes, or 'routes:' and a list; it cannot define targets or settings"


@dataclass
class Draft:
    pipeline: Pipeline
    """Shares the running one's targets, store and record."""
    routes: list[Route]
    warnings: list[str]
    yaml: str
    """As a file under `routes/` would hold it."""


@asynccontextmanager
async def drafted(pipeline: Pipeline, text: str) -> AsyncIterator[Draft]:
    """Raises `ConfigError`. A drafted route stands in for the running one with its id."""
    running = pipeline.table
    written, as_file = await asyncio.to_thread(_read, text)
    table = await asyncio.to_thread(_compile, running, written)
    try:
        trial = copy.copy(pipeline)
        trial.table, trial.cache = table, Cache(table.settings.limits.cache_bytes)
        warnings = [warning for warning in table.warnings if warning.startswith(f"{_NAME}:")]
        if "${" in text:
            warnings.append(f"{_NAME}: ${{...}} stays as it is written here; it is filled in once the file is loaded")
        if HIDDEN in text:
            warnings.append(f"{_NAME}: {HIDDEN} stands for a credential; write a ${{...}} reference in its place")
        yield Draft(trial, [table.router.by_id[route["id"]] for route in written], warnings, as_file)
    finally:
        await table.close(keep=running)


def _read(text: str) -> tuple[list[Section], str]:
    """With nothing to fill `${...}` in, a draft reads neither the environment nor a file."""
    text, problems = textwrap.dedent(text.removeprefix("\ufeff").replace("\r\n", "\n")).rstrip() + "\n", Problems()
    documents = read_yaml(text.encode(), Path(_NAME), problems)
    problems.raise_if_any()
    written = documents[0] if len(documents) == 1 else None
    body = textwrap.indent(_DOCUMENT_MARKS.sub("", text).lstrip("\n"), "  ")
    if isinstance(written, Section) and written.keys() == {"routes"}:
        written, as_file = written["routes"], text
    elif isinstance(written, Section) and written.keys().isdisjoint(("routes", "targets")):
        written, as_file = [written], f"routes:\n  - {textwrap.indent(body, '  ')[4:]}"
    else:
        as_file = f"routes:\n{body}"
    if not (isinstance(written, list) and written and all(isinstance(route, Section) for route in written)):
        problems.add(Place(_NAME, 1), _SHAPE)
        problems.raise_if_any()
    return list(written or ()), as_file


def _compile(running: Table, drafts: list[Section]) -> Table:
    tree = copy.copy(running.source.tree)
    routes: list[Any] = list(tree.get("routes") or ())
    standing = {route["id"]: number for number, route in enumerate(routes)}
    for draft in drafts:
        if (number := standing.pop(str(draft.get("id")), None)) is None:
            routes.append(draft)
        else:
            routes[number] = draft
    tree["routes"] = routes
    source = Source(tree, secrets=running.source.secrets)
    return compile_table(source, {"state_dir": running.settings.state_dir}, previous=running)


def as_written(table: Table, route: Route) -> str | None:
    """The route as its file has it, with no `${...}` filled in. None for one that no file spells out."""
    written = table.source.tree.get("routes")
    if not isinstance(written, Items):
        return None
    files = (written.places[number].file for number, each in enumerate(written) if each["id"] == route.id)
    try:
        nodes = [node for file in files for node in _route_nodes(Files().read(Path(file)))]
    except (Mistake, yaml.YAMLError):
        return None
    for node in nodes:
        if _value_of(node, "id") == route.id:
            for leg in route.invoke.legs:
                _scrub(node, leg.secrets)
            return str(yaml.serialize(node, allow_unicode=True, width=120))
    return None


def _scrub(node: yaml.Node, secrets: Secrets) -> None:
    if isinstance(node, yaml.ScalarNode):
        if (scrubbed := secrets.scrub_text(node.value)) != node.value:
            node.tag, node.value = "tag:yaml.org,2002:str", scrubbed
        return
    for child in node.value:
        _scrub(child[1] if isinstance(node, yaml.MappingNode) else child, secrets)


def _route_nodes(content: bytes) -> list[yaml.Node]:
    documents = yaml.compose_all(content, yaml.SafeLoader)
    return [node for document in documents for node in _value_of(document, "routes") or ()]


def _value_of(node: object, key: str) -> Any:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((value.value for name, value in pairs if name.value == key), None)
