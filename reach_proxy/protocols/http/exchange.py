"""What the exchanges of `protocol: http` share: they take a reply of any media type."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from reach_proxy.call import Reply
from reach_proxy.config.problems import under
from reach_proxy.config.routes import RouteSettings
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.text import is_json_type, parse_content_type, to_utf8
from reach_proxy.protocols.http.base import ExchangeOverHttp, ProtocolOverHttp
from reach_proxy.protocols.http.replies import read_reply
from reach_proxy.protocols.http.settings import RequestOverHttp


class HttpExchange(ExchangeOverHttp):
    def __init__(self, protocol: ProtocolOverHttp[Any, Any], request: RequestOverHttp, route: RouteSettings) -> None:
        super().__init__(protocol, request)
        self._read: Callable[[Reply], Answer] = partial(read_reply, charset=self.charset)
        if route.response and route.response.select:
            from reach_proxy.protocols.http.html import html_reader

            with under("response", "select"):
                self._read = html_reader(route.response.select, self.charset)

    def read(self, raw: Reply) -> Answer:
        return self._read(raw)

    def plain_json(self, raw: Reply) -> bytes | None:
        media_type, declared = parse_content_type(raw.headers.get("Content-Type", ""))
        try:
            return to_utf8(raw.body, self.charset, declared) if raw.status < 300 and is_json_type(media_type) else None
        except ValueError:
            return None
