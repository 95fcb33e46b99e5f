"""Tokens that have to be fetched and renewed: `auth.oauth2` and `auth.login`."""

from __future__ import annotations

import asyncio
import math
import re
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any
from urllib.parse import quote_plus

from yarl import URL

from reach_proxy.call import Attempt, Budget, Call, Failure
from reach_proxy.config.problems import Mistake, under, validated
from reach_proxy.config.routes import RouteSettings
from reach_proxy.config.targets import Login, OAuth2
from reach_proxy.config.tree import as_json
from reach_proxy.delivery.credentials import Credentials
from reach_proxy.discovery import Endpoint
from reach_proxy.mapping.expression import Expression
from reach_proxy.mapping.mask import Secrets, credentials_in
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.template import Template
from reach_proxy.protocols import Exchange, Protocol, Ticket, protocol_named
from reach_proxy.protocols.fixed_auth import basic_pair
from reach_proxy.values import Json, JsonObject, as_text, shorten

LOGIN_SECONDS = 30
RENEWAL_WAIT_SECONDS = 1
"""After this, calls go on with the token that is still good."""
FIRST_PAUSE_SECONDS = 1
LONGEST_PAUSE_SECONDS = 60
"""The pause after a refused login doubles up to this, so that a wrong password does not lock the account."""


class _Session(Credentials, ABC):
    """Concurrent calls share one login, which goes on even if the call that began it leaves."""

    def __init__(self, ticket: Ticket, exchange: Exchange[Any, Any], expired: Expression) -> None:
        super().__init__(ticket)
        self._exchange = exchange
        self._expired = expired
        self._current: Ticket | None = None
        self._renew_at = self._good_until = math.inf
        self._login: asyncio.Task[Ticket | str] | None = None
        self._began = self._paused_until = -math.inf
        self._next_pause = FIRST_PAUSE_SECONDS

    @abstractmethod
    async def _ask(self, attempt: Attempt) -> Answer: ...

    @abstractmethod
    def _token_in(self, answer: Answer) -> Json: ...

    @abstractmethod
    def _ticket_for(self, token: str) -> Ticket: ...

    def _lifetime(self, reply: Json) -> float:
        return math.inf

    async def _send(self, params: JsonObject, ticket: Ticket, attempt: Attempt) -> Answer:
        """A login is no attempt of the call's: it carries none of its headers, and does not count as its being sent."""
        call = Call("login", effect="once")
        call.budget = Budget(LOGIN_SECONDS)
        own = Attempt(call, attempt.target, attempt.endpoint, call.budget.deadline)
        return self._exchange.read(await self._exchange.send(self._exchange.build(params, call, ticket), own))

    def ready(self, now: float) -> Ticket | None:
        return self._current if now < self._renew_at else None

    async def obtain(self, attempt: Attempt) -> Ticket:
        clock = attempt.call.budget.clock
        if self._login is None or (self._login.done() and clock() >= self._paused_until):
            self._began = clock()
            self._login = asyncio.create_task(self._log_in(attempt))
        login = self._login
        if self._current and clock() < self._good_until:
            patience = min(self._began + RENEWAL_WAIT_SECONDS - clock(), attempt.remaining / 4)
            await asyncio.wait([login], timeout=max(0, patience))
            if self._current and clock() < self._good_until:
                return self._current
        outcome = await asyncio.shield(login)
        if isinstance(outcome, str):
            message = f"The gateway could not log in to {attempt.target} ({outcome}), so nothing was sent."
            raise Failure("unavailable", f"{message} Try again later, or tell an operator.")
        return outcome

    async def _log_in(self, attempt: Attempt) -> Ticket | str:
        """The new ticket, or why there is none."""
        clock = attempt.call.budget.clock
        try:
            async with asyncio.timeout(LOGIN_SECONDS):
                answer = await self._ask(attempt)
            token = self._token_in(answer)
        except (Failure, ValueError, TimeoutError) as error:
            reason = error.message if isinstance(error, Failure) else str(error) or "no answer in time"
            return self._failed(reason, clock() + FIRST_PAUSE_SECONDS)
        if (
            not isinstance(token, (str, int))
            or isinstance(token, bool)
            or not re.fullmatch(r"[^\x00-\x1f]+", str(token))
        ):
            pause = FIRST_PAUSE_SECONDS
            if answer.verdict in (None, "rejected"):
                pause, self._next_pause = self._next_pause, min(2 * self._next_pause, LONGEST_PAUSE_SECONDS)
            status = f", with status {answer.status}," if answer.status else ""
            words = f": {answer.complaint}" if answer.complaint else ""
            return self._failed(f"its reply{status} holds no token{words}", clock() + pause)
        text, lifetime = as_text(token), self._lifetime(answer.value)
        self._current = replace(self._ticket_for(text), secrets=self.fixed.secrets | Secrets([text]))
        margin = min(60, lifetime / 5)
        self._renew_at, self._good_until = self._began + lifetime - margin, self._began + lifetime - margin / 2
        self._next_pause = FIRST_PAUSE_SECONDS
        return self._current

    def _failed(self, reason: str, until: float) -> str:
        self._paused_until = until
        return shorten(self.fixed.secrets.scrub_text(reason), 300)

    def has_expired(self, ticket: Ticket, answer: Answer) -> bool:
        if not self._expired.holds(answer.seen_by(self._expired, answer.value)):
            return False
        if self._current is ticket:
            self._current = None
        return True

    async def close(self) -> None:
        if self._login:
            self._login.cancel()


class LoginSession(_Session):
    def __init__(self, ticket: Ticket, settings: Login, protocol: Protocol[Any, Any]) -> None:
        if not (settings.header or settings.soap_header or settings.param or settings.cookie):
            raise Mistake("say where the token goes: 'header', 'soap_header', 'param' or 'cookie'")
        if not (settings.token or settings.cookie):
            raise Mistake("'token' is required, unless the login's reply sets the 'cookie'")
        with under("request"):
            request = validated(protocol.Request, settings.request)
            exchange = protocol.compile(request, RouteSettings(id="login", target=protocol.name))
            if exchange.names:
                raise Mistake("a login has no params; where a value has text in braces, double them: {{text}}")
        ticket = replace(ticket, secrets=ticket.secrets | Secrets(credentials_in(as_json(settings.request))))
        super().__init__(ticket, exchange, Expression(settings.expired_when, "expired_when"))
        self._token = Expression.optional(settings.token, "token")
        self._cookie = settings.cookie
        self._headers = Template(settings.header | ({"Cookie": f"{self._cookie}={{token}}"} if self._cookie else {}))
        self._soap_headers = Template(as_json(settings.soap_header) or {})
        self._param = settings.param
        for key, template in (("header", self._headers), ("soap_header", self._soap_headers)):
            if template.names - {"token"}:
                raise Mistake(f"the only placeholder in {key!r} is {{token}}", key)

    async def _ask(self, attempt: Attempt) -> Answer:
        return await self._send({}, self.fixed, attempt)

    def _token_in(self, answer: Answer) -> Json:
        if self._token:
            return None if answer.verdict else self._token(answer.seen_by(self._token, answer.value))
        # A form login answers with a redirect or a page, so only its status and its cookie count.
        lines = [line for name, line in answer.headers.items() if name.lower() == "set-cookie"]
        cookies = dict(line.partition(";")[0].strip().partition("=")[::2] for line in lines)
        return cookies.get(self._cookie) if (answer.status or 0) < 400 else None

    def _ticket_for(self, token: str) -> Ticket:
        return replace(
            self.fixed,
            headers={**self.fixed.headers, **self._headers.fill({"token": token})},
            soap_headers=self._soap_headers.fill({"token": token}),
            params={self._param: token} if self._param else {},
        )


class OAuth2Session(_Session):
    def __init__(self, ticket: Ticket, settings: OAuth2, protocol: Protocol[Any, Any]) -> None:
        http = protocol_named("http")
        tls = protocol.settings.tls and protocol.settings.tls.model_copy(update={"server_name": None})
        issuer = {"address": settings.token_url, "tls": tls, "proxy": getattr(protocol.settings, "proxy", None)}
        self._issuer = http("the token server", http.Settings.model_validate(issuer), protocol.context)
        self._endpoint = Endpoint(URL(settings.token_url))
        form = {"grant_type": "client_credentials", **settings.params}
        if settings.scopes:
            form["scope"] = " ".join(settings.scopes)
        pair = basic_pair(quote_plus(settings.client_id), quote_plus(settings.client_secret))
        self._client = Ticket({"Authorization": f"Basic {pair}"} if settings.client_auth == "basic" else {})
        if settings.client_auth == "form":
            form |= {"client_id": settings.client_id, "client_secret": settings.client_secret}
        self._values = {f"field{number}": value for number, value in enumerate(form.values())}
        fields = {name: f"{{{placeholder}}}" for name, placeholder in zip(form, self._values, strict=True)}
        request = http.Request.model_validate({"method": "POST", "form": fields})
        exchange = self._issuer.compile(request, RouteSettings(id="token", target=protocol.name))
        secrets = Secrets([settings.client_secret, pair, *credentials_in(settings.params), *self._issuer.secrets()])
        super().__init__(replace(ticket, secrets=ticket.secrets | secrets), exchange, Expression("_status == `401`"))

    async def _ask(self, attempt: Attempt) -> Answer:
        at_issuer = replace(attempt, target=self._issuer.name, endpoint=self._endpoint)
        return await self._send(self._values, self._client, at_issuer)

    def _token_in(self, answer: Answer) -> Json:
        return answer.value.get("access_token") if isinstance(answer.value, dict) and not answer.verdict else None

    def _ticket_for(self, token: str) -> Ticket:
        return replace(self.fixed, headers={**self.fixed.headers, "Authorization": f"Bearer {token}"})

    def _lifetime(self, reply: Json) -> float:
        try:
            seconds = float(reply["expires_in"])
        except (KeyError, TypeError, ValueError, OverflowError):
            return math.inf
        return seconds if seconds > 0 else math.inf

    async def close(self) -> None:
        await super().close()
        await self._issuer.close()
