"""Compiles a route's `poll`, and the tool that asks after a job."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from reach_proxy.compile.targets import secrets_in_request
from reach_proxy.config.loader import Source
from reach_proxy.config.problems import Mistake, under, validated
from reach_proxy.config.routes import Poll, RouteSettings
from reach_proxy.config.settings import Settings
from reach_proxy.delivery.jobs import JOB_PATH, JOB_TOOL, Finishing, Follower, JobPlan, Starting
from reach_proxy.delivery.plan import Plan
from reach_proxy.delivery.target import Leg
from reach_proxy.mapping.expression import Expression
from reach_proxy.mapping.mask import Secrets, is_credential
from reach_proxy.policy.agents import Agent
from reach_proxy.routing.route import Route

LONGEST_WAIT_MS = 25_000
TOOL_BUDGET_SECONDS = 30

_TOOL = {
    "id": JOB_TOOL,
    "description": "Get the result of a slow job that another tool started, by the job_id that it answered with.",
    "target": "",
    "effect": "read",
    "poll": {},
    "params": {
        "required": ["job_id"],
        "properties": {
            "job_id": {"type": "string", "maxLength": 100, "description": "The job_id from the earlier answer."},
            "wait_ms": {
                "type": "integer",
                "minimum": 0,
                "maximum": LONGEST_WAIT_MS,
                "description": "How long to wait if the job is still running. Default: 0.",
            },
        },
    },
}


def add_job(route: Route, settings: Settings, source: Source) -> None:
    """Makes the route's own request start a job, and says how each of its targets' jobs is followed."""
    poll = route.settings.poll
    assert poll is not None
    _check(route, poll, settings)
    base = f"{str(settings.public_url).rstrip('/')}{JOB_PATH}" if poll.callback else None
    declared = route.schema.names if route.schema else None
    if poll.callback and (declared is None or poll.callback in declared):
        # A stand-in until the job has its URL. Being bound, the param is neither shown to agents nor taken from them.
        route.bindings[poll.callback] = Expression(f"'{base}'", "callback")
    until = Expression.optional(poll.until, "until")
    written = secrets_in_request(poll.request, source)
    starts, followers = [], {}
    for leg in route.invoke.legs:
        start, followers[leg.target.name] = _split(route, poll, leg, until, written)
        starts.append(start)
    route.invoke = route.forward = replace(route.invoke, legs=tuple(starts))
    route.job = JobPlan(followers, base)


def _check(route: Route, poll: Poll, settings: Settings) -> None:
    if route.id == JOB_TOOL:
        raise Mistake(f"{JOB_TOOL} is the name of the tool that asks after jobs")
    if poll.request is None and not poll.callback:
        raise Mistake("poll needs a status 'request' with 'until', or a 'callback'")
    if poll.request is not None and not poll.until:
        raise Mistake("poll needs 'until', the condition under which the job is over", "request")
    if poll.callback and not settings.public_url:
        raise Mistake("a callback needs 'public_url', the address at which targets reach this gateway", "callback")
    if poll.callback and any(choice.response for choice in route.settings.fallback):
        raise Mistake("a callback does not say which target made it, so no fallback can have a 'response'", "callback")
    if (cache := route.settings.cache) and cache.ttl_ms + cache.stale_ms > poll.expires_ms:
        raise Mistake("the cache keeps a job's id, so 'expires_ms' has to cover its ttl_ms and stale_ms", "expires_ms")
    if len({leg.target for leg in route.invoke.legs}) < len(route.invoke.legs):
        raise Mistake("a job is followed by its target's name, so each target can appear once")


def _split(route: Route, poll: Poll, leg: Leg, until: Expression | None, written: Secrets) -> tuple[Leg, Follower]:
    """The leg that starts a job at one target, and what follows it there."""
    target, response = leg.target, leg.shaper.settings
    finishing = Finishing(response, target, route.mask, until)
    status, names, required = None, frozenset[str](), frozenset[str]()
    if poll.request is not None:
        as_read = RouteSettings(id=route.id, target=target.name, effect="read", response=response)
        with under("request"):
            exchange = target.protocol.compile(validated(target.protocol.Request, poll.request), as_read)
        schema, login = exchange.input_schema() or {}, target.settings.auth and target.settings.auth.login
        from_login = {login.param} if login and login.param else set()
        names = exchange.names.union(schema.get("properties", ())) - from_login
        required = _required(route, exchange.names - from_login) | exchange.path_names.union(schema.get("required", ()))
        _check_storable(route, exchange.names | required)
        status = Plan((replace(leg, exchange=exchange, shaper=finishing, secrets=leg.secrets | written),), leg.timeout)
        required -= from_login
    starting = Starting(response, target, route.mask, names, required)
    return replace(leg, shaper=starting), Follower(target, finishing, status)


def _required(route: Route, names: frozenset[str]) -> frozenset[str]:
    """A placeholder that names no param of the route has to come from the first reply."""
    return frozenset(name for name in names if name.partition(".")[0] not in route.input_schema["properties"])


def _check_storable(route: Route, names: frozenset[str]) -> None:
    for name in sorted(names):
        is_secret_param = is_credential(name) and name in route.input_schema["properties"]
        if is_secret_param or (route.mask and route.mask.covers(name)):
            raise Mistake(f"{name!r} would have to be stored, and it is masked or a credential", "request")


def add_job_tool(routes: list[Route], settings: Settings) -> Settings:
    """Gives the settings in which every agent that can start a job may also call the tool."""
    starters = [route for route in routes if route.job]
    if any(route.id == JOB_TOOL for route in routes):
        raise Mistake(f"no route can be named {JOB_TOOL}, which is the tool that asks after jobs", "routes")
    if starters:
        # The tool sends nothing by this plan: each job is followed by its own route's.
        plan = Plan(starters[0].invoke.legs[:1], TOOL_BUDGET_SECONDS)
        routes.append(Route(RouteSettings.model_validate(_TOOL), plan, plan, None))
    agents = dict(settings.agents)
    for name, agent in settings.agents.items():
        if _may_call_any(Agent(name, agent), starters):
            agents[name] = agent.model_copy(update={"scopes": (*agent.scopes, JOB_TOOL)})
    return settings.model_copy(update={"agents": agents})


def _may_call_any(agent: Agent, routes: Sequence[Route]) -> bool:
    return any(agent.may_call(route.id) for route in routes)
