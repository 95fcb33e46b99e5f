"""The log on standard error: one line for each call and each event, as JSON unless a person is watching."""

from __future__ import annotations

import asyncio
import logging
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from reach_proxy.telemetry.record import Record
from reach_proxy.telemetry.recorder import Sink

MAX_BACKLOG_BYTES = 16 * 1024 * 1024

_encode_lines = msgspec.json.Encoder().encode_lines


class _CallLine(msgspec.Struct, omit_defaults=True, gc=False):
    time: datetime
    event: str
    id: str
    face: str
    agent: str | None
    route: str | None
    target: str | None
    source: str | None
    code: str
    status: int
    ms: float
    attempts: int
    dropped: list[str] = []
    message: str | None = None
    traceparent: str | None = None


class Log(Sink):
    """Lines are written by a thread, so that a slow reader of the log never holds up a call."""

    def __init__(self) -> None:
        self._for_person = sys.stderr.isatty()
        self._thread = ThreadPoolExecutor(1, "reach-log")
        self._unsent: list[bytes] = []
        self._unsent_count = 0
        self._queued = self._written = self._lost = 0

    def write(self, records: list[Record]) -> None:
        if self._for_person:
            self._unsent.append("".join(map(_plain_line, records)).encode())
        else:
            self._unsent.append(_encode_lines(map(_call_line, records)))
        self._unsent_count += len(records)

    def send(self) -> None:
        if self._unsent:
            self._put(b"".join(self._unsent), self._unsent_count)
            self._unsent, self._unsent_count = [], 0

    def event(self, level: str, message: str) -> None:
        message = message.encode(errors="replace").decode()
        if self._for_person:
            self._put(f"{datetime.now():%H:%M:%S} {message}\n".encode(), 1)
        else:
            self._put(_encode_lines([{"time": datetime.now(UTC), "level": level, "message": message}]), 1)

    def _put(self, lines: bytes, count: int) -> None:
        if self._queued - self._written > MAX_BACKLOG_BYTES:
            self._lost += count
            return
        if lost := self._lost:
            self._lost = 0
            self.event("warning", f"{lost} log lines were dropped, because the log was not being read")
        self._queued += len(lines)
        with suppress(RuntimeError):
            self._thread.submit(self._emit, lines)

    def _emit(self, lines: bytes) -> None:
        with suppress(OSError, ValueError):
            sys.stderr.buffer.write(lines)
            sys.stderr.buffer.flush()
        self._written += len(lines)

    async def close(self) -> None:
        await asyncio.wait([asyncio.wrap_future(self._thread.submit(self._emit, b""))], timeout=2)

    def capture_logging(self) -> None:
        """Sends Python's `logging` here: the gateway's own from INFO up, and its libraries' from WARNING."""
        logging.basicConfig(handlers=[_Handler(self)], level=logging.WARNING, force=True)
        logging.getLogger("reach_proxy").setLevel(logging.INFO)


class _Handler(logging.Handler):
    def __init__(self, log: Log) -> None:
        super().__init__()
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own text may quote a param or a secret; its type and place do not.
            message += f"\n{''.join(traceback.format_tb(error.__traceback__))}{type(error).__name__}"
        self._log.event(record.levelname.lower(), message)


def _call_line(record: Record) -> _CallLine:
    return _CallLine(
        datetime.fromtimestamp(record.at, UTC),
        "call",
        record.id,
        record.face,
        record.agent,
        record.route,
        record.target,
        record.source,
        record.code,
        record.status,
        record.ms,
        len(record.attempts),
        record.dropped,
        record.message,
        record.traceparent,
    )


def _plain_line(record: Record) -> str:
    way = f"{record.route or '-'} → {record.target}" if record.target else record.route or "-"
    outcome = f"{record.code}: {record.message!r}" if record.message else record.verdict
    time = f"{datetime.fromtimestamp(record.at):%H:%M:%S}"
    return f"{time} {record.status} {record.ms:8.1f} ms  {record.agent or '-'}  {way}  {outcome}\n"
