"""Makes each target: its protocol, where it is, and its credentials."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from reach_proxy.config.files import Files
from reach_proxy.config.loader import Source
from reach_proxy.config.problems import Mistake, validated
from reach_proxy.config.settings import Settings
from reach_proxy.config.tree import as_json
from reach_proxy.delivery.target import Target
from reach_proxy.discovery import Discovery
from reach_proxy.mapping.mask import Secrets, credentials_in
from reach_proxy.protocols import Context, canonical_name, protocol_named


def secrets_within(node: Any, source: Source) -> Secrets:
    """The secrets that `${...}` put anywhere in `node`."""
    texts = list(_texts(node)) if source.secrets else []
    return Secrets(secret for secret in source.secrets if any(secret in text for text in texts))


def secrets_in_request(request: Any, source: Source) -> Secrets:
    """An API key typed into a request's headers or query is as secret as one under `auth`."""
    sent = {key: request[key] for key in ("headers", "query", "soap_headers") if key in (request or ())}
    return secrets_within(request, source) | Secrets(text for text in credentials_in(as_json(sent)) if "{" not in text)


def _texts(node: Any) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif isinstance(node, (dict, list)):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _texts(child)


class TargetCompiler:
    def __init__(
        self, source: Source, settings: Settings, discovery: Discovery, previous: Mapping[str, Target]
    ) -> None:
        self._source = source
        self._settings = settings
        self._discovery = discovery
        self._previous = previous
        routes = (route for route in settings.routes if isinstance(route, dict) and route.get("protocol"))
        self._protocols_by_route = {str(route.get("target")): route["protocol"] for route in routes}

    def compile(self) -> dict[str, Target]:
        targets, problems, tree = {}, self._source.problems, self._source.tree
        for name, written in self._settings.targets.items():
            with problems.checking(tree, f"target {name}", "targets", name):
                targets[name] = target = self._target(name, written)
                for warning in target.protocol.warnings:
                    problems.warn(tree, ("targets", name), f"target {name}: {warning}")
        return targets

    def _target(self, name: str, written: Any) -> Target:
        if not isinstance(written, dict):
            raise Mistake("should be a mapping, with keys such as 'address'")
        if not name.isprintable():
            raise Mistake("a target's name is one line of text")
        implied = "soap" if "wsdl" in written else "sql" if "dsn" in written else "http"
        kind = canonical_name(str(written.get("protocol") or self._protocols_by_route.get(name) or implied))
        protocol = protocol_named(kind)
        settings = validated(protocol.Settings, written).model_copy(update={"protocol": kind})
        kept = self._previous.get(name)
        if kept and kept.settings == settings and not kept.protocol.context.files.changed():
            self._source.of_targets.append(kept.protocol.context.files)
            return kept
        context = Context(Files(), self._settings.state_dir, self._settings.limits)
        self._source.of_targets.append(context.files)
        return Target(protocol(name, settings, context), self._discovery, secrets_within(written, self._source))
