"""The settings of metrics and tracing."""

from __future__ import annotations

from reach_proxy.config.fields import Model


class TelemetryKeys(Model):
    """Their keys at the top level."""
