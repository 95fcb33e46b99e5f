"""The one interface behind which every registry stands."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from yarl import URL


class Instance(NamedTuple):
    """One entry of a registry. Its host may be a name that has yet to be resolved."""

    host: str
    port: int
    priority: int = 0
    weight: float = 1
    url: URL | None = None
    """Set when the entry is a whole URL."""


class RegistryError(Exception):
    """The registry gave no answer, which is not the same as an answer that lists nothing."""


class Listing(ABC):
    """The instances of one service."""

    absence = "it has no instances"
    """What an empty answer means, for the caller and the log."""

    @abstractmethod
    def watch(self) -> AsyncIterator[Sequence[Instance]]:
        """Yields the instances now, and again whenever they may have changed, until it raises `RegistryError`."""


class Written(Listing):
    """The addresses in the configuration."""

    def __init__(self, urls: Sequence[URL]) -> None:
        self._instances = [Instance(url.raw_host or "", url.port or 0, url=url) for url in urls]

    async def watch(self) -> AsyncIterator[Sequence[Instance]]:
        yield self._instances
        await asyncio.Future()
