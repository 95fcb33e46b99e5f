"""One place where a target listens, and the interface of whatever knows such places."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from yarl import URL


class Endpoint:
    """`url` gives the scheme, the name for `Host` and TLS, and the base path. `host` and `port` are what is dialled."""

    __slots__ = ("authority", "certificate", "host", "key", "label", "port", "priority", "url", "weight")

    def __init__(
        self, url: URL, host: str | None = None, port: int | None = None, priority: int = 0, weight: float = 1
    ) -> None:
        self.url = url
        self.host = host or url.raw_host or ""
        self.port = port or url.port or 0
        self.priority = priority
        """Lower numbers are used first."""
        self.weight = weight
        self.authority = url.host_port_subcomponent or ""
        self.label = (
            f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}" if self.host else ""
        )
        self.key = f"{url.scheme}://{self.authority}{url.raw_path}@{self.label}"
        """Endpoints with the same key share a breaker and connections."""
        self.certificate: Mapping[str, Any] | None = None
        """What it presented in the latest TLS handshake, as `ssl` describes it."""


class Source(ABC):
    """The endpoints of one target."""

    known: tuple[Endpoint, ...] = ()
    """The latest answer, which calls use without waiting. A change replaces the tuple."""
    stand_in = URL()
    """Shown for a target that has no address, when nothing is looked up or sent."""
    is_in_use = True
    """False until a call has made it look for the first time."""
    is_stale = False
    """The latest look-up failed, so `known` is the last good answer."""
    failures = 0
    """How many look-ups have failed."""

    @abstractmethod
    async def look_up(self) -> tuple[Endpoint, ...]:
        """Awaited only while `known` is empty. Gives at least one endpoint or raises an `unavailable` `Failure`."""

    async def close(self) -> None:  # noqa: B027
        """Stops any work in the background."""
