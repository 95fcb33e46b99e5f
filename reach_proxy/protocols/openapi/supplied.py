"""The parameters that the gateway fills in itself. Agents neither see nor set them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from urllib.parse import parse_qsl

from reach_proxy.protocols.fixed_auth import fixed_ticket
from reach_proxy.protocols.http.settings import OverHttp, RequestOverHttp

_OWN_HEADERS = (
    *("Accept", "Accept-Encoding", "Authorization", "Connection", "Content-Encoding", "Content-Length", "Content-Type"),
    *("Cookie", "Expect", "Host", "Proxy-Authorization", "TE", "Transfer-Encoding", "Upgrade"),
)


def supplied_by(settings: OverHttp, request: RequestOverHttp) -> frozenset[tuple[str, str]]:
    """Pairs of a place and a name. A header's name is in lower case."""
    found = {("header", name.lower()) for name in _OWN_HEADERS} | {("query", name) for name in request.query}
    found.update(_in_headers(settings.headers), _in_headers(request.headers))
    for address in settings.address:
        found |= {("query", name) for name, _ in parse_qsl(address.partition("?")[2], keep_blank_values=True)}
    for auth in filter(None, (settings.auth, *settings.auth_by_agent.values())):
        found.update(_in_headers(fixed_ticket(auth).headers))
        if login := auth.login:
            found.update(_in_headers(login.header))
            found |= {("cookie", login.cookie)} if login.cookie else set()
            found |= {("query", login.param), ("body", login.param)} if login.param else set()
    return frozenset(found)


def _in_headers(headers: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in headers.items():
        yield "header", name.lower()
        if name.lower() == "cookie":
            yield from (("cookie", pair.partition("=")[0].strip()) for pair in value.split(";"))
