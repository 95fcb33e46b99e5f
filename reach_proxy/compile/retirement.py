"""Closes a table that has been replaced, once the calls that started with it no longer need it."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from reach_proxy.call import Call
from reach_proxy.compile.table import Table
from reach_proxy.delivery.target import Target

_POLL_SECONDS = 0.25


async def retire(table: Table, successor: Table, its_calls: set[Call], live: set[Call]) -> None:
    """What `successor` took over stays open. Cancelling this closes the rest at once."""
    dropped = set(table.targets.values()) - set(successor.targets.values())
    with suppress(asyncio.CancelledError):
        while any(_may_need(call, dropped) for call in its_calls):
            await asyncio.sleep(_POLL_SECONDS)
            its_calls &= live
    await table.close(keep=successor)


def _may_need(call: Call, dropped: set[Target]) -> bool:
    """A stream can outlive many tables, and must not keep them all in memory."""
    route = call.route
    if route is None or route.settings.poll or call.text is not None:
        return True
    return any(leg.target in dropped for leg in route.invoke.legs)
