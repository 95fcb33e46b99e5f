"""The settings of the protocols that travel over HTTP."""

from __future__ import annotations

from typing import Annotated

from pydantic import AfterValidator, Field
from yarl import URL

from reach_proxy.config.fields import Milliseconds, Model
from reach_proxy.config.targets import TargetSettings


def _proxy_url(value: str) -> str:
    if not value.startswith("http://") or not URL(value).host:
        raise ValueError("should look like http://HOST:PORT")
    return value


class OverHttp(TargetSettings):
    """The keys of every target that is reached over HTTP."""

    headers: dict[str, str] = Field(default_factory=dict)
    """Sent with every request. `Host` names a virtual host."""
    proxy: Annotated[str, AfterValidator(_proxy_url)] | None = None
    """An outbound proxy, as `http://[NAME:PASSWORD@]HOST:PORT`. No environment variable is consulted."""
    idle_timeout_ms: Milliseconds = 3_600_000
    """A stream that has started ends after this long without data."""


class RequestOverHttp(Model):
    """The keys of every request that travels over HTTP."""

    path: str | None = None
    """Appended to the address's path; may hold `{placeholders}`."""
    query: dict[str, str | list[str]] = Field(default_factory=dict)
    """Query fields. One whose value is an absent param is left out."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Headers, likewise."""
