"""Counts calls as they end, in plain lists and counters. Only a scrape turns them into Prometheus's format."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict

from reach_proxy.telemetry.record import EVENT_FACE, Record
from reach_proxy.telemetry.recorder import Sink

BUCKETS_MS = (1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 120_000)
MAX_SERIES = 100_000
"""Only routes that keep coming and going can reach this. The counts then start again from zero, as at a restart."""

CallLabels = tuple[str | None, str | None, str, str | None]
"""Route, target, code and source. Each comes from the configuration or from a fixed list, never from a caller."""


class Metrics(Sink):
    def __init__(self) -> None:
        self.calls: defaultdict[CallLabels, list[float]] = defaultdict(lambda: [0] * (len(BUCKETS_MS) + 2))
        """The calls in each bucket, those beyond the last, and the sum of their milliseconds."""
        self.attempts: defaultdict[tuple[str, str], int] = defaultdict(int)
        self.retries: defaultdict[tuple[str | None, str], int] = defaultdict(int)
        self.dropped: defaultdict[tuple[str | None], int] = defaultdict(int)

    def write(self, records: list[Record]) -> None:
        calls, attempts = self.calls, self.attempts
        if len(calls) > MAX_SERIES:
            for counts in (calls, attempts, self.retries, self.dropped):
                counts.clear()
        for record in records:
            if record.face == EVENT_FACE:
                continue
            buckets = calls[record.route, record.target, record.code, record.source]
            buckets[bisect_left(BUCKETS_MS, record.ms)] += 1
            buckets[-1] += record.ms
            for tried in record.attempts:
                attempts[tried.target, tried.outcome] += 1
            if len(record.attempts) > 1:
                self._count_retries(record)
            if record.dropped:
                self.dropped[(record.route,)] += len(record.dropped)

    def _count_retries(self, record: Record) -> None:
        seen = set()
        for tried in record.attempts:
            if tried.target in seen:
                self.retries[record.route, tried.target] += 1
            seen.add(tried.target)
