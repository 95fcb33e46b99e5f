"""Signatures, tokens and logins."""

import asyncio
import hashlib
import hmac

import pytest

from tests.limits.clock import breathe, ends_after, until
from tests.limits.documents import KIB
from tests.support.targets import Seen
from tests.test_credentials import LOGIN, ROUTES, Issuer, oauth2

NOW = 1_800_000_000


@pytest.mark.parametrize(
    ("skew", "nonce_length", "status"),
    [(-300, 1, 200), (300, 128, 200), (-301, 1, 401), (301, 1, 401), (0, 129, 401)],
)
async def test_a_signature_may_be_300_s_off_and_its_nonce_128_long(gateway, target, skew, nonce_length, status):
    agents = {"signer": {"key": "signer-key", "signing_secret": "shared-secret"}}
    proxy = await gateway({"agents": agents, "targets": {"t": {"address": (await target()).url}}, "routes": ROUTES})
    proxy.pipeline.store.clock = lambda: NOW
    stamp, nonce = str(NOW + skew), "n" * nonce_length
    lines = "\n".join(["GET", "/pass", hashlib.sha256().hexdigest(), stamp, nonce, "", "", "", ""])
    signature = hmac.new(b"shared-secret", lines.encode(), "sha256").hexdigest()
    headers = {"X-AR-Key": "signer-key", "X-AR-Timestamp": stamp, "X-AR-Nonce": nonce, "X-AR-Signature": signature}
    assert (await proxy.get("/pass", headers)).status == status


@pytest.fixture
def logging_in(clock, gateway, target):
    async def start(script, kind="oauth2"):
        server = await target(script)
        auth = oauth2(server) if kind == "oauth2" else {"login": LOGIN | {"cookie": "sid"}}
        keys = {"address": server.url, "auth": auth, "timeout_ms": 60_000}
        return await gateway({"targets": {"t": keys}, "routes": ROUTES}), server

    return start


def logins(server):
    return sum(seen.target == "/login" for seen in server.seen)


@pytest.mark.parametrize(("lifetime", "margin"), [(3600, 60), (100, 20)])
async def test_a_token_is_renewed_in_its_last_minute_or_fifth_and_serves_half_of_that(
    clock, logging_in, lifetime, margin
):
    proxy, server = await logging_in(lambda seen: seen.send({"access_token": "first-token", "expires_in": lifetime}))
    await proxy.tool("read")
    server.script = lambda seen: seen.send({}, 503 if seen.target == "/login" else 200)
    await clock.skip(lifetime - margin - 0.1)
    assert ((await proxy.tool("read")).status, logins(server)) == (200, 1)
    await clock.skip(0.2)
    assert ((await proxy.tool("read")).status, logins(server)) == (200, 2)
    await clock.skip(margin / 2 - 0.2)
    assert (await proxy.tool("read")).status == 200
    await clock.skip(0.2)
    assert (await proxy.tool("write", {"n": 1})).code == "unavailable"


async def test_a_call_waits_1_s_for_a_renewal(clock, logging_in):
    proxy, _ = await logging_in(issuer := Issuer())
    await proxy.tool("read")
    issuer.open.clear()
    await clock.skip(3541)
    call = asyncio.create_task(proxy.tool("read"))
    await until(lambda: len(issuer.logins) == 2)
    assert (await ends_after(call, 1)).status == 200


async def test_a_login_may_take_30_s(logging_in):
    proxy, server = await logging_in(Seen.hang, "login")
    call = asyncio.create_task(proxy.tool("write", {"n": 1}))
    await until(lambda: server.seen)
    assert (await ends_after(call, 30)).code == "unavailable"


async def test_the_pause_after_a_refused_login_doubles_from_1_s_to_60_s(clock, logging_in):
    proxy, server = await logging_in(lambda seen: seen.send({}, 401), "login")
    await proxy.tool("write", {"n": 1})
    for count, pause in enumerate((1, 2, 4, 8, 16, 32, 60), 1):
        for seconds, expected in ((pause - 0.1, count), (0.2, count + 1)):
            await clock.skip(seconds)
            await proxy.tool("write", {"n": 1})
            assert logins(server) == expected


@pytest.mark.parametrize(("size", "status"), [(64 * KIB, 200), (64 * KIB + 1, 401)])
async def test_a_passed_request_of_up_to_64_kib_is_repeated_after_a_new_login(logging_in, size, status):
    proxy, _ = await logging_in(issuer := Issuer(), "login")
    await proxy.tool("read")
    issuer.valid = None

    async def slowly():
        yield b"x"
        for _ in range(10):
            await breathe()
        yield bytes(size - 1)

    assert (await proxy.send("POST", "/pass", slowly(), {"Content-Length": str(size)})).status == status
