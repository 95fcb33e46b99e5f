"""A running gateway: its pipeline and its two listeners, from start to a clean stop."""

from __future__ import annotations

import asyncio
import errno
import logging
import os

from aiohttp import web

from reach_proxy.compile import Table
from reach_proxy.config.fields import Listener
from reach_proxy.config.problems import ConfigError, Mistake
from reach_proxy.config.telemetry import Otel, require_otel
from reach_proxy.faces.admin import admin_application
from reach_proxy.faces.listener import AgentListener
from reach_proxy.faces.reload import Reloader
from reach_proxy.gateway import Pipeline
from reach_proxy.policy.agents import is_loopback
from reach_proxy.telemetry.metrics import Metrics

DEFAULT_ADMIN_LISTENER = Listener("127.0.0.1", 8081)

_log = logging.getLogger(__name__)


def check_exposure(table: Table) -> None:
    settings = table.settings
    if not settings.agents and not is_loopback(settings.listen.host):
        message = f"listen: {settings.listen} is open to other machines, so callers need keys"
        raise ConfigError([f"{message}; configure 'agents', or listen on 127.0.0.1"])


class Service:
    def __init__(self, table: Table) -> None:
        check_exposure(table)
        self.pipeline = Pipeline(table)
        self.reloader = Reloader(self.pipeline, check_exposure)
        self.metrics = Metrics()
        self.pipeline.recorder.sinks.append(self.metrics)
        self.is_ready = False
        self.listen = table.settings.listen
        self.admin_listen: Listener | None = None
        self._agents = AgentListener(self.pipeline)
        self._admin = web.AppRunner(admin_application(self), access_log=None, shutdown_timeout=0.1)

    async def start(self) -> None:
        """Raises `ConfigError` if an address cannot be listened on."""
        await self._admin.setup()
        self._export_spans()
        chosen = self.pipeline.table.settings.admin.listen
        try:
            self.listen = await self._agents.start(self.listen)
        except OSError as error:
            raise ConfigError([_cannot_listen(self.listen, "--listen", error)]) from error
        admin = chosen or DEFAULT_ADMIN_LISTENER
        try:
            await web.TCPSite(self._admin, admin.host, admin.port).start()
            self.admin_listen = Listener(admin.host, self._admin.addresses[0][1])
        except OSError as error:
            if chosen or error.errno != errno.EADDRINUSE:
                raise ConfigError([_cannot_listen(admin, "--admin-listen", error)]) from error
            _log.warning("no admin listener: %s", _cannot_listen(admin, "--admin-listen", error))
        self.pipeline.table.prepare_language(self.pipeline.store)
        self.is_ready = True

    def _export_spans(self) -> None:
        if settings := self.pipeline.table.settings.otel or _otel_by_environment():
            from reach_proxy.telemetry.spans import Spans

            spans = Spans(settings)
            self.pipeline.recorder.on_open.append(spans.opened)
            self.pipeline.recorder.sinks.append(spans)

    async def reload(self) -> Table:
        """Reads the files again. Raises `ConfigError` and changes nothing if they have mistakes."""
        return await self.reloader.reload()

    async def stop(self) -> None:
        """The admin listener closes last, so that probes and scrapes are answered while calls finish."""
        self.is_ready = False
        await self.reloader.close()
        loop, grace = asyncio.get_running_loop(), self.pipeline.table.settings.shutdown_grace_ms / 1000
        deadline = loop.time() + grace
        await self._agents.stop(grace)
        await self.pipeline.close(max(deadline - loop.time(), 0.05))
        await self._admin.cleanup()


def _otel_by_environment() -> Otel | None:
    """A platform may set these variables for every container, so a missing extra is then only a warning."""
    is_named = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    if not is_named or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    try:
        require_otel()
    except Mistake as mistake:
        _log.warning("no spans are exported: %s", mistake)
        return None
    return Otel()


def _cannot_listen(listener: Listener, flag: str, error: OSError) -> str:
    cause = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror or str(error)
    return f"cannot listen on {listener}: {cause}; choose another address with {flag}"
