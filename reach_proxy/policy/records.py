"""The write record, which serves approval and idempotency alike: held → approved → sending → done | unknown.

One record stands under `write:FINGERPRINT` for each distinct call, and a copy under `key:HASH` for each
`Idempotency-Key`. Every change is a compare-and-set, so replicas cannot both send. This is a stored format.
"""

from __future__ import annotations

from decimal import Decimal
from typing import Literal

import msgspec

from reach_proxy.call import Call
from reach_proxy.mapping.mask import is_credential
from reach_proxy.policy.shown import json_or_bytes, params_for_people
from reach_proxy.routing.route import Route
from reach_proxy.state import Store
from reach_proxy.values import Json, JsonObject, digest, raw_bytes

WRITES = "write:"
KEYS = "key:"
KEY_SECONDS = 24 * 3600

State = Literal["held", "approved", "denied", "sending", "done", "unknown"]


class WriteRecord(msgspec.Struct, omit_defaults=True):
    id: str
    """The id of the call that made it."""
    state: State
    fingerprint: str
    route: str
    agent: str
    at: float
    until: float
    """When an approval lapses, or when a write that is still `sending` counts as unknown."""
    hold: float = 0
    """For how many seconds after `until` it holds back identical calls."""
    user: str | None = None
    params: Json = None
    """Masked, for people to read."""
    key: str | None = None
    version: str | None = None
    """Of the route that was approved."""
    decided_by: str | None = None
    reason: str | None = None
    delivered: bool = False
    """Its own caller has the outcome, and it is kept only for those that were told to come back."""
    outcome: msgspec.Raw = msgspec.Raw()

    def state_at(self, now: float) -> State:
        return "unknown" if self.state == "sending" and now > self.until else self.state

    def summary(self, now: float) -> JsonObject:
        facts = {name: getattr(self, name) for name in ("id", "route", "agent", "user", "params", "at")}
        return facts | {"state": self.state_at(now), "decided_by": self.decided_by, "reason": self.reason}


read_record = msgspec.json.Decoder(WriteRecord, float_hook=Decimal).decode


async def all_records(store: Store) -> list[tuple[str, bytes, WriteRecord]]:
    found = [(key, stored, read_record(stored)) for key, stored in await store.scan(WRITES)]
    return sorted(found, key=lambda each: each[2].at)


def draft_of(call: Call, route: Route, now: float) -> WriteRecord:
    agent, hold = call.agent.name if call.agent else "", route.settings.hold_ms / 1000
    record = WriteRecord(call.id, "sending", fingerprint_of(call, route), route.id, agent, now, now, hold, call.user)
    record.params = params_for_people(call, route)
    if call.idempotency_key and call.effect == "write":
        record.key = KEYS + digest(agent, call.user, call.idempotency_key.strip('"'))
    return record


def fingerprint_of(call: Call, route: Route) -> str:
    """Equal for identical calls by one caller."""
    caller, request = (route.id, call.agent and call.agent.name, call.user), call.request
    if request is None or not call.plan.forwards:
        return digest(caller, call.params)
    headers = ((name.lower(), raw_bytes(value)) for name, value in request.headers.items() if is_credential(name))
    # Our own headers never reach the target, and a signature is new for each repeat of the same call.
    credentials = sorted(each for each in headers if not each[0].startswith("x-ar-") and "signature" not in each[0])
    return digest(caller, request.method, raw_bytes(request.target), json_or_bytes(request.body), credentials)
