"""Reads the trail, whether or not a gateway is writing it. Everything here waits for the disk."""

from __future__ import annotations

import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import msgspec
from pydantic import AliasChoices, BeforeValidator, Field

from reach_proxy.config.fields import Model
from reach_proxy.state import StoreError
from reach_proxy.telemetry.audit.file import FILE_NAME, ROWS_AT_ONCE, open_file, seq_at
from reach_proxy.telemetry.record import EVENT_FACE, Record
from reach_proxy.telemetry.trace import described
from reach_proxy.values import JsonObject

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SUMMARY = ("id", "at", "ms", "face", "agent", "route", "target", "source", "code", "status", "verdict")
_PAGE = 1000

_decoder = msgspec.json.Decoder(Record, float_hook=Decimal)


def moment_of(text: Any) -> float:
    """Seconds since 1970, from those, from a time ago such as `15m`, or from ISO 8601, local unless it has a zone."""
    text = str(text).strip()
    if match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) *(s|sec|m|min|h|hour|d|day|w|week)s?(?: ago)?", text.lower()):
        if not text.lower().endswith("ms"):
            return max(time.time() - float(match[1]) * _SECONDS_IN[match[2][0]], 0)
    elif re.fullmatch(r"0|[0-9]{9,11}(?:\.[0-9]+)?", text):
        return float(text)
    try:
        # The + of a zone arrives as a space when it is not escaped in a query.
        return datetime.fromisoformat(re.sub(r"(T[0-9:.]+) (?=[0-9])", r"\1+", text)).timestamp()
    except (ValueError, OverflowError):
        raise ValueError("should be a time ago such as 15m, 2h or 7d, or a date such as 2027-01-31T09:00Z") from None


Moment = Annotated[float, BeforeValidator(moment_of)]
Seq = Annotated[int, Field(ge=0, lt=2**63)]


class Filter(Model):
    id: str | None = None
    agent: str | None = None
    user: str | None = None
    route: str | None = None
    target: str | None = None
    session_id: str | None = Field(None, validation_alias=AliasChoices("session_id", "session"))
    code: str | None = None
    since: Moment | None = None
    until: Moment | None = None
    before: Seq | None = None
    after: Seq | None = None

    def as_sql(self) -> tuple[str, list[object]]:
        conditions = {
            "seq < ?": self.before,
            "seq > ?": self.after,
            "seq >= ?": self.since and seq_at(self.since),
            "at >= ?": self.since,
            "at < ?": self.until,
            "id = ?": self.id,
            "agent = ?": self.agent,
            "user = ?": self.user,
            "route = ?": self.route,
            "target = ?": self.target,
            "session = ?": self.session_id,
            "code = ?": self.code,
        }
        given: dict[str, object] = {sql: value for sql, value in conditions.items() if value not in (None, "")}
        return " AND ".join(given) or "true", list(given.values())


@contextmanager
def reading(state_dir: Path) -> Iterator[Reader]:
    """Raises `StoreError` if the file is there and cannot be read. Where there is none, none is made."""
    try:
        if not (state_dir / FILE_NAME).exists():
            yield Reader(None)
            return
        with closing(open_file(state_dir)) as database:
            yield Reader(database)
    except BrokenPipeError:
        raise
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"{state_dir / FILE_NAME} cannot be read ({error})") from error


class Reader:
    def __init__(self, database: sqlite3.Connection | None) -> None:
        self._database = database
        self._first = 0
        self._lines: list[bytes] = []

    def _rows(self, sql: str, *values: object) -> list[Any]:
        return self._database.execute(sql, values).fetchall() if self._database else []

    def latest(self, wanted: Filter, limit: int) -> list[JsonObject]:
        """The last to have ended comes first."""
        return self._calls(wanted, "DESC", limit)

    def in_order(self, wanted: Filter) -> Iterator[JsonObject]:
        """All of them, a page at a time, so that a slow reader never holds the file."""
        while page := self._calls(wanted, "ASC", _PAGE):
            yield from page
            wanted = wanted.model_copy(update={"after": page[-1]["seq"]})

    def last_seq(self) -> int:
        return max((seq for (seq,) in self._rows("SELECT seq FROM calls ORDER BY seq DESC LIMIT 1")), default=0)

    def _calls(self, wanted: Filter, order: str, limit: int) -> list[JsonObject]:
        where, values = wanted.as_sql()
        columns = ", ".join(f"nullif({name}, '')" for name in ("user", "session", "cost", *_SUMMARY))
        rows = self._rows(
            f"SELECT seq, {columns} FROM calls WHERE {where} ORDER BY seq {order} LIMIT ?", *values, limit
        )
        return [self._call(*row) for row in rows]

    def _call(self, seq: int, user: str | None, session: str | None, cost: str | None, *summary: Any) -> JsonObject:
        line = self._line_of(seq)
        if line:
            record = _decoder.decode(line)
        else:
            facts = dict(zip(_SUMMARY, summary, strict=True))
            record = Record(**facts, steps=[], attempts=[], dropped=[], user=user, session=session)
            record.cost = Decimal(cost) if cost else None
        return {"seq": seq, **described(record), "detailed": bool(line)}

    def _line_of(self, seq: int) -> bytes | None:
        if not 0 <= seq - self._first < len(self._lines):
            sql = "SELECT seq, records FROM details WHERE seq BETWEEN ? AND ? ORDER BY seq DESC LIMIT 1"
            for first, lines in self._rows(sql, seq - ROWS_AT_ONCE, seq):
                self._first, self._lines = first, lines.splitlines()
        return self._lines[seq - self._first] if 0 <= seq - self._first < len(self._lines) else None

    def usage(self, wanted: Filter) -> list[JsonObject]:
        """Calls, failures, time and cost for each agent. Costs are text in the file, so that their sum is exact."""
        where, values = wanted.as_sql()
        sums = "agent, cost, count(*), sum(code != 'ok'), total(ms)"
        sql = f"SELECT {sums} FROM calls WHERE {where} AND face != '{EVENT_FACE}' GROUP BY agent, cost"
        agents: dict[str, JsonObject] = {}
        for agent, cost, calls, failed, ms in self._rows(sql, *values):
            total = agents.setdefault(agent, {"agent": agent or None, "calls": 0, "failed": 0, "ms": 0, "cost": 0})
            total["calls"] += calls
            total["failed"] += failed
            total["ms"] = round(total["ms"] + ms, 3)
            total["cost"] += calls * Decimal(cost or 0)
        return sorted(agents.values(), key=lambda total: -total["calls"])

    def detailed(self, since: float) -> Iterator[Record]:
        """The calls that still have their details, the last to have ended first."""
        sql = "SELECT seq, records FROM details WHERE seq >= ? AND seq < ? ORDER BY seq DESC LIMIT 16"
        before = 2**62
        while rows := self._rows(sql, seq_at(since), before):
            before = rows[-1][0]
            for _, lines in rows:
                records = reversed(_decoder.decode_lines(lines))
                yield from (record for record in records if record.at >= since and record.face != EVENT_FACE)
