"""The page at `/metrics`. It is made in a thread, from copies of what the event loop goes on changing."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from operator import add
from typing import TYPE_CHECKING, Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from reach_proxy import __version__
from reach_proxy.delivery.target import Target
from reach_proxy.telemetry.certificates import expiries
from reach_proxy.telemetry.metrics import BUCKETS_MS, Metrics

if TYPE_CHECKING:
    from reach_proxy.faces.service import Service

_BOUNDS = [*(str(bound / 1000) for bound in BUCKETS_MS), "+Inf"]


def page(service: Service, cache_bytes: int, tasks: int) -> bytes:
    """The last two can be read only on the event loop."""
    registry, targets = CollectorRegistry(), list(service.pipeline.table.targets.values())
    ProcessCollector(registry=registry)
    families = chain(_of_calls(service.metrics), _of_targets(targets), _of_process(service, cache_bytes, tasks))
    registry.register(_Collected(families))
    return generate_latest(registry)


class _Collected(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def _family(name: str, meaning: str, labels: str, values: Mapping[Any, float] | float) -> Metric:
    """A name that ends in `_total` is a counter. `values` has a tuple of the labels' values for each series."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"reach_{name}", meaning, labels=labels.split())
    for key, value in dict(values).items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric(_texts(key), value)
    return family


def _texts(key: Iterable[str | None]) -> list[str]:
    return [label or "" for label in key]


def _of_calls(metrics: Metrics) -> Iterator[Metric]:
    calls = {key: list(buckets) for key, buckets in dict(metrics.calls).items()}
    counts = {key: sum(buckets[:-1]) for key, buckets in calls.items()}
    yield _family("calls_total", "Calls that have ended, refusals too.", "route target code source", counts)

    merged: defaultdict[Any, list[float]] = defaultdict(lambda: [0] * (len(_BOUNDS) + 1))
    for (route, target, _, source), buckets in calls.items():
        merged[route, target, source] = list(map(add, merged[route, target, source], buckets))
    meaning = "From a call's arrival to the end of its answer."
    durations = HistogramMetricFamily("reach_call_duration_seconds", meaning, labels=["route", "target", "source"])
    for key, (*buckets, total_ms) in merged.items():
        durations.add_metric(_texts(key), list(zip(_BOUNDS, accumulate(buckets), strict=True)), total_ms / 1000)
    yield durations

    yield _family("attempts_total", "Tries at an endpoint.", "target outcome", metrics.attempts)
    yield _family("retries_total", "Attempts after a call's first at the same target.", "route target", metrics.retries)
    yield _family("dropped_params_total", "Params left out for being outside the schema.", "route", metrics.dropped)


def _of_targets(targets: Sequence[Target]) -> Iterator[Metric]:
    sources = {(target.name,): target.source for target in targets}
    used = {key: source for key, source in sources.items() if source.is_in_use}
    known = {key: len(source.known) for key, source in used.items()}
    yield _family("discovery_endpoints", "Endpoints known, once a target has been looked for.", "target", known)
    stale = {key: source.is_stale for key, source in used.items()}
    yield _family("discovery_stale", "1 while look-ups fail and the last good answer serves.", "target", stale)
    failures = {key: source.failures for key, source in sources.items()}
    yield _family("discovery_failures_total", "Look-ups that got no answer.", "target", failures)

    breakers = {(target.name,): _open_breakers(target) for target in targets}
    yield _family("breakers_open", "Endpoints that are skipped because they keep failing.", "target", breakers)
    queued = {(target.name,): target.slots.queued for target in targets if target.slots}
    yield _family("queued_calls", "Calls that wait for a target's max_concurrency.", "target", queued)
    left = {(target.name, kind): end - time.time() for target in targets for kind, end in expiries(target)}
    yield _family("certificate_remaining_seconds", "Time until a certificate expires.", "target kind", left)


def _open_breakers(target: Target) -> int:
    current = {endpoint.key for endpoint in target.source.known}
    return sum(health.is_open and health.endpoint.key in current for health in target.balancer.healths)


def _of_process(service: Service, cache_bytes: int, tasks: int) -> Iterator[Metric]:
    pipeline, reloader = service.pipeline, service.reloader
    yield _family("build_info", "The gateway's version.", "version", {(__version__,): 1})
    yield _family("calls_in_flight", "Calls and streams that are running.", "", len(pipeline.recorder.live))
    yield _family("tasks", "Tasks on the event loop.", "", tasks)
    yield _family("cache_bytes", "The size of the cached answers.", "", cache_bytes)
    yield _family("audit_lost_records_total", "Records that never reached the audit trail.", "", pipeline.trail.lost)
    yield _family("routes", "Routes that are being served.", "", len(pipeline.table.routes))
    outcomes = {(outcome,): count for outcome, count in reloader.outcomes.items()}
    yield _family("config_reloads_total", "Reloads of the configuration's files.", "outcome", outcomes)
    yield _family("config_last_reload_successful", "0 while the files are not in use.", "", not reloader.problems)
    yield _family("config_loaded_timestamp_seconds", "When the files in use were read.", "", reloader.loaded_at)
    needed = bool(reloader.awaiting_restart)
    yield _family("config_restart_needed", "1 while a changed setting waits for a restart.", "", needed)
