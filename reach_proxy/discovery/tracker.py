"""Keeps one service's endpoints up to date in the background, for every target that names that service.

Two tasks run while any target uses it: one follows the listing, the other resolves the listing's host names and
publishes the endpoints. A failure in either leaves the last good answer in place.
"""

from __future__ import annotations

import asyncio
import logging
import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from yarl import URL

from reach_proxy.call import Failure
from reach_proxy.discovery.endpoint import Endpoint, Source
from reach_proxy.discovery.listing import Instance, Listing, RegistryError
from reach_proxy.discovery.names import Names, seconds_until

FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 2.0
_RESUME_SECONDS = 0.25
"""How long a call waits for a fresh answer when there is an older one from before a reload."""

_log = logging.getLogger(__name__)


class Tracker:
    def __init__(self, name: str, listing: Listing, names: Names | None, url_of: Callable[[Instance], URL]) -> None:
        """Without `names`, host names are left for someone else to resolve."""
        self._name = name
        self._listing = listing
        self._names = names
        self._url_of = url_of
        self._followers: set[Follower] = set()
        self._tasks: list[asyncio.Task[None]] = []
        self._instances: Sequence[Instance] = ()
        self._addresses: dict[str, Sequence[str]] = {}
        self._name_errors: dict[str, str | None] = {}
        self._listing_error: str | None = None
        self._error: str | None = None
        self._changed, self._answered = asyncio.Event(), asyncio.Event()
        self.endpoints: tuple[Endpoint, ...] = ()

    @property
    def why_empty(self) -> str:
        return self._error or ("its name does not resolve" if self._instances else self._listing.absence)

    async def join(self, follower: Follower) -> None:
        """Returns once there is an answer, or a first try has failed."""
        self._followers.add(follower)
        if not self._tasks:
            self._changed.clear()
            self._answered.clear()
            self._tasks = [asyncio.create_task(self._follow_listing()), asyncio.create_task(self._follow_names())]
        with suppress(TimeoutError):
            async with asyncio.timeout(_RESUME_SECONDS if self.endpoints else None):
                await self._answered.wait()
        follower.known, follower.is_stale = self.endpoints, self._error is not None

    async def leave(self, follower: Follower) -> None:
        self._followers.discard(follower)
        if not self._followers:
            tasks, self._tasks = self._tasks, []
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _follow_listing(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                async for instances in self._listing.watch():
                    self._instances, self._listing_error = instances, None
                    self._changed.set()
                    pause = max(pause / 2, FIRST_PAUSE_SECONDS)
            except RegistryError as error:
                self._listing_error = str(error)
            except Exception:
                _log.exception("looking for %s failed inside the gateway", self._name)
                self._listing_error = "the look-up failed inside the gateway"
            self._count_failure()
            self._changed.set()
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    async def _follow_names(self) -> None:
        expires = math.inf
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds_until(expires) if expires < math.inf else None):
                    await self._changed.wait()
            self._changed.clear()
            instances = self._instances
            expires, error = await self._resolve(list({instance.host for instance in instances}))
            endpoints = tuple(endpoint for instance in instances for endpoint in self._endpoints_of(instance))
            self._publish(endpoints, self._listing_error or error)

    async def _resolve(self, hosts: Sequence[str]) -> tuple[float, str | None]:
        """Says when the first answer expires, and what went wrong."""
        if self._names is None:
            self._addresses = {host: [host.rstrip(".")] for host in hosts}
            return math.inf, None
        answers = await self._names.addresses_of(hosts)
        found = {host: answer.records for host, answer in answers.items() if not answer.error}
        self._addresses = {host: found.get(host, self._addresses.get(host, ())) for host in hosts}
        errors = self._name_errors | {host: answer.error for host, answer in answers.items()}
        self._name_errors = {host: errors.get(host) for host in hosts}
        if len(found) < len(answers):
            self._count_failure()
        # A name that is still being looked up is asked after again at once.
        expires = min((answers[host].expires if host in answers else 0 for host in hosts), default=math.inf)
        return expires, next(filter(None, self._name_errors.values()), None)

    def _endpoints_of(self, instance: Instance) -> Iterator[Endpoint]:
        """A name's IPv6 addresses stand behind its IPv4 ones, because many hosts have no route for them."""
        try:
            url = self._url_of(instance)
        except ValueError:
            return
        addresses = self._addresses[instance.host]
        preferred = [address for address in addresses if ":" not in address] or addresses
        for address in addresses:
            priority = 2 * instance.priority + (address not in preferred)
            yield Endpoint(url, address, instance.port, priority, instance.weight / len(preferred))

    def _count_failure(self) -> None:
        for follower in self._followers:
            follower.failures += 1

    def _publish(self, endpoints: tuple[Endpoint, ...], error: str | None) -> None:
        if error and not self._error:
            serving = f"; its last {len(endpoints)} endpoints stay in use" if endpoints else ""
            _log.warning("looking for %s failed: %s%s", self._name, error, serving)
        elif self._error and not error:
            _log.info("looking for %s works again", self._name)
        self._error = error
        if _described(endpoints) != _described(self.endpoints):
            if self._answered.is_set():
                labels = ", ".join(endpoint.label for endpoint in endpoints[:8])
                _log.info("%s now has %d endpoints: %s", self._name, len(endpoints), labels or self.why_empty)
            self.endpoints = endpoints
        for follower in self._followers:
            follower.known, follower.is_stale = self.endpoints, error is not None
        self._answered.set()


def _described(endpoints: Sequence[Endpoint]) -> set[tuple[str, int, float]]:
    return {(endpoint.key, endpoint.priority, endpoint.weight) for endpoint in endpoints}


class Follower(Source):
    """One target's view of a tracker."""

    def __init__(self, target: str, tracker: Tracker, stand_in: URL) -> None:
        self.stand_in = stand_in
        self._target = target
        self._tracker = tracker
        self.is_in_use = False

    async def look_up(self) -> tuple[Endpoint, ...]:
        await self._tracker.join(self)
        self.is_in_use = True
        if not self.known:
            message = f"{self._target} cannot be found ({self._tracker.why_empty}), so nothing was sent."
            raise Failure("unavailable", f"{message} Try again later.")
        return self.known

    async def close(self) -> None:
        await self._tracker.leave(self)
