"""What is wrong with a compiled route as a whole: names that dangle, and settings that cannot take effect."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from reach_proxy.config.problems import Mistake
from reach_proxy.config.tree import Key, suggest
from reach_proxy.routing.route import Route

_IDENTITY = {"user", "agent", "values"}


def mistakes_in(route: Route, has_admin_token: bool) -> Iterator[Mistake]:
    if route.approval and not has_admin_token:
        yield Mistake("approvals need 'admin.token', without which nobody can approve", "requires_approval")
    prefix = (route.settings.strip_prefix or "").rstrip("/")
    if prefix and route.pattern and not f"{route.pattern.text}/".startswith(f"{prefix}/"):
        yield Mistake(f"strip_prefix {prefix!r} is not how match.path starts", "strip_prefix")
    for name, source in route.bindings.items():
        if not source.names or not source.names <= _IDENTITY:
            yield Mistake(f"bind.{name} should be user, agent or values.NAME", "bind", name)
    if route.allow and (unknown := route.allow.names - _IDENTITY - {"params"}):
        yield Mistake(f"allow sees agent, user, values and params, so write params.{min(unknown)}", "allow")
    declared = route.schema.names if route.settings.params is not None and route.schema else None
    if declared is None:
        return
    for name, keys in _params_used(route):
        if name not in declared and name.partition(".")[0] not in declared:
            yield Mistake(f"{name!r} is not among its params{suggest(name, declared)}", *keys)


def _params_used(route: Route) -> Iterator[tuple[str, tuple[Key, ...]]]:
    """Each name, and the keys under which it is written."""
    settings = route.settings
    yield from ((name, ("bind", name)) for name in route.bindings)
    if route.when:
        yield from ((name, ("match", "when")) for name in route.when.names)
    if not isinstance(route.approval, bool):
        yield from ((name, ("requires_approval",)) for name in route.approval.names)
    for number, leg in enumerate(route.invoke.legs, -1):
        own_request = settings.fallback[number].request if number >= 0 else None
        keys: tuple[Key, ...] = ("fallback", number, "request") if own_request else ("request",)
        for name in route.placeholders(leg):
            yield name, (*keys, *(_keys_to(f"{{{name}}}", own_request or settings.request) or ()))


def _keys_to(placeholder: str, node: Any) -> tuple[Key, ...] | None:
    if isinstance(node, str):
        return () if placeholder in node else None
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        if (below := _keys_to(placeholder, child)) is not None:
            return key, *below
    return None


def warnings_for(route: Route) -> Iterator[tuple[str, str]]:
    """Each with the key that it concerns."""
    for fault in route.schema.unusable_defaults if route.settings.params and route.schema else ():
        if fault.get("got") is not None:
            yield "params", f"the default of {fault['field']} {fault['problem']}, so it is not filled"
    settings, cure = route.settings, "if it is a read, add 'effect: read'"
    goes_by_method = route.forward.forwards and settings.effect is None
    if route.effect == "read" or (goes_by_method and (not route.methods or "GET" in route.methods)):
        return
    if settings.cache:
        yield "cache", f"the cache has no effect, because only reads are cached; {cure}"
    if settings.fallback and settings.effect is None:
        yield "fallback", f"it falls back only when its target cannot be reached; {cure}"


def only_way_to(route: Route) -> object:
    """Equal for routes that only their paths choose, and that those cannot tell apart. None for any other."""
    if route.pattern is None or route.when or route.settings.match.intents:
        return None
    return route.pattern.text, route.methods, route.hosts, route.tags
