"""The settings that every target has. Each protocol extends them with its own."""

from __future__ import annotations

import codecs
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, AliasChoices, Field, model_validator

from reach_proxy.config.discovery import TargetDiscovery
from reach_proxy.config.fields import Count, FilePath, HttpUrl, Many, Milliseconds, Model, Secret
from reach_proxy.config.routes import AsWritten


def _charset(name: str) -> str:
    try:
        "a".encode(codecs.lookup(name).name)
    except LookupError:
        raise ValueError("is not a known character set; try utf-8, gbk or latin-1") from None
    return name


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("is not a known time zone; write it like Asia/Shanghai") from None
    return name


class Basic(Model):
    """HTTP basic authentication. The text `name:password` also serves."""

    username: str
    """The account's name."""
    password: str = ""
    """Its password."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return dict(zip(("username", "password"), data.split(":", 1), strict=False)) if isinstance(data, str) else data


class OAuth2(Model):
    """The client credentials grant. The token is renewed before it expires."""

    token_url: HttpUrl
    """Where tokens are issued."""
    client_id: str
    """The client's name."""
    client_secret: Secret
    """The client's secret."""
    scopes: Many[str] = Field((), validation_alias=AliasChoices("scopes", "scope"))
    """The scopes to ask for."""
    params: dict[str, str] = Field(default_factory=dict)
    """Further form fields for the token request, such as `audience`."""
    client_auth: Literal["basic", "form"] = "basic"
    """Where the client's name and secret go."""


class Login(Model):
    """A session token from one of the target's own operations. Concurrent calls share one login."""

    request: AsWritten
    """The login request, written like a route's."""
    token: str | None = None
    """JMESPath to the token in the login's reply. Default, with `cookie`: the value that the reply sets for it."""
    header: dict[str, str] = Field(default_factory=dict)
    """HTTP headers that carry it, such as `{X-Session: "{token}"}`."""
    soap_header: AsWritten = None
    """SOAP headers that carry it, such as `{SessionHeader: {sessionId: "{token}"}}`."""
    param: str | None = None
    """The name of a param that carries it."""
    cookie: str | None = None
    """The name of a cookie that carries it."""
    expired_when: str = "_status == `401`"
    """JMESPath over a reply. When it holds, the target did nothing: log in again and repeat the request, once."""


class Auth(Model):
    """The gateway's credentials for a target. They replace the caller's `Authorization`."""

    bearer: Secret | None = None
    """A bearer token."""
    basic: Basic | None = None
    """A name and password."""
    header: dict[str, Secret] = Field(default_factory=dict)
    """Headers, as `{X-Api-Key: value}` or `{name: X-Api-Key, value: value}`."""
    oauth2: OAuth2 | None = None
    """Tokens from an OAuth 2 server."""
    login: Login | None = None
    """A token from a login operation."""
    wsse: AsWritten = None
    """WS-Security, for SOAP targets."""


class Tls(Model):
    """Certificates are verified, against the system's authorities unless `ca` is given."""

    ca: FilePath | None = None
    """A PEM file of private authorities."""
    cert: FilePath | None = None
    """A client certificate in PEM."""
    key: FilePath | None = None
    """Its key, unless `cert` holds that too."""
    server_name: str | None = None
    """The name to expect in the server's certificate. Default: the address's host."""
    verify: bool = True
    """False accepts any certificate."""


class TargetSettings(TargetDiscovery):
    """A system that does the work."""

    protocol: str = "http"
    """How to talk to it."""
    timeout_ms: Milliseconds | None = None
    """For one attempt. Default: 30000, or no limit for a passed-through request."""
    connect_timeout_ms: Milliseconds = 5000
    """For making one connection."""
    budget_ms: Milliseconds | None = None
    """The default `budget_ms` of the routes that try this target first."""
    retries: Annotated[int, Field(ge=0, le=10)] = 1
    """How often a failed read is tried again."""
    max_concurrency: Count | None = None
    """Further calls queue, inside their budget."""
    max_queue: Annotated[int, Field(ge=0)] = 1000
    """Calls beyond this many in the queue are `rate_limited`."""
    auth: Auth | None = None
    """The gateway's credentials."""
    auth_by_agent: dict[str, Auth] = Field(default_factory=dict)
    """Credentials that replace `auth` for the named agents."""
    tls: Tls | None = None
    """A private authority or a client certificate."""
    charset: Annotated[str, AfterValidator(_charset)] | None = None
    """Encodes requests, and decodes replies whatever they declare."""
    timezone: Annotated[str, AfterValidator(_timezone)] = "UTC"
    """The zone of the times that `response.times` names."""
    expose: Many[str] = ()
    """Patterns of operations that each become a route named `TARGET_OPERATION`."""
    reads: Many[str] = ()
    """Patterns of the operations that are reads."""
    overrides: dict[str, AsWritten] = Field(default_factory=dict)
    """Route keys for exposed operations, by pattern."""
