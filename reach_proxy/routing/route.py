"""A route as the gateway runs it."""

from __future__ import annotations

import json
from functools import cached_property
from typing import TYPE_CHECKING

from reach_proxy.call import READ_METHODS, Call, Effect, HttpRequest
from reach_proxy.config.problems import under
from reach_proxy.config.routes import RouteSettings
from reach_proxy.delivery.plan import Plan
from reach_proxy.delivery.target import Leg
from reach_proxy.mapping.expression import Expression, Guard
from reach_proxy.mapping.mask import Mask
from reach_proxy.mapping.params import ParamSchema, object_schema
from reach_proxy.mapping.template import Text
from reach_proxy.routing.paths import Pattern
from reach_proxy.values import JsonObject, digest, matches

if TYPE_CHECKING:
    from reach_proxy.delivery.jobs import JobPlan


def host_of(request: HttpRequest) -> str:
    """The `Host` header without its port."""
    host = request.headers.get("Host", "").lower()
    return (host[1:].partition("]")[0] if host[:1] == "[" else host.partition(":")[0]).rstrip(".")


class Route:
    def __init__(self, settings: RouteSettings, invoke: Plan, forward: Plan, mask: Mask | None) -> None:
        self.id = settings.id
        self.settings = settings
        self.invoke = invoke
        """For calls that bring params."""
        self.forward = forward
        """For calls that are an HTTP request."""
        self.mask = mask
        self.job: JobPlan | None = None
        match = settings.match
        with under("match", "path"):
            self.pattern = Pattern(match.path) if match.path else None
        self.methods = frozenset(match.methods)
        self.hosts = tuple(host.lower().partition(":")[0] for host in match.host)
        self.tags = frozenset(match.tags)
        self.when = Expression.optional(match.when, "match", "when")
        self.allow = Guard.optional(settings.allow, "allow")
        self.bindings = {name: Expression(source.strip("{}"), "bind", name) for name, source in settings.bind.items()}
        approval = settings.requires_approval
        self.approval = Guard(approval, "requires_approval") if isinstance(approval, str) else approval
        self.reply = Text(settings.reply) if settings.reply else None
        self.effect: Effect = settings.effect or ("read" if invoke.legs[0].exchange.reads else "write")
        """As a tool. A forwarded request goes by its own method unless the route says otherwise."""
        self.inspects_params = bool(
            settings.params is not None or self.when or self.allow or self.bindings or isinstance(approval, str)
        )
        if settings.params is not None:
            with under("params"):
                self.schema = ParamSchema(object_schema(settings.params, self._path_names), written=True)

    @property
    def _path_names(self) -> tuple[str, ...]:
        return self.pattern.names if self.pattern else ()

    @cached_property
    def schema(self) -> ParamSchema | None:
        """An imported schema is compiled on first use."""
        own = self.invoke.legs[0].exchange.input_schema()
        if own is None and (names := self.placeholders(self.invoke.legs[0])):
            # Anything is accepted, but a param that is a placeholder in another spelling must find its place.
            required = sorted({name.partition(".")[0] for name in names & self.invoke.legs[0].exchange.path_names})
            properties: JsonObject = {name.partition(".")[0]: {} for name in sorted(names)}
            own = {"properties": properties, "required": required, "additionalProperties": True}
        aliases = self.invoke.legs[0].exchange.aliases()
        return None if own is None else ParamSchema(object_schema(own), written=False, aliases=aliases)

    def placeholders(self, leg: Leg) -> frozenset[str]:
        """Those of a target's request that the caller's params fill."""
        login, poll = leg.target.settings.auth and leg.target.settings.auth.login, self.settings.poll
        return leg.exchange.names - {login and login.param, poll and poll.callback}

    @cached_property
    def version(self) -> str:
        """Changes with anything that changes what the route does, or where."""
        places = [(leg.target.name, [str(url) for url in leg.target.addresses]) for leg in self.invoke.legs]
        # Without the defaults, a release that adds a setting leaves standing approvals valid.
        written = self.settings.model_dump(exclude_unset=True, warnings=False)
        return digest(json.dumps(written, default=str, sort_keys=True), places)

    def effect_of(self, call: Call) -> Effect:
        first = call.plan.legs[0].exchange
        if self.settings.effect or not first.forwards or call.request is None:
            return self.effect
        return "read" if call.request.method in READ_METHODS else "once" if first.relays else "write"

    def serves(self, request: HttpRequest) -> bool:
        """Whether the method and host suit it."""
        if self.methods and request.method not in self.methods:
            return False
        return not self.hosts or matches(host_of(request), self.hosts)

    @cached_property
    def input_schema(self) -> JsonObject:
        """What a model is shown: the schema without the params that are bound."""
        schema: JsonObject = self.schema.schema if self.schema else {"type": "object", "additionalProperties": True}
        properties = {name: each for name, each in schema.get("properties", {}).items() if name not in self.bindings}
        required = [name for name in schema.get("required", ()) if name not in self.bindings]
        shown = {key: value for key, value in schema.items() if key != "required"} | {"properties": properties}
        return shown | {"required": required} if required else shown

    def question_for(self, param: str) -> str | None:
        """What to ask the user when `param` is missing."""
        declared = self.input_schema["properties"].get(param)
        return (declared.get("question") if isinstance(declared, dict) else None) or self.settings.question

    def output_schema(self) -> JsonObject | None:
        """The target's own description of its reply, while nothing reshapes it."""
        leg = self.invoke.legs[0]
        reshaped = len(self.invoke.legs) > 1 or self.mask or self.settings.poll or leg.shaper.settings.data
        return None if reshaped else leg.exchange.output_schema()

    @cached_property
    def tool(self) -> JsonObject:
        is_read = self.effect == "read"
        return {
            "name": self.id,
            "description": self.settings.description or self.id.replace("_", " "),
            "inputSchema": self.input_schema,
            "annotations": {"readOnlyHint": is_read, "destructiveHint": not is_read, "idempotentHint": is_read},
        }
