"""A target's `auth`: fixed credentials, and tokens that have to be fetched and renewed."""

from __future__ import annotations

import asyncio
import math
import re
from abc import ABC, abstractmethod
from base64 import b64encode
from dataclasses import replace
from typing import Any
from urllib.parse import quote_plus

from yarl import URL

from reach_proxy.call import Attempt, Budget, Call, Failure
from reach_proxy.config.problems import Mistake, under, validated
from reach_proxy.config.routes import RouteSettings
from reach_proxy.config.targets import Auth, Login, OAuth2
from reach_proxy.config.tree import as_json
from reach_proxy.discovery import Endpoint
from reach_proxy.mapping.expression import Expression
from reach_proxy.mapping.mask import Secrets, credentials_in
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.template import Template
from reach_proxy.protocols import Exchange, Protocol, Ticket, protocol_named
from reach_proxy.values import Json, JsonObject, as_text, shorten

_LOGIN_SECONDS = 30
_PAUSE_AFTER_FAILURE_SECONDS = 1
"""Keeps a wrong password from being tried once for every call, which would lock the account."""


class Credentials:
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
    headers = dict(auth.header)
    if headers.keys() == {"name", "value"}:
        headers = {headers["name"]: headers["value"]}
    texts = list(headers.values())
    if auth.bearer:
        headers["Authorization"] = f"Bearer {auth.bearer}"
        texts.append(auth.bearer)
    if auth.basic:
        headers["Authorization"] = _basic(auth.basic.username, auth.basic.password)
        texts += [headers["Authorization"].removeprefix("Basic "), auth.basic.password]
    ticket = Ticket(headers, secrets=secrets | Secrets(texts), replaces_authorization=True)
    if auth.oauth2:
        return _OAuth2Session(ticket, auth.oauth2, protocol)
    with under("login"):
        return _LoginSession(ticket, auth.login, protocol) if auth.login else Credentials(ticket)


def _basic(name: str, password: str) -> str:
    return "Basic " + b64encode(f"{name}:{password}".encode()).decode()


class _Session(Credentials, ABC):
    """Concurrent calls share one login, which goes on even if the call that began it leaves."""

    def __init__(self, ticket: Ticket, exchange: Exchange[Any, Any], token: Expression, expired: Expression) -> None:
        super().__init__(ticket)
        self._exchange = exchange
        self._token = token
        self._expired = expired
        self._current: Ticket | None = None
        self._renew_at = math.inf
        self._login: asyncio.Task[Ticket | str] | None = None
        self._failed_at = -math.inf

    @abstractmethod
    async def _ask(self, attempt: Attempt) -> Answer: ...

    @abstractmethod
    def _ticket_for(self, token: str) -> Ticket: ...

    def _lifetime(self, reply: Json) -> float:
        return math.inf

    async def _send(self, params: JsonObject, ticket: Ticket, attempt: Attempt) -> Answer:
        """A login is no attempt of the call's: it carries none of its headers, and does not count as its being sent."""
        call = Call("login", effect="once")
        call.budget = Budget(_LOGIN_SECONDS)
        own = Attempt(call, attempt.target, attempt.endpoint, call.budget.deadline)
        return self._exchange.read(await self._exchange.send(self._exchange.build(params, call, ticket), own))

    def ready(self, now: float) -> Ticket | None:
        return self._current if now < self._renew_at else None

    async def obtain(self, attempt: Attempt) -> Ticket:
        now = attempt.call.budget.clock()
        if ticket := self.ready(now):
            return ticket
        if self._login is None or (self._login.done() and now >= self._failed_at + _PAUSE_AFTER_FAILURE_SECONDS):
            self._login = asyncio.create_task(self._log_in(attempt))
        outcome = await asyncio.shield(self._login)
        if isinstance(outcome, str):
            message = f"The gateway could not log in to {attempt.target} ({outcome}), so nothing was sent."
            raise Failure("unavailable", f"{message} Try again later, or tell an operator.")
        return outcome

    async def _log_in(self, attempt: Attempt) -> Ticket | str:
        """The new ticket, or why there is none."""
        clock = attempt.call.budget.clock
        began = clock()
        try:
            async with asyncio.timeout(_LOGIN_SECONDS):
                answer = await self._ask(attempt)
            token = None if answer.verdict else self._token(answer.seen_by(self._token, answer.value))
            if token in (None, "") or re.search(r"[\x00-\x1f]", as_text(token)):
                raise ValueError(answer.complaint or f"its reply, with status {answer.status}, holds no token")
        except (Failure, ValueError, TimeoutError) as error:
            self._failed_at = clock()
            reason = error.message if isinstance(error, Failure) else str(error) or "no answer in time"
            return shorten(self.fixed.secrets.scrub_text(reason), 300)
        ticket = self._ticket_for(as_text(token))
        self._current = replace(ticket, secrets=self.fixed.secrets | Secrets([as_text(token)]))
        self._renew_at, self._failed_at = began + self._lifetime(answer.value), -math.inf
        return self._current

    def has_expired(self, ticket: Ticket, answer: Answer) -> bool:
        if not self._expired.holds(answer.seen_by(self._expired, answer.value)):
            return False
        if self._current is ticket:
            self._current = None
        return True

    async def close(self) -> None:
        if self._login:
            self._login.cancel()


class _LoginSession(_Session):
    def __init__(self, ticket: Ticket, settings: Login, protocol: Protocol[Any, Any]) -> None:
        if not (settings.header or settings.soap_header or settings.param or settings.cookie):
            raise Mistake("say where the token goes: 'header', 'soap_header', 'param' or 'cookie'")
        with under("request"):
            request = validated(protocol.Request, settings.request)
            exchange = protocol.compile(request, RouteSettings(id="login", target=protocol.name))
        ticket = replace(ticket, secrets=ticket.secrets | Secrets(credentials_in(as_json(settings.request))))
        super().__init__(
            ticket, exchange, Expression(settings.token, "token"), Expression(settings.expired_when, "expired_when")
        )
        cookie = {"Cookie": f"{settings.cookie}={{token}}"} if settings.cookie else {}
        self._headers = Template(settings.header | cookie)
        self._soap_headers = Template(as_json(settings.soap_header) or {})
        self._param = settings.param

    async def _ask(self, attempt: Attempt) -> Answer:
        return await self._send({}, self.fixed, attempt)

    def _ticket_for(self, token: str) -> Ticket:
        return replace(
            self.fixed,
            headers={**self.fixed.headers, **self._headers.fill({"token": token})},
            soap_headers=self._soap_headers.fill({"token": token}),
            params={self._param: token} if self._param else {},
        )


class _OAuth2Session(_Session):
    def __init__(self, ticket: Ticket, settings: OAuth2, protocol: Protocol[Any, Any]) -> None:
        http = protocol_named("http")
        tls = protocol.settings.tls and protocol.settings.tls.model_copy(update={"server_name": None})
        issuer = {"address": settings.token_url, "tls": tls, "proxy": getattr(protocol.settings, "proxy", None)}
        self._issuer = http("the token server", http.Settings.model_validate(issuer), protocol.context)
        self._endpoint = Endpoint(URL(settings.token_url))
        self._form = {"grant_type": "client_credentials", **settings.params}
        if settings.scopes:
            self._form["scope"] = " ".join(settings.scopes)
        basic = _basic(quote_plus(settings.client_id), quote_plus(settings.client_secret))
        self._client = Ticket({"Authorization": basic} if settings.client_auth == "basic" else {})
        if settings.client_auth == "form":
            self._form |= {"client_id": settings.client_id, "client_secret": settings.client_secret}
        request = http.Request.model_validate({"method": "POST", "form": {name: f"{{{name}}}" for name in self._form}})
        exchange = self._issuer.compile(request, RouteSettings(id="token", target=protocol.name))
        ticket = replace(
            ticket, secrets=ticket.secrets | Secrets([settings.client_secret, basic.removeprefix("Basic ")])
        )
        super().__init__(ticket, exchange, Expression("access_token"), Expression("_status == `401`"))

    async def _ask(self, attempt: Attempt) -> Answer:
        return await self._send(self._form, self._client, replace(attempt, endpoint=self._endpoint))

    def _ticket_for(self, token: str) -> Ticket:
        return replace(self.fixed, headers={**self.fixed.headers, "Authorization": f"Bearer {token}"})

    def _lifetime(self, reply: Json) -> float:
        try:
            seconds = float(reply["expires_in"])
        except (KeyError, TypeError, ValueError):
            return math.inf
        return seconds - min(60, seconds / 5)

    async def close(self) -> None:
        await super().close()
        await self._issuer.close()
