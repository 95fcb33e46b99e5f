"""Timeouts that get a timer only if they need one: most attempts end long before their deadline."""

from __future__ import annotations

import asyncio

_SWEEP_SECONDS = 0.1


class Timers:
    def __init__(self) -> None:
        self._unarmed: dict[asyncio.Timeout, float] = {}
        self._is_sweep_due = False

    def watch(self, scope: asyncio.Timeout, deadline: float, now: float) -> None:
        """`scope` must have been entered, and must be forgotten before it is left."""
        if deadline - now < 3 * _SWEEP_SECONDS:
            scope.reschedule(deadline)
        else:
            self._unarmed[scope] = deadline
            if not self._is_sweep_due:
                self._is_sweep_due = True
                asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._arm)

    def forget(self, scope: asyncio.Timeout) -> None:
        self._unarmed.pop(scope, None)

    def _arm(self) -> None:
        unarmed, self._unarmed, self._is_sweep_due = self._unarmed, {}, False
        for scope, deadline in unarmed.items():
            scope.reschedule(deadline)
