"""What a service may say when it registers. A key that could name a file, a secret or another host is not here."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import AliasChoices, Field, model_validator

from reach_proxy.config.fields import Count, Many, Milliseconds, Model
from reach_proxy.config.problems import Mistake
from reach_proxy.config.tree import suggest

MAX_ROUTES = 200

_ROUTE_KEYS = frozenset(
    {"id", "description", "match", "effect", "params", "unknown_params", "strip_prefix", "request", "response"}
    | {"budget_ms", "timeout_ms", "retries", "cache", "mask", "requires_approval", "rate", "question", "reply"}
)
_INNER_KEYS = {
    "match": frozenset({"intents", "path", "methods", "tags", "when", "keywords", "examples"}),
    "request": frozenset({"method", "path", "query", "headers", "body", "form"}),
}


class ServiceSettings(Model):
    """The body of `POST /services/register`."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$")] = Field(
        validation_alias=AliasChoices("name", "service_name")
    )
    """Registering a name again renews its lease and replaces its routes."""
    address: Annotated[Many[str], Field(min_length=1, max_length=32)] = Field(
        validation_alias=AliasChoices("address", "url")
    )
    """Its base URL, or a list of them."""
    lease_ms: Annotated[int, Field(ge=1000, le=86_400_000)] = Field(
        60_000, validation_alias=AliasChoices("lease_ms", "ttl_ms")
    )
    """Its routes go when it has not registered again for this long."""
    timeout_ms: Milliseconds | None = None
    """For one attempt."""
    max_concurrency: Count | None = None
    """Further calls queue, inside their budget."""
    routes: Annotated[tuple[dict[str, Any], ...], Field(max_length=MAX_ROUTES)] = ()
    """Written as in a configuration, without `target`. Default: one route with the service's name."""

    @model_validator(mode="after")
    def _only_harmless_keys(self) -> ServiceSettings:
        for route in self.routes:
            _check_keys(route, _ROUTE_KEYS, "")
            for key, allowed in _INNER_KEYS.items():
                if isinstance(route.get(key), dict):
                    _check_keys(route[key], allowed, f"{key}.")
        return self


def _check_keys(written: dict[str, Any], allowed: frozenset[str], prefix: str) -> None:
    for key in written.keys() - allowed:
        raise Mistake(f"a registered route cannot have {prefix + key!r}{suggest(key, allowed)}")
