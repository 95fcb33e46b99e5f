"""A target's `auth` as what each attempt carries."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from reach_proxy.call import Attempt
from reach_proxy.config.problems import Mistake, under
from reach_proxy.config.targets import Auth
from reach_proxy.mapping.mask import Secrets
from reach_proxy.mapping.response import Answer
from reach_proxy.protocols import Protocol, Ticket
from reach_proxy.protocols.fixed_auth import fixed_ticket


class Credentials:
    """Those that never change. `sessions` has the ones that are fetched and renewed."""

    def __init__(self, ticket: Ticket) -> None:
        self.fixed = ticket

    def ready(self, now: float) -> Ticket | None:
        return self.fixed

    async def obtain(self, attempt: Attempt) -> Ticket:
        return self.fixed

    def has_expired(self, ticket: Ticket, answer: Answer) -> bool:
        """Whether the target turned the request away for its token, which is then forgotten."""
        return False

    async def close(self) -> None:
        return None


def credentials_of(auth: Auth | None, protocol: Protocol[Any, Any], secrets: Secrets) -> Credentials:
    if auth is None:
        return Credentials(Ticket(secrets=secrets))
    if len(chosen := [key for key in ("bearer", "basic", "oauth2") if getattr(auth, key)]) > 1:
        raise Mistake(f"{' and '.join(chosen)} would both fill 'Authorization'; keep one", chosen[-1])
    if auth.oauth2 and auth.login:
        raise Mistake("a target takes its token from 'oauth2' or from 'login', not both", "login")
    if unsupported := auth.model_fields_set - protocol.auth_kinds:
        raise Mistake(f"a {protocol.settings.protocol} target does not take {min(unsupported)!r}", min(unsupported))
    ticket = fixed_ticket(auth)
    ticket = replace(ticket, secrets=ticket.secrets | secrets)
    if auth.oauth2:
        from reach_proxy.delivery.sessions import OAuth2Session

        return OAuth2Session(ticket, auth.oauth2, protocol)
    if auth.login:
        from reach_proxy.delivery.sessions import LoginSession

        with under("login"):
            return LoginSession(ticket, auth.login, protocol)
    return Credentials(ticket)
