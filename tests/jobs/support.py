"""A target whose jobs end when a test says so, and a configuration for it."""

from decimal import Decimal

RESULT = {"state": "done", "report": {"total": Decimal("12345678901234567890.10"), "phone": "13800001111"}}
SHAPED = {"total": Decimal("12345678901234567890.10"), "phone": "***"}
SHORT = {"X-AR-Timeout-Ms": "1000"}


class Reports:
    def __init__(self):
        self.starts, self.asks = [], []
        self.status, self.status_code = {"state": "running"}, 200

    def __call__(self, seen):
        if seen.method == "POST":
            self.starts.append(seen)
            seen.send({"job": {"id": f"J{len(self.starts)}"}}, 202, headers={"Location": "/jobs/from%20header/"})
        else:
            self.asks.append(seen)
            seen.send(self.status, self.status_code)


def config(url, top=None, **route):
    report = {
        "id": "report",
        "target": "reports",
        "request": {"method": "POST", "path": "/jobs"},
        "poll": {"request": {"path": "/jobs/{job.id}"}, "until": "state != 'running'", "interval_ms": 20},
        "response": {"ok": "state == 'done'", "error": "reason", "data": "report"},
        "mask": ["phone"],
    }
    return {"targets": {"reports": {"address": url}}, "routes": [report | route], **(top or {})}


def stored_bytes(gateway):
    return b"".join(path.read_bytes() for path in gateway.state_dir.rglob("*") if path.is_file())
