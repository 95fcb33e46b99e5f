"""Applies a route's `response` and `mask` to what a protocol read: judge, mask, project, convert, shorten."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from zoneinfo import ZoneInfo

from reach_proxy.call import Failure, Reply, Result
from reach_proxy.config.problems import under
from reach_proxy.config.routes import ErrorRule, Response
from reach_proxy.mapping.expression import Expression
from reach_proxy.mapping.fields import Fields
from reach_proxy.mapping.mask import Mask, Secrets
from reach_proxy.mapping.skimming import Skimmer
from reach_proxy.mapping.template import Template
from reach_proxy.mapping.times import to_utc
from reach_proxy.values import Json, JsonObject, as_text, encode, readable, shorten

MAX_DETAIL_BYTES = 16 * 1024
MAX_MESSAGE_CHARACTERS = 1000

_REPLY_FACTS = frozenset({"_status", "_headers"})
_WORDS_OF_ERROR = ("message", "msg", "error_description", "detail", "error", "title")
_ADVICE = {
    "rejected": "The same call would be rejected again.",
    "unavailable": "Try again later.",
    "upstream_failed": "Try again later.",
}


@dataclass(slots=True)
class Answer:
    """What a protocol read from a target, before the route's rules are applied."""

    value: Json = None
    status: int | None = None
    """The protocol's own status number, such as HTTP's."""
    headers: Mapping[str, Json] = field(default_factory=dict)
    verdict: str | None = None
    """None for success; else `rejected`, `unavailable` (declined without acting) or `upstream_failed`."""
    complaint: str = ""
    """What went wrong, in the target's words where it gave any."""
    retry_after: float | None = None
    opaque: bool = False
    """The value has no fields that a mask could hide: plain text, a page or a file."""
    reply: Reply | None = None
    """A passed-through reply, which is handed on as it is."""
    meta: JsonObject = field(default_factory=dict)

    def seen_by(self, expression: Expression, value: Json) -> Json:
        """`value`, with `_status` and `_headers` beside its fields if the expression asks for them."""
        if expression.names.isdisjoint(_REPLY_FACTS):
            return value
        headers = {str(name): readable(item) if isinstance(item, str) else item for name, item in self.headers.items()}
        headers |= {name.lower(): item for name, item in headers.items()}
        return {**(value if isinstance(value, dict) else {}), "_status": self.status, "_headers": headers}


class _Rule:
    def __init__(self, settings: ErrorRule) -> None:
        self.settings = settings
        self._when = Expression.optional(settings.when, "when")
        self.body = None if settings.body is None else Template(settings.body)

    def matches(self, code: str | None, answer: Answer) -> bool:
        """Only a rule with `when` can turn a success into a failure."""
        settings = self.settings
        if settings.code and code not in settings.code:
            return False
        if settings.upstream_status and answer.status not in settings.upstream_status:
            return False
        return self._when.holds(answer.seen_by(self._when, answer.value)) if self._when else code is not None


class Shaper:
    def __init__(self, settings: Response, target: str, timezone: str, mask: Mask | None) -> None:
        self.settings = settings
        self._target = target
        self._mask = mask
        self._ok = Expression.optional(settings.ok, "ok")
        self._error = Expression.optional(settings.error, "error")
        self._data = Expression.optional(settings.data, "data")
        self._times = Fields(settings.times) if settings.times else None
        self._zone = ZoneInfo(timezone) if settings.times else None
        self._rules = []
        for number, rule in enumerate(settings.errors):
            with under("errors", number):
                self._rules.append(_Rule(rule))

    @cached_property
    def skimmer(self) -> Skimmer | None:
        """None if the route has to see the whole of a good reply."""
        settings, names = self.settings, [name for each in (self._ok, self._data) if each for name in each.names]
        changes_values = self._mask or settings.select or settings.times or settings.max_items
        if changes_values or any(rule.when for rule in settings.errors) or not _REPLY_FACTS.isdisjoint(names):
            return None
        return Skimmer.of(self._ok, self._data)

    def shape(self, answer: Answer, params: JsonObject, secrets: Secrets) -> Result:
        verdict = self._judge(answer)
        if verdict:
            raise self._failure(verdict, answer, params, secrets)
        if answer.reply:
            return Result(reply=answer.reply)
        data, meta = answer.value, answer.meta
        if self._mask:
            if answer.opaque:
                message = f"The reply of {self._target} is withheld: it must be masked, and it has no fields to read."
                raise Failure("upstream_failed", message, upstream_status=answer.status)
            secrets |= self._mask.secrets_in(params)
            data = self._mask.apply_to_reply(data)
        if self._data:
            data = self._project(self._data, answer, data)
        if self._times and (zone := self._zone):
            data = self._times.replace(data, lambda value: to_utc(value, zone))
        if self.settings.max_items:
            totals: dict[str, int] = {}
            data = _shorten_lists(data, self.settings.max_items, "data", totals)
            meta = {**meta, "truncated": totals} if totals else meta
        return Result(secrets.scrub_data(data) if secrets else data, meta=meta)

    def _judge(self, answer: Answer) -> str | None:
        verdict = answer.verdict
        if verdict is None and self._ok and self._ok(answer.seen_by(self._ok, answer.value)) is not True:
            # A page, plain text or nothing in place of the expected fields is no verdict of the target's.
            verdict = "upstream_failed" if answer.opaque or answer.value is None else "rejected"
        for rule in self._rules:
            if rule.settings.treat_as and rule.matches(verdict, answer):
                return rule.settings.treat_as
        return verdict

    def _project(self, projection: Expression, answer: Answer, value: Json) -> Json:
        value = answer.seen_by(projection, value)
        if projection.finds_nothing(value):
            found = f"it has {', '.join(list(value)[:20]) or 'none'}" if isinstance(value, dict) else "it is no object"
            message = f"The reply of {self._target} has none of the fields that this route expects ({found})."
            raise Failure("upstream_failed", message, upstream_status=answer.status)
        return self._mask.apply(projection(value)) if self._mask else projection(value)

    def _failure(self, verdict: str, answer: Answer, params: JsonObject, secrets: Secrets) -> Failure:
        words, detail = answer.complaint or _words_of_error(answer.value), answer.value
        if self._error and (said := self._error(answer.seen_by(self._error, detail))) is not None:
            words = as_text(self._mask.apply(said) if self._mask else said)
        if self._mask and answer.opaque:
            words, detail = "its words are withheld, because they cannot be masked", None
        elif self._mask:
            secrets |= self._mask.secrets_in(params) | self._mask.secrets_in(detail)
            detail = self._mask.apply(detail)
        elif self._data and answer.verdict is None and isinstance(detail, dict):
            # `response.data` picks what agents may see, and a refusal is no way round that.
            detail = {name: item for name, item in detail.items() if not isinstance(item, (dict, list))}
        if detail is not None and len(encode(detail)) > MAX_DETAIL_BYTES:
            detail = shorten(secrets.scrub_text(as_text(detail)), MAX_MESSAGE_CHARACTERS)
        words = shorten(secrets.scrub_text(words), MAX_MESSAGE_CHARACTERS).rstrip(". ")
        what = {"rejected": "rejected the call", "unavailable": "cannot take the call now"}.get(verdict, "failed")
        status = f" (status {answer.status})" if answer.status and answer.status >= 300 else ""
        message = f"{self._target} {what}{status}{': ' if words else ''}{words}. {_ADVICE[verdict]}"
        failure = Failure(
            verdict, message, retry_after=answer.retry_after, upstream_status=answer.status, detail=detail
        )
        secrets.scrub_failure(failure)
        failure.reply = answer.reply
        return failure

    def disguise(self, failure: Failure, params: JsonObject) -> tuple[int, Json] | None:
        """The status and body that `response.errors` gives a failure on the proxy face. No body means the envelope."""
        answer = Answer(failure.facts.get("detail"), failure.facts.get("upstream_status"))
        for rule in self._rules:
            if (rule.settings.status or rule.body) and rule.matches(failure.code, answer):
                facts = {**(self._mask.apply(params) if self._mask else params), **failure.as_json()}
                try:
                    return rule.settings.status or failure.status, rule.body.fill(facts) if rule.body else None
                except Failure:
                    continue
        return None


def _words_of_error(value: Json) -> str:
    if isinstance(value, dict):
        return next(filter(None, (_words_of_error(value.get(key)) for key in _WORDS_OF_ERROR)), "")
    return value if isinstance(value, str) else ""


def _shorten_lists(value: Json, limit: int, path: str, totals: dict[str, int]) -> Json:
    if isinstance(value, dict):
        return {key: _shorten_lists(item, limit, f"{path}.{key}", totals) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    if len(value) > limit:
        totals[path] = max(len(value), totals.get(path, 0))
    return [_shorten_lists(item, limit, f"{path}[]", totals) for item in value[:limit]]
