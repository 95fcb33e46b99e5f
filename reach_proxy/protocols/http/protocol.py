"""`protocol: http`, the default."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from reach_proxy.call import Reply
from reach_proxy.config.routes import RouteSettings
from reach_proxy.mapping.response import Answer
from reach_proxy.protocols.base import Exchange
from reach_proxy.protocols.http.base import ProtocolOverHttp
from reach_proxy.protocols.http.relay import Forwarding, Relay
from reach_proxy.protocols.http.replies import read_reply
from reach_proxy.protocols.http.settings import OverHttp
from reach_proxy.protocols.http.translate import HttpRequestSettings, Translation


class HttpSettings(OverHttp):
    """An HTTP API."""


class Http(ProtocolOverHttp[HttpSettings, HttpRequestSettings]):
    Settings = HttpSettings
    Request = HttpRequestSettings

    def compile(self, request: HttpRequestSettings, route: RouteSettings) -> Exchange[Any, Any]:
        return Translation(self, request, route)

    def forward(self, route: RouteSettings) -> Exchange[Any, Any]:
        return Forwarding(self, route) if route.response else Relay(self, route)

    def reader(self, route: RouteSettings) -> Callable[[Reply], Answer]:
        return partial(read_reply, charset=self.settings.charset)
