"""The calls that the demo makes, and how each is shown."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field

import aiohttp
from rich.console import Console
from rich.text import Text

from reach_proxy.faces.service import Service
from reach_proxy.telemetry.record import Record
from reach_proxy.telemetry.recorder import Sink
from reach_proxy.telemetry.trace import timeline
from reach_proxy.values import Json, as_text

_TELLING_STAGES = ("understand", "attempt", "replay", "cache")


@dataclass(frozen=True)
class Stop:
    title: str
    path: str
    body: str | None = None
    headers: dict[str, str] = field(default_factory=dict)

    def curl(self, base: str) -> str:
        headers = [word for name, value in self.headers.items() for word in ("-H", f"{name}: {value}")]
        return shlex.join(["curl", base + self.path, *headers, *(("-d", self.body) if self.body else ())])


_ORDER = {"X-AR-Intent": "order_status"}
_REFUND = "/_reach/tools/erp_Refund", '{"OrderId": "SO123", "Amount": "19.90"}', {"Idempotency-Key": "refund-1"}

STOPS = (
    Stop("Sloppy params in, a legacy reply cleaned and masked", "/", '{"orderId": "SO123", "note": "hurry"}', _ORDER),
    Stop("That API fails, so the ERP answers over SOAP in the same shape", "/", '{"order_id": "SO900"}', _ORDER),
    Stop("A target hangs, and its backup answers inside the 800 ms budget", "/parcels/LZ42"),
    Stop("Bad params get an error that a model can act on", "/_reach/tools/order_query", '{"order_id": 123}'),
    Stop("A SOAP operation as a JSON tool; it is a write", *_REFUND),
    Stop("The same write again is not sent twice", *_REFUND),
    Stop("A request in plain language, with no model", "/_reach/ask", '{"text": "has my order SO123 shipped?"}'),
)


class _Latest(Sink):
    def __init__(self) -> None:
        self.records: list[Record] = []

    def write(self, records: list[Record]) -> None:
        self.records += records


async def take_tour(service: Service, console: Console) -> None:
    recorder, latest = service.pipeline.recorder, _Latest()
    recorder.sinks.append(latest)
    async with aiohttp.ClientSession(f"http://{service.listen}", skip_auto_headers=["Content-Type"]) as session:
        for number, stop in enumerate(STOPS, 1):
            method = "POST" if stop.body else "GET"
            async with session.request(method, stop.path, data=stop.body, headers=stop.headers) as reply:
                status, answer = reply.status, await reply.json()
            recorder.flush()
            console.print(Text(f"\n{number}. {stop.title}", "bold"))
            console.print(Text(f"   {method} {stop.path} {stop.body or ''}", "cyan"))
            _show(console, latest.records.pop(), status, answer)
    recorder.sinks.remove(latest)


def _show(console: Console, record: Record, status: int, answer: Json) -> None:
    if record.dropped:
        console.print(Text(f"   dropped   {', '.join(record.dropped)}", "dim"))
    for event in timeline(record):
        if event["stage"] in _TELLING_STAGES:
            console.print(Text(f"   {event['stage']:<9} {event['reason']}", "dim"))
    if "success" in answer:
        answer = answer["meta"].get("reply") or answer["data"] or answer["error"]["message"]
    console.print(
        Text.assemble(
            (f"   {status} in {record.ms:.0f} ms", "green" if status == 200 else "yellow"), f"  {as_text(answer)}"
        )
    )
