"""The settings of metrics and tracing."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import Field, model_validator

from reach_proxy.config.fields import HttpUrl, Model, Secret
from reach_proxy.config.problems import require_extra


def require_otel() -> None:
    # Looking for a module imports its parent, so each level is checked in turn.
    parts = ["opentelemetry", "exporter", "otlp", "proto", "http"]
    for depth in range(1, len(parts) + 1):
        require_extra("otel", ".".join(parts[:depth]))


class Otel(Model):
    """Exports a span for each call and each attempt, as OTLP over HTTP. It needs the `otel` extra."""

    endpoint: HttpUrl | None = None
    """The collector, such as `http://collector:4318`. Default: `OTEL_EXPORTER_OTLP_ENDPOINT`."""
    headers: dict[str, Secret] = Field(default_factory=dict)
    """Sent to the collector, such as its key."""
    service_name: str | None = None
    """Default: `OTEL_SERVICE_NAME`, else `reach-proxy`."""
    sample: Annotated[float, Field(ge=0, le=1)] = 1
    """The share of calls without a `traceparent` that start a trace. The others follow their caller's choice."""

    @model_validator(mode="after")
    def _is_installed(self) -> Self:
        require_otel()
        return self


class TelemetryKeys(Model):
    """Their keys at the top level."""

    otel: Otel | None = None
    """Spans. Setting `OTEL_EXPORTER_OTLP_ENDPOINT` also turns them on."""
