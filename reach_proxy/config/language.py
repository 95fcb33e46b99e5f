"""The settings of plain-language routing."""

from __future__ import annotations

from reach_proxy.config.fields import Many, Model


class LanguageMatch(Model):
    """The keys of a route's `match` that serve plain-language requests."""

    keywords: Many[str] = ()
    """Words or phrases that choose the route outright."""
    examples: Many[str] = ()
    """Requests as users would put them."""


class LanguageKeys(Model):
    """Its keys at the top level."""
