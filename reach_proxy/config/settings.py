"""The top level of a configuration."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from reach_proxy.config.audit import AuditKeys
from reach_proxy.config.discovery import DiscoverySettings
from reach_proxy.config.fields import (
    Count,
    FilePath,
    HttpUrl,
    JsonValue,
    Listener,
    ListenOn,
    Many,
    Milliseconds,
    Model,
    RateLimit,
    Secret,
)
from reach_proxy.config.language import LanguageKeys
from reach_proxy.config.routes import ApprovalSettings, AsWritten
from reach_proxy.config.telemetry import TelemetryKeys

MIB = 1024 * 1024


class Admin(Model):
    """The listener for probes, metrics, the console and its API."""

    listen: ListenOn | None = None
    """Default: 127.0.0.1:8081, if that port is free."""
    token: Secret | None = None
    """The console and the API are off without it."""


class AgentSettings(Model):
    """A caller."""

    key: Many[Secret] = ()
    """Sent as `X-AR-Key` or as the bearer token. List two while one replaces the other."""
    loopback: bool = False
    """Callers on loopback that bring no key are this agent."""
    signing_secret: Secret | None = None
    """Requests must also be signed with this."""
    scopes: Many[str] = ("*",)
    """Patterns of the route ids that the agent may call."""
    max_concurrency: Count | None = None
    """Calls beyond this many at once, on each replica, are `rate_limited`."""
    rate: RateLimit | None = None
    """Calls per period, such as `100/min`."""
    asserts_user: bool = False
    """Whether the agent may name its end user in `X-AR-User`."""
    values: dict[str, JsonValue] = Field(default_factory=dict)
    """Facts about the agent, for `allow` and `bind`."""


class Limits(Model):
    """Sizes past which a call is refused as `too_large`. Streams that only pass through have none."""

    request_bytes: Count = 16 * MIB
    """A request that the gateway has to read, after decompression."""
    reply_bytes: Count = 96 * MIB
    """A reply that the gateway has to read, after decompression."""
    cache_bytes: Count = 64 * MIB
    """All cached answers together; the least recently used go first."""


class McpSettings(Model):
    """How tools are offered to MCP clients."""

    mode: Literal["auto", "all", "search"] = "auto"
    """`search` lists only tools that find, describe and call the others; `auto` does so above 40 tools."""


class Registration(Model):
    """Lets nodes and services add routes while the gateway runs."""

    token: Secret
    """The bearer token that they present. It must differ from `admin.token`."""
    allowed_addresses: Many[str] = ()
    """Host patterns and CIDR ranges at which a service may register, each with an optional port. Default: none."""
    overrides: dict[str, AsWritten] = Field(default_factory=dict)
    """Route keys, such as `mask` or `requires_approval`, for the registered routes whose ids match a pattern."""


class Settings(AuditKeys, LanguageKeys, TelemetryKeys):
    """Every file has these keys, and the files merge."""

    listen: ListenOn = Listener("127.0.0.1", 8080)
    """Where agents call. It must be on loopback unless `agents` are configured."""
    public_url: HttpUrl | None = None
    """How targets reach this gateway, for callbacks."""
    allowed_hosts: Many[str] = ()
    """Values of `Host` that keyless callers may send, beside loopback names and those in `match.host`."""
    admin: Admin = Field(default_factory=Admin)
    """Probes, metrics, the console and its API."""
    state_dir: FilePath = Path(".reach")
    """Holds write records, the audit trail and fetched documents."""
    redis: Secret | None = None
    """A Redis or Valkey URL, for state that replicas share."""
    shutdown_grace_ms: Milliseconds = 25_000
    """How long calls and streams may go on after SIGTERM."""
    limits: Limits = Field(default_factory=Limits)
    """Size limits."""
    discovery: DiscoverySettings = Field(default_factory=DiscoverySettings)
    """DNS, Consul and etcd."""
    approval: ApprovalSettings = Field(default_factory=ApprovalSettings)
    """Held calls."""
    mcp: McpSettings = Field(default_factory=McpSettings)
    """The MCP face."""
    registration: Registration | None = None
    """Nodes and self-registering services."""
    agents: dict[str, AgentSettings] = Field(default_factory=dict)
    """Callers, by name. With none, every caller on loopback is the agent `local`."""
    targets: dict[str, Any] = Field(default_factory=dict)
    """The systems that do the work, by name."""
    routes: tuple[Any, ...] = ()
    """What agents may ask for."""
