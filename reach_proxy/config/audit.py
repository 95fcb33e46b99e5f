"""The settings of the audit trail and of alerts."""

from __future__ import annotations

from reach_proxy.config.fields import Model


class AuditKeys(Model):
    """Their keys at the top level."""
