"""Checks the names in `alerts`: one that is misspelt would leave its alert silent for ever."""

from __future__ import annotations

import fnmatch
from collections.abc import Sequence

from reach_proxy.config.loader import Source
from reach_proxy.config.settings import Settings
from reach_proxy.config.tree import suggest
from reach_proxy.routing.route import Route


def check_alerts(source: Source, settings: Settings, routes: Sequence[Route]) -> None:
    known = {"agents": list(settings.agents) or ["local"]}
    # Routes with mistakes are missing from `routes`, and registered ones come later.
    if settings.alerts and not (source.problems or settings.registration):
        known["routes"] = [route.id for route in routes]
    for number, alert in enumerate(settings.alerts):
        for key, names in known.items():
            for pattern in getattr(alert, key):
                if not fnmatch.filter(names, pattern):
                    message = f"alert {alert.id}: {pattern!r} matches none of the {key}{suggest(pattern, names)}"
                    source.problems.add_at(source.tree, ("alerts", number, key), message)
