"""`protocol: http`, the default."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from yarl import URL

from reach_proxy.config.fields import Location
from reach_proxy.config.problems import Mistake, under
from reach_proxy.config.routes import RouteSettings
from reach_proxy.protocols.base import Context, Exchange, Operation
from reach_proxy.protocols.http.base import ProtocolOverHttp
from reach_proxy.protocols.http.relay import Forwarding, Relay
from reach_proxy.protocols.http.settings import OverHttp
from reach_proxy.protocols.http.translate import HttpRequestSettings, Translation

if TYPE_CHECKING:
    from reach_proxy.protocols.openapi.api import Api


class HttpSettings(OverHttp):
    """An HTTP API."""

    openapi: Location | None = None
    """A Swagger 2.0 or OpenAPI 3 document, as a file or a URL. Its server is the default `address`."""
    base_path: str | None = None
    """Replaces the base path of the document's server; `/` means none."""


class Http(ProtocolOverHttp[HttpSettings, HttpRequestSettings]):
    Settings = HttpSettings
    Request = HttpRequestSettings

    def __init__(self, name: str, settings: HttpSettings, context: Context) -> None:
        super().__init__(name, settings, context)
        self._api: Api | None = None
        if settings.openapi:
            from reach_proxy.protocols.openapi import api

            with under("openapi"):
                self._api = api.Api(settings.openapi, settings, context)
            self.warnings += self._api.warnings
        elif settings.base_path is not None:
            raise Mistake("'base_path' goes with 'openapi'; without it, write the path in the address", "base_path")

    def addresses(self) -> Sequence[URL]:
        if self._api is None or self.settings.address or self.settings.discovery != "static":
            return super().addresses()
        return [self.parse_address(self._api.default_address())]

    def operations(self) -> Mapping[str, Operation]:
        return self._api.operations if self._api else {}

    def inspect(self) -> Iterable[str]:
        return self._api.inspect() if self._api else ()

    def compile(self, request: HttpRequestSettings, route: RouteSettings) -> Exchange[Any, Any]:
        if request.body is not None and request.form is not None:
            raise Mistake("a request has 'body' or 'form', not both", "form")
        if request.operation is None:
            return Translation(self, request, route)
        if self._api is None:
            raise Mistake(f"'operation' needs an 'openapi' document, and {self.name} has none", "operation")
        from reach_proxy.protocols.openapi.exchange import OperationCall

        return OperationCall(self, self._api, request, route)

    def forward(self, route: RouteSettings) -> Exchange[Any, Any]:
        return Forwarding(self, route) if route.response else Relay(self, route)
