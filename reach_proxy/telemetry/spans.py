"""Makes a span of each call and of each of its attempts, from their records, and exports them from a thread."""

from __future__ import annotations

import asyncio
import os
import random
import threading
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags
from yarl import URL

from reach_proxy import __version__
from reach_proxy.call import Call
from reach_proxy.config.telemetry import Otel
from reach_proxy.telemetry.record import Record
from reach_proxy.telemetry.recorder import Sink

MAX_QUEUED_SPANS = 16_384
EXPORT_SECONDS = 5
LAST_EXPORT_SECONDS = 2

_SCOPE = InstrumentationScope("reach_proxy", __version__)
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_NOT_AN_ERROR = frozenset({"ok", "overtaken", "cancelled", "not sent"})


class Spans(Sink):
    def __init__(self, settings: Otel) -> None:
        self._sample = settings.sample
        name = settings.service_name or os.environ.get("OTEL_SERVICE_NAME") or "reach-proxy"
        self._resource = Resource.create({"service.name": name, "service.version": __version__})
        exporter = OTLPSpanExporter(_traces_url(settings.endpoint), headers=settings.headers, timeout=EXPORT_SECONDS)
        self._processor = BatchSpanProcessor(exporter, MAX_QUEUED_SPANS, schedule_delay_millis=1000)
        self._parents: dict[str, int] = {}
        """Each traced call that is running → its caller's span, or 0."""

    def opened(self, call: Call) -> None:
        """Puts the call's own span into the `traceparent` that targets get."""
        if call.traceparent:
            _, trace, parent, flags = call.traceparent.split("-")[:4]
            if not int(flags, 16) & TraceFlags.SAMPLED:
                return
        elif random.random() < self._sample:
            trace, parent, flags = f"{_new_id(128):032x}", "0", "01"
        else:
            return
        self._parents[call.id] = int(parent, 16)
        call.traceparent = f"00-{trace}-{_new_id(64):016x}-{flags}"

    def write(self, records: list[Record]) -> None:
        for record in records:
            parent = self._parents.pop(record.id, None)
            if parent is not None and record.traceparent:
                trace, own = (int(part, 16) for part in record.traceparent.split("-")[1:3])
                self._export(record, _context(trace, own), _context(trace, parent, is_remote=True) if parent else None)

    def _export(self, record: Record, own: SpanContext, parent: SpanContext | None) -> None:
        facts = {name: getattr(record, name) for name in ("face", "agent", "route", "target", "source", "code")}
        self._end(
            record.route or "no route",
            SpanKind.SERVER,
            (own, parent),
            (record.at, record.ms),
            record.code if record.status >= 500 else None,
            {"call_id": record.id, "status": record.status, **facts},
        )
        for tried in record.attempts:
            self._end(
                tried.target,
                SpanKind.CLIENT,
                (_context(own.trace_id, _new_id(64)), own),
                (record.at + tried.start_ms / 1000, tried.ms),
                None if tried.outcome in _NOT_AN_ERROR else tried.outcome,
                {"target": tried.target, "endpoint": tried.endpoint, "outcome": tried.outcome, "sent": tried.sent},
            )

    def _end(
        self,
        name: str,
        kind: SpanKind,
        contexts: tuple[SpanContext, SpanContext | None],
        start_and_ms: tuple[float, float],
        error: str | None,
        facts: dict[str, Any],
    ) -> None:
        start = int(start_and_ms[0] * 1e9)
        span = ReadableSpan(
            name,
            *contexts,
            resource=self._resource,
            attributes={f"reach.{key}": value for key, value in facts.items() if value is not None},
            kind=kind,
            status=Status(StatusCode.ERROR, error) if error else Status(),
            start_time=start,
            end_time=start + int(start_and_ms[1] * 1e6),
            instrumentation_scope=_SCOPE,
        )
        self._processor.on_end(span)

    async def close(self) -> None:
        """A collector that is down must not hold up the exit, so the last export runs in a thread that can be left."""
        last_export = threading.Thread(target=self._processor.shutdown, daemon=True)
        last_export.start()
        await asyncio.to_thread(last_export.join, LAST_EXPORT_SECONDS)


def _traces_url(endpoint: str | None) -> str | None:
    return str(URL(endpoint) / "v1/traces") if endpoint and URL(endpoint).path == "/" else endpoint


def _new_id(bits: int) -> int:
    return random.getrandbits(bits) or 1


def _context(trace: int, span: int, is_remote: bool = False) -> SpanContext:
    return SpanContext(trace, span, is_remote, _SAMPLED)
