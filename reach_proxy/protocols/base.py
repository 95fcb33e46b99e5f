"""The one interface behind which every protocol stands.

A `Protocol` is made for each target, and compiles each route's `request` into an `Exchange`. Delivery then runs
build → send → read for every attempt. Only `send` does I/O, and it never repeats a request.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from yarl import URL

from reach_proxy import __version__
from reach_proxy.call import Attempt, Call
from reach_proxy.config.fields import Model
from reach_proxy.config.files import Files
from reach_proxy.config.problems import Mistake
from reach_proxy.config.routes import RouteSettings
from reach_proxy.config.settings import Limits
from reach_proxy.config.targets import TargetSettings
from reach_proxy.discovery import Endpoint
from reach_proxy.mapping.mask import HIDDEN, Secrets, is_credential
from reach_proxy.mapping.response import Answer
from reach_proxy.values import JsonObject

USER_AGENT = f"reach-proxy/{__version__}"
SHOWN_CHARACTERS = 20_000
"""How much of a message `reach probe` prints."""

SettingsT = TypeVar("SettingsT", bound=TargetSettings)
RequestT = TypeVar("RequestT", bound=Model)
MessageT = TypeVar("MessageT")
RawT = TypeVar("RawT")


@dataclass(frozen=True, slots=True)
class Context:
    """What a protocol may use while it is compiled, which happens off the event loop."""

    files: Files
    """Read files through this, so that a change to one reloads the target."""
    state_dir: Path
    limits: Limits


@dataclass(frozen=True, slots=True)
class Ticket:
    """The credentials for one attempt."""

    headers: Mapping[str, str] = field(default_factory=dict)
    """HTTP headers, or the protocol's nearest equivalent."""
    params: JsonObject = field(default_factory=dict)
    """Already merged into the params that `build` gets."""
    soap_headers: JsonObject = field(default_factory=dict)
    secrets: Secrets = field(default_factory=Secrets)
    """What must not come back in a reply."""
    replaces_authorization: bool = False


@dataclass(frozen=True, slots=True)
class Operation:
    """Something that a target describes itself, which `expose` can make a route of."""

    name: str
    description: str = ""


class Exchange(ABC, Generic[MessageT, RawT]):
    """One route's request to one target."""

    reads = False
    """Whether it is a read when the route does not say."""
    names: frozenset[str] = frozenset()
    """The placeholders that it fills, to be checked against the route's params."""
    path_names: frozenset[str] = frozenset()
    """Those among them without which nothing can be sent."""
    forwards = False
    """It sends the agent's own request, `call.request`."""
    relays = False
    """It also hands back the target's own reply."""

    def input_schema(self) -> JsonObject | None:
        """The JSON Schema of the params, if the target describes them. Asked for on first use."""
        return None

    def aliases(self) -> Mapping[str, str]:
        """Params of `input_schema` by the target's own names, where no model vendor would take those."""
        return {}

    def output_schema(self) -> JsonObject | None:
        return None

    @abstractmethod
    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> MessageT:
        """Raises an `invalid_params` `Failure` for params that cannot be sent."""

    @abstractmethod
    async def send(self, message: MessageT, attempt: Attempt) -> RawT:
        """Sends once. Delivery cancels it at `attempt.deadline`, and it must then let go of its connection.

        Connect inside `attempt.connecting()`. Turn library errors into a `Failure`: `upstream_failed` when the
        connection breaks, and `unavailable` only if the target certainly did not act.
        """

    @abstractmethod
    def read(self, raw: RawT) -> Answer:
        """Raises `ValueError`, with a reason that follows "the reply cannot be read:", for an unreadable reply."""

    def plain_json(self, raw: RawT) -> bytes | None:
        """If the reply is a success and `read` would only parse it as JSON: that, in UTF-8. It saves time."""
        return None

    @abstractmethod
    def show(self, message: MessageT, endpoint: Endpoint) -> str:
        """For `reach probe`. Known secrets and masked values are removed afterwards."""

    def show_reply(self, raw: RawT) -> str:
        return str(raw)

    def size(self, raw: RawT) -> int:
        """Roughly in bytes. A large reply is read in a thread."""
        return 0


class Protocol(ABC, Generic[SettingsT, RequestT]):
    """One target. Its constructor and `compile` raise `Mistake` for settings that cannot work."""

    Settings: ClassVar[type[TargetSettings]] = TargetSettings
    Request: ClassVar[type[Model]]
    default_scheme: ClassVar[str] = "http"
    schemes: ClassVar[tuple[str, ...]] = ("http", "https")
    auth_kinds: ClassVar[frozenset[str]] = frozenset({"bearer", "basic", "header", "oauth2", "login"})
    """The keys of `auth` that it honours. All but `wsse` reach it as a `Ticket`."""
    resolves_names = True
    """False when something else, such as an outbound proxy, looks host names up."""

    def __init__(self, name: str, settings: SettingsT, context: Context) -> None:
        self.name = name
        self.settings = settings
        self.context = context
        self.warnings: list[str] = []
        """What `reach check` should mention, such as an operation that cannot be offered."""

    def addresses(self) -> Sequence[URL]:
        """Where the target is. With a registry, the first gives only the scheme, the name and the base path."""
        if not self.settings.address and self.settings.discovery == "static":
            raise Mistake("'address' is required")
        return [self.parse_address(address) for address in self.settings.address]

    def parse_address(self, address: str) -> URL:
        try:
            url = URL(address if "://" in address else f"{self.default_scheme}://{address}")
        except ValueError as error:
            raise Mistake(f"the address is not a URL: {error}", "address") from error
        if url.scheme not in self.schemes or not url.host:
            raise Mistake(f"the address should look like {self.default_scheme}://HOST:PORT", "address")
        if url.user or url.password:
            raise Mistake("put the name and password under 'auth.basic', not in the address", "address")
        return url

    def secrets(self) -> Sequence[str]:
        """Credentials among the protocol's own settings, which must never be shown."""
        return ()

    def operations(self) -> Mapping[str, Operation]:
        """Each can be compiled from the request `{operation: NAME}`."""
        return {}

    def inspect(self) -> Iterable[str]:
        """For `reach check`: what is wrong in the parts that are otherwise compiled only on first use."""
        return ()

    @abstractmethod
    def compile(self, request: RequestT, route: RouteSettings) -> Exchange[Any, Any]:
        """`route.response` is the one that applies to this target."""

    def forward(self, route: RouteSettings) -> Exchange[Any, Any] | None:
        """For a route with no `request`: an exchange that sends the agent's own request, if the protocol can."""
        return None

    def retain(self, endpoints: Sequence[Endpoint]) -> None:
        """The target's endpoints changed; idle connections to any others can go."""

    async def close(self) -> None:
        """Called when no call uses the target any more. Connections open on first use."""


def shown_headers(headers: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{name}: {HIDDEN if is_credential(name) else value}" for name, value in headers]
