"""A JSON message made from a call's params."""

from __future__ import annotations

from reach_proxy.config.tree import Key
from reach_proxy.mapping.template import ABSENT, Template, unused
from reach_proxy.values import Json, JsonObject


class Payload:
    """The template written at `key`, else the params that no placeholder elsewhere in the request takes."""

    def __init__(self, written: Json, key: Key, taken: frozenset[str] = frozenset()) -> None:
        self._template = None if written is None else Template.of_body(written, key)
        self._taken = taken
        self.names = taken.union(self._template.names if self._template else ())

    def __call__(self, params: JsonObject) -> Json:
        if self._template is None:
            return unused(params, self._taken)
        value = self._template.fill(params)
        return None if value is ABSENT else value
