"""The table, and the order in which its parts are made and checked."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from reach_proxy.compile.alerts import check_alerts
from reach_proxy.compile.routes import RouteCompiler
from reach_proxy.compile.targets import TargetCompiler
from reach_proxy.config.loader import Source
from reach_proxy.config.problems import Mistake, require_extra, validated
from reach_proxy.config.settings import Settings
from reach_proxy.config.tree import suggest
from reach_proxy.delivery.target import Target
from reach_proxy.discovery import Discovery
from reach_proxy.policy.agents import Agents
from reach_proxy.routing.route import Route
from reach_proxy.routing.router import Router
from reach_proxy.state import Store
from reach_proxy.values import make_room_for_depth

if TYPE_CHECKING:
    from reach_proxy.routing.language import Language


@dataclass(eq=False)
class Table:
    source: Source
    settings: Settings
    discovery: Discovery
    targets: Mapping[str, Target]
    routes: Sequence[Route]
    router: Router
    agents: Agents
    warnings: Sequence[str]
    overrides: Mapping[str, Any]
    _language: asyncio.Future[Language] | None = field(default=None, init=False)

    def prepare_language(self, store: Store, previous: Table | None = None) -> None:
        """Starts to build it in the background if the configuration expects requests in words, or they have come."""
        is_configured = any(route.settings.match.keywords or route.settings.match.examples for route in self.routes)
        if is_configured or self.settings.encoder or (previous and previous._language):
            self.language(store)

    def language(self, store: Store) -> asyncio.Future[Language]:
        """Built on first use, so that a gateway which is never asked in words never imports it."""
        if self._language is None:
            self._language = asyncio.create_task(self._start_language(store))
        return asyncio.shield(self._language)

    async def _start_language(self, store: Store) -> Language:
        def build() -> Language:
            from reach_proxy.routing.language import Language

            return Language(self.routes, self.settings, store)

        language = await asyncio.to_thread(build)
        language.start()
        return language

    async def close(self, keep: Table | None = None) -> None:
        for name, target in self.targets.items():
            if keep is None or keep.targets.get(name) is not target:
                await target.close()
        if self._language:
            await asyncio.wait([self._language])
            if not self._language.exception():
                await self._language.result().close()


def compile_table(source: Source, overrides: Mapping[str, Any] | None = None, previous: Table | None = None) -> Table:
    """Raises `ConfigError` with all that is wrong. Targets that `previous` has with the same settings are kept.

    `overrides` replace top-level settings, as command-line flags do; `admin_listen` stands for `admin.listen`.
    """
    make_room_for_depth()
    problems, tree = source.problems, source.tree
    settings = _settings(source, overrides or {})
    is_same_world = previous and all(
        getattr(previous.settings, key) == getattr(settings, key) for key in ("discovery", "limits", "state_dir")
    )
    discovery = previous.discovery if previous and previous.settings.discovery == settings.discovery else None
    with problems.checking(tree, "discovery", "discovery"):
        discovery = discovery or Discovery(settings.discovery)
    discovery = discovery or Discovery(Settings().discovery)
    targets = TargetCompiler(
        source, settings, discovery, previous.targets if previous and is_same_world else {}
    ).compile()
    routes = RouteCompiler(source, settings, targets).compile()
    if any(route.job for route in routes):
        from reach_proxy.compile.jobs import add_job_tool

        with problems.checking(tree, ""):
            settings = add_job_tool(routes, settings)
    with problems.checking(tree, ""):
        agents = Agents(settings, (host for route in routes for host in route.hosts))
    _check_across(source, settings, targets, routes)
    check_alerts(source, settings, routes)
    problems.raise_if_any()
    router = Router(routes, settings.limits.request_bytes)
    return Table(source, settings, discovery, targets, routes, router, agents, problems.warnings, overrides or {})


def _settings(source: Source, overrides: Mapping[str, Any]) -> Settings:
    """If the top level has mistakes, the keys that are sound still serve to check the targets and routes."""
    settings = None
    with source.problems.checking(source.tree, ""):
        settings = validated(Settings, source.tree)
    if settings is None:
        settings = Settings.model_validate({key: value for key, value in source.tree.items() if _is_sound(key, value)})
    changes = {key: value for key, value in overrides.items() if value is not None}
    if "admin_listen" in changes:
        changes["admin"] = settings.admin.model_copy(update={"listen": changes.pop("admin_listen")})
    return settings.model_copy(update=changes)


def _is_sound(key: str, value: Any) -> bool:
    try:
        validated(Settings, {key: value})
    except Mistake:
        return False
    return True


def _check_across(source: Source, settings: Settings, targets: Mapping[str, Target], routes: Sequence[Route]) -> None:
    problems, tree = source.problems, source.tree
    if settings.redis:
        with problems.checking(tree, "redis"):
            require_extra("redis", "redis", "redis")
    if settings.registration:
        from reach_proxy.compile.registered import check_registration

        check_registration(source, settings.registration)
    # If `agents` has mistakes, the settings have none of them, but their names still count.
    agents = written if isinstance(written := tree.get("agents"), dict) else {}
    for name, target in targets.items():
        for agent in target.settings.auth_by_agent.keys() - (agents.keys() or {"local"}):
            message = f"target {name}: there is no agent {agent!r}{suggest(agent, settings.agents)}"
            problems.add_at(tree, ("targets", name, "auth_by_agent", agent), message)
    if problems or settings.registration:
        return
    for name, agent_settings in settings.agents.items():
        for scope in agent_settings.scopes:
            if routes and not any(fnmatchcase(route.id, scope) for route in routes):
                hint = suggest(scope, (route.id for route in routes))
                problems.warn(
                    tree, ("agents", name, "scopes"), f"agent {name}: the scope {scope!r} covers no route{hint}"
                )
