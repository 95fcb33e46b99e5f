"""The part of a target's `auth` that needs no login."""

from __future__ import annotations

from base64 import b64encode

from reach_proxy.config.targets import Auth
from reach_proxy.mapping.mask import Secrets
from reach_proxy.protocols.base import Ticket


def fixed_ticket(auth: Auth) -> Ticket:
    headers = dict(auth.header)
    if headers.keys() == {"name", "value"}:
        headers = {headers["name"]: headers["value"]}
    texts = list(headers.values())
    if auth.bearer:
        headers["Authorization"] = f"Bearer {auth.bearer}"
        texts.append(auth.bearer)
    if auth.basic:
        pair = basic_pair(auth.basic.username, auth.basic.password)
        headers["Authorization"] = f"Basic {pair}"
        texts += [pair, auth.basic.password]
    return Ticket(headers, secrets=Secrets(texts), replaces_authorization=True)


def basic_pair(name: str, password: str) -> str:
    return b64encode(f"{name}:{password}".encode()).decode()
