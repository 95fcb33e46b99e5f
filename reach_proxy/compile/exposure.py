"""Writes the routes that a target's `expose` stands for."""

from __future__ import annotations

import re
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

from reach_proxy.config.problems import Mistake
from reach_proxy.config.tree import Key, Section, locate, suggest
from reach_proxy.delivery.target import Target
from reach_proxy.values import matches

_LONGEST_NAME = 64


def tool_name(text: str, taken: set[str]) -> str:
    """A name that every model vendor accepts. One that had to lose something ends in a hash of the original."""
    name = re.sub(r"[^A-Za-z0-9_]+|^(?=[0-9])", "_", text)
    if len(name) > _LONGEST_NAME or name in taken or not text.isascii():
        name = f"{name[: _LONGEST_NAME - 7]}_{blake2b(text.encode(), digest_size=3).hexdigest()}"
    taken.add(name)
    return name


def dangling_patterns(target: Target) -> Iterator[Mistake]:
    operations, settings = target.protocol.operations(), target.settings
    for key in ("expose", "reads", "overrides"):
        for number, pattern in enumerate(getattr(settings, key)):
            if not any(matches(name, [pattern]) for name in operations):
                where: Key = pattern if key == "overrides" else number
                yield Mistake(f"{key}: no operation matches {pattern!r}{suggest(pattern, operations)}", key, where)


def exposed_routes(target: Target, written: Any) -> Iterator[Section]:
    settings = target.settings
    taken: set[str] = set()
    for name, operation in target.protocol.operations().items():
        if not matches(name, settings.expose):
            continue
        route = Section(locate(written, ["expose"])[0])
        route.update(
            id=tool_name(f"{target.name}_{name}", taken), description=operation.description, target=target.name
        )
        if matches(name, settings.reads):
            route["effect"] = "read"
        for pattern, override in (written.get("overrides") or {}).items():
            if matches(name, [pattern]) and isinstance(override, dict):
                route.update(override)
                route.places.update(getattr(override, "places", {}))
        request = route.get("request")
        route["request"] = {**(request if isinstance(request, dict) else {}), "operation": name}
        yield route
