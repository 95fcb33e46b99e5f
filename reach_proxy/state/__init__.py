"""The one small store that write records, sessions, counters and registrations are kept in."""

from __future__ import annotations

from reach_proxy.config.settings import Settings
from reach_proxy.state.store import Store, StoreError

__all__ = ["Store", "StoreError", "open_store"]


def open_store(settings: Settings) -> Store:
    """Nothing is touched until the first command."""
    if settings.redis:
        from reach_proxy.state.redis import RedisStore

        return RedisStore(settings.redis)
    from reach_proxy.state.sqlite import SqliteStore

    return SqliteStore(settings.state_dir)
