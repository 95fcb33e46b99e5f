"""Who is calling, and whether they may."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable
from fnmatch import translate
from functools import lru_cache
from hashlib import sha256

from reach_proxy.call import Call, Failure, HttpRequest
from reach_proxy.config.problems import ConfigError, Mistake
from reach_proxy.config.settings import AgentSettings, Settings
from reach_proxy.config.tree import suggest
from reach_proxy.policy import signing
from reach_proxy.routing.cleaning import identity_of
from reach_proxy.routing.route import Route, host_of
from reach_proxy.state import Store
from reach_proxy.values import matches, raw_bytes


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return bool((getattr(address, "ipv4_mapped", None) or address).is_loopback)


def _fingerprint(key: str) -> bytes:
    """Keys are looked up by their hash, so the time taken says nothing about how much of a guess was right."""
    return sha256(raw_bytes(key)).digest()


class Agent:
    def __init__(self, name: str, settings: AgentSettings) -> None:
        self.name = name
        self.settings = settings
        self._scopes = re.compile("|".join(map(translate, settings.scopes)) or "(?!)")

    def may_call(self, route_id: str) -> bool:
        return self._scopes.match(route_id) is not None


class Agents:
    def __init__(self, settings: Settings, route_hosts: Iterable[str]) -> None:
        self.by_name = {name: Agent(name, each) for name, each in settings.agents.items()}
        self._local = Agent("local", AgentSettings(loopback=True, asserts_user=True))
        self._keyless = None if self.by_name else self._local
        self._by_key: dict[bytes, Agent] = {}
        self._hosts = {*route_hosts, *(host.lower() for host in settings.allowed_hosts)}
        self._limit = settings.limits.request_bytes
        tokens = [settings.admin.token, settings.registration and settings.registration.token]
        self._other_tokens = {_fingerprint(token) for token in tokens if token}
        if len(self._other_tokens) < sum(map(bool, tokens)):
            raise Mistake("registration.token must differ from admin.token", "registration", "token")
        for agent in self.by_name.values():
            self._enrol(agent)

    def _enrol(self, agent: Agent) -> None:
        if agent.settings.loopback and self._keyless:
            raise Mistake(f"only one agent can be 'loopback', and {self._keyless.name} is", "agents", agent.name)
        if agent.settings.loopback:
            self._keyless = agent
        elif not agent.settings.key:
            raise Mistake(f"the agent {agent.name} needs a 'key', or 'loopback: true'", "agents", agent.name)
        for key in map(_fingerprint, agent.settings.key):
            if self._by_key.setdefault(key, agent) is not agent or key in self._other_tokens:
                raise Mistake(
                    f"the key of {agent.name} is also someone else's key or token", "agents", agent.name, "key"
                )

    def require(self, name: str | None) -> None:
        """For a caller in this process, which names its agent once."""
        if name is not None and name not in self.by_name:
            raise ConfigError([f"there is no agent {name!r}{suggest(name, self.by_name)}"])

    async def identify(self, call: Call, store: Store) -> Agent:
        request = call.origin
        agent = self._in_process(call) if request is None else self._by_its_key(request) or self._without_key(request)
        if request and agent.settings.signing_secret:
            await signing.verify(request, agent.name, agent.settings.signing_secret, store, self._limit)
        call.agent = agent
        if call.user is not None and not agent.settings.asserts_user:
            call.user = None
            raise Failure("forbidden", f"The agent {agent.name} may not name a user. Leave out X-AR-User.")
        call.note("identify", agent.name)
        if call.refusal:
            raise call.refusal
        return agent

    def _in_process(self, call: Call) -> Agent:
        if call.agent:
            return call.agent
        if call.agent_name is None:
            return self._keyless or self._local
        if call.agent_name not in self.by_name:
            raise Failure("unauthenticated", f"No agent is named {call.agent_name!r}.")
        return self.by_name[call.agent_name]

    def _by_its_key(self, request: HttpRequest) -> Agent | None:
        """Also takes any key of the gateway's own out of `Authorization`, so that no target sees it."""
        if not self._by_key and not self._other_tokens:
            return None
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        bearer = _fingerprint(token.strip()) if scheme.lower() == "bearer" else None
        if bearer in self._by_key or bearer in self._other_tokens:
            del request.headers["Authorization"]
        if self._by_key and (key := request.headers.get("X-AR-Key")) is not None:
            if agent := self._by_key.get(_fingerprint(key)):
                return agent
            raise Failure("unauthenticated", "X-AR-Key is not a valid key.")
        return self._by_key.get(bearer) if bearer else None

    def _without_key(self, request: HttpRequest) -> Agent:
        if self._keyless is None or not is_loopback(request.peer or ""):
            raise Failure("unauthenticated", "A valid key is needed, in X-AR-Key or as the bearer token.")
        headers, host = request.headers, host_of(request)
        if host and not is_loopback(host) and not matches(host, self._hosts):
            raise Failure("forbidden", "Without a key, Host must be a loopback name or be listed in 'allowed_hosts'.")
        origin = headers.get("Origin")
        is_foreign = origin is not None and not is_loopback(_origin_host(origin))
        if is_foreign or (origin is None and headers.get("Sec-Fetch-Site") == "cross-site"):
            raise Failure("forbidden", "Requests from web pages are refused without a key.")
        return self._keyless


def _origin_host(origin: str) -> str:
    found = re.fullmatch(r"https?://(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?", origin.lower())
    return (found[1] or found[2]) if found else ""


def check_scope(agent: Agent, route: Route) -> None:
    if not agent.may_call(route.id):
        raise Failure("forbidden", f"{route.id} is outside the scopes of the agent {agent.name}. Use another tool.")


def check_allow(call: Call, route: Route) -> None:
    if route.allow and route.allow({**identity_of(call), "params": call.params}) is not True:
        raise Failure("forbidden", f"{route.id} does not allow this call for this agent and user. Do not repeat it.")
