import time

from reach_proxy.telemetry.record import Record, Tried


def record(number=0, at=None, tried=(), **facts):
    """`tried` holds each attempt's target, milliseconds and outcome."""
    attempts = [Tried(target, "", 0, ms, outcome, True) for target, ms, outcome in tried]
    usual = {"ms": 1.5, "face": "tools", "agent": "a", "route": "r", "target": "t", "source": "live", "code": "ok"}
    usual |= {"status": 200, "verdict": "first try", "steps": [], "attempts": attempts, "dropped": []}
    return Record(id=str(number), at=at or time.time(), **usual | facts)
