"""What earlier turns of a conversation leave for the next."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from reach_proxy.call import Call
from reach_proxy.mapping.mask import without_credentials
from reach_proxy.routing.language.cards import Card
from reach_proxy.routing.language.memory import Memory
from reach_proxy.state import Store
from reach_proxy.values import Json, JsonObject, encode

MAX_VALUES = 50
MAX_VALUE_BYTES = 1024


@dataclass
class Session:
    route: str | None = None
    """The last turn's."""
    params: JsonObject = field(default_factory=dict)
    """The last turn's."""
    tags: list[str] = field(default_factory=list)
    """Those that the last turn named."""
    asked: str | None = None
    """The param that the last turn lacked."""
    values: JsonObject = field(default_factory=dict)
    """The latest of each param, from any turn."""


class Sessions:
    def __init__(self, store: Store, ttl: float) -> None:
        self._memory = Memory(store, "session", ttl)

    async def recall(self, call: Call) -> Session:
        return Session(**(await self._memory.read(call, call.session) or {})) if call.session else Session()

    async def remember(self, call: Call, card: Card, tags: frozenset[str], asked: str | None) -> None:
        if not call.session or call.probe == "nothing":
            return
        params = {name: value for name, value in call.params.items() if _may_keep(card, name, value)}

        def add(stored: Json) -> Json:
            earlier = {name: value for name, value in Session(**stored or {}).values.items() if name not in call.params}
            earlier.pop(asked or "", None)
            values = dict([*earlier.items(), *params.items()][-MAX_VALUES:])
            return asdict(Session(card.route.id, params, sorted(tags), asked, values))

        await self._memory.change(call, add, call.session)


def _may_keep(card: Card, name: str, value: Json) -> bool:
    param, mask = {name: value}, card.route.mask
    is_plain = without_credentials(mask.apply(param) if mask else param) == param
    return name in card.slots and is_plain and len(encode(value)) <= MAX_VALUE_BYTES
