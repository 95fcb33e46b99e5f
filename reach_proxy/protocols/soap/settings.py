"""The settings of a SOAP target and of a request to it."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, model_validator

from reach_proxy.config.fields import FilePath, JsonValue, Location, Milliseconds, Model
from reach_proxy.config.targets import Auth
from reach_proxy.protocols.http.settings import OverHttp, RequestOverHttp


class Wsse(Model):
    """WS-Security: any of a user name token, a timestamp and a signature."""

    username: str | None = None
    """The name in the UsernameToken."""
    password: str | None = None
    """Its password."""
    digest: bool = False
    """Send the password as a digest with a nonce, not as text. `password_type: digest` says the same."""
    nonce: bool = False
    """Send a nonce and the time with a text password too."""
    timestamp: bool = False
    """Add a Timestamp. A signature always has one."""
    ttl_ms: Milliseconds = 300_000
    """How long the Timestamp is valid."""
    cert: FilePath | None = None
    """An X.509 certificate in PEM, with which to sign the body and the timestamp. Needs the `wsse` extra."""
    key: FilePath | None = None
    """Its private key, unless `cert` holds that too."""
    key_password: str | None = None
    """The key's pass phrase."""
    algorithm: Literal["rsa-sha256", "rsa-sha1"] = "rsa-sha256"
    """The signature's algorithm."""

    @model_validator(mode="before")
    @classmethod
    def _password_type(cls, data: Any) -> Any:
        if not isinstance(data, dict) or (kind := str(data.get("password_type")).lower()) not in ("text", "digest"):
            return data
        return {key: value for key, value in data.items() if key != "password_type"} | {"digest": kind == "digest"}

    @model_validator(mode="after")
    def _is_complete(self) -> Wsse:
        if self.username is None and (self.password is not None or self.digest):
            raise ValueError("needs a 'username' to go with the password")
        if self.digest and self.password is None:
            raise ValueError("needs a 'password' to make a digest of")
        if self.key and not self.cert:
            raise ValueError("needs the 'cert' that goes with the key")
        if self.username is None and not self.timestamp and not self.cert:
            raise ValueError("needs 'username', 'timestamp' or 'cert'")
        return self


class SoapAuth(Auth):
    """The gateway's credentials for a SOAP target."""

    wsse: Wsse | None = None
    """WS-Security."""


class SoapSettings(OverHttp):
    """A SOAP service. `address`, if given, replaces the WSDL's."""

    wsdl: Location
    """The service's description: a file or a URL."""
    catalog: dict[str, FilePath] = Field(default_factory=dict)
    """Files that stand in for the locations or namespaces that the WSDL imports."""
    service: str | None = None
    """The service to use. Default: all of them."""
    port: str | None = None
    """The port to use. Default: for each operation, the first that offers it."""
    soap_headers: dict[str, JsonValue] = Field(default_factory=dict)
    """SOAP headers for every request, by name."""
    addressing: bool | None = None
    """Whether to send WS-Addressing headers. Default: if the binding asks for them."""
    auth: SoapAuth | None = None
    """The gateway's credentials."""
    auth_by_agent: dict[str, SoapAuth] = Field(default_factory=dict)  # type: ignore[assignment]
    """Credentials that replace `auth` for the named agents."""


class SoapRequest(RequestOverHttp):
    """A call of one operation."""

    operation: str
    """Its name in the WSDL."""
    body: JsonValue = None
    """A template of its content, or one JMESPath string over the params. Default: the params."""
    soap_headers: dict[str, JsonValue] = Field(default_factory=dict)
    """Templates of SOAP headers, by name."""
