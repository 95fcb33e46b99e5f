"""The settings of the audit trail and of alerts."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from reach_proxy.call import STATUS_OF
from reach_proxy.config.fields import HttpUrl, Many, Milliseconds, Model
from reach_proxy.config.tree import suggest

Days = Annotated[float, Field(gt=0, le=36_500)]


class AuditSettings(Model):
    """How long calls stay on record, in `state_dir`."""

    detail_days: Days = 3
    """How long a call's params, stages and attempts are kept."""
    summary_days: Days = 30
    """How long the rest is kept: who, when, route, outcome, time and cost."""
    max_bytes: Annotated[int, Field(ge=1024 * 1024)] = 1024**3
    """Past this size the oldest records go early, and the log says so."""


def _code(code: str) -> str:
    if code == "unauthenticated":
        raise ValueError("cannot be counted, because such a call has no agent; watch reach_calls_total for it")
    if code != "ok" and code not in STATUS_OF:
        raise ValueError(f"is not an outcome{suggest(code, ['ok', *STATUS_OF])}")
    return code


class Alert(Model):
    """Goes off when one agent or user makes `count` matching calls within `window_ms`."""

    id: str
    """Its name in the log, the record and the webhook."""
    routes: Many[str] = ()
    """Count only calls to routes that match one of these patterns."""
    agents: Many[str] = ()
    """Count only calls by agents that match one of these patterns."""
    codes: Many[Annotated[str, AfterValidator(_code)]] = ()
    """Count calls as they end with one of these codes, or `ok`. Default: count calls as they are admitted."""
    per: Literal["agent", "user"] = "agent"
    """Whose calls are counted together. `user` leaves out calls that name no user."""
    count: Annotated[int, Field(gt=0, le=10_000)]
    """How many calls set it off."""
    window_ms: Milliseconds
    """The time in which they must fall."""
    webhook: HttpUrl | None = None
    """Gets a POST, at most once in a window for each caller."""
    block_ms: Milliseconds | None = None
    """Refuse all of that caller's further calls for this long, unless an operator lifts the block."""


def _distinct(alerts: tuple[Alert, ...]) -> tuple[Alert, ...]:
    if len({alert.id for alert in alerts}) < len(alerts):
        raise ValueError("each alert needs an id of its own")
    return alerts


class AuditKeys(Model):
    """Their keys at the top level."""

    audit: AuditSettings = Field(default_factory=AuditSettings)
    """The record of calls."""
    alerts: Annotated[tuple[Alert, ...], AfterValidator(_distinct)] = ()
    """Patterns of calls that tell a webhook and can block the caller."""
