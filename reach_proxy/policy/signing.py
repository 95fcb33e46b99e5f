"""HMAC-SHA256 over a request, for agents that have a `signing_secret`."""

from __future__ import annotations

import hashlib
import hmac
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress

from reach_proxy.call import Failure, HttpRequest
from reach_proxy.state import Store, StoreError
from reach_proxy.values import raw_bytes

MAX_SKEW_SECONDS = 300

_SIGNED_HEADERS = ("X-AR-Timestamp", "X-AR-Nonce", "X-AR-Intent", "X-AR-Tags", "X-AR-User", "Idempotency-Key")


def _signature(secret: str, method: str, target: str, body: bytes, headers: Mapping[str, str]) -> str:
    lines = [method, target, hashlib.sha256(body).hexdigest(), *(headers.get(name, "") for name in _SIGNED_HEADERS)]
    return hmac.new(secret.encode(), raw_bytes("\n".join(lines)), "sha256").hexdigest()


def sign(secret: str, method: str, target: str, body: bytes, headers: Mapping[str, str]) -> dict[str, str]:
    """The headers to add. `target` is the path and query as sent."""
    stamp = {"X-AR-Timestamp": str(int(time.time())), "X-AR-Nonce": secrets.token_hex(16)}
    return {**stamp, "X-AR-Signature": _signature(secret, method, target, body, {**headers, **stamp})}


async def verify(request: HttpRequest, agent: str, secret: str, store: Store, limit: int) -> None:
    headers = request.headers
    stamp, nonce, given = (headers.get(f"X-AR-{name}", "") for name in ("Timestamp", "Nonce", "Signature"))
    if not (
        given and stamp.isascii() and stamp.isdigit() and len(stamp) < 20 and nonce.isascii() and 0 < len(nonce) <= 128
    ):
        message = "This agent's requests must be signed, with X-AR-Timestamp, X-AR-Nonce and X-AR-Signature."
        raise Failure("unauthenticated", message)
    expected = _signature(secret, request.method, request.target, await request.read(limit), headers)
    if not hmac.compare_digest(expected.encode(), given.lower().encode(errors="replace")):
        raise Failure("unauthenticated", "X-AR-Signature does not match this request.")
    if abs(skew := int(stamp) - store.clock()) > MAX_SKEW_SECONDS:
        side = "ahead of" if skew > 0 else "behind"
        message = (
            f"The caller's clock is {abs(skew):.0f} s {side} the gateway's; at most {MAX_SKEW_SECONDS} s is allowed."
        )
        raise Failure("unauthenticated", message)
    key = f"nonce:{agent}:{nonce}"
    is_new = (await store.increment(key, 2 * MAX_SKEW_SECONDS))[0] == 1
    # The count holds while the store is down, and the stored mark holds across a restart.
    with suppress(StoreError):
        is_new = is_new and await store.compare_and_set(key + ":seen", None, b"1", 2 * MAX_SKEW_SECONDS)
    if not is_new:
        raise Failure("unauthenticated", "This signed request was already used. Sign each request with a new nonce.")
