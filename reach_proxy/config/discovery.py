"""The settings that say where targets are."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from reach_proxy.config.fields import Many, Model


class Dns(Model):
    """The resolver for host names and SRV records."""

    nameservers: Many[str] = ()
    """`HOST` or `HOST:PORT`. Default: the system's."""


class Backends(Model):
    """The registries that targets can be found in."""

    dns: Dns = Field(default_factory=Dns)
    """For host names and `discovery: srv`."""


class DiscoverySettings(Model):
    """How targets are found."""

    backends: Backends = Field(default_factory=Backends)
    """The registries."""


class TargetDiscovery(Model):
    """The keys of a target that say where it is."""

    address: Many[str] = ()
    """A URL, or a list of them. Host names are resolved and cached by TTL."""
    discovery: Literal["static"] = "static"
    """Where the target's endpoints come from."""
