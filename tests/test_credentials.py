"""A target's `auth`, `tls` and `proxy`."""

import asyncio
import re
import ssl
from base64 import b64decode
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest
import trustme

from reach_proxy.call import Budget
from reach_proxy.config.problems import ConfigError
from tests.support.gateways import ROOT, eventually
from tests.support.servers import free_port, program, running

ROUTES = [
    {"id": "read", "target": "t", "request": {"method": "GET", "path": "/read"}},
    {"id": "write", "target": "t", "request": {"path": "/write", "body": {"n": "{n}"}}},
    {"id": "pass", "target": "t", "match": {"path": "/pass"}},
]
LOGIN = {"request": {"path": "/login", "body": {"user": "gw", "password": "hunter2-pw"}}, "token": "token"}


@pytest.fixture
def serve(gateway):
    async def start(address, files=None, agents=None, **keys):
        return await gateway(
            {"targets": {"t": {"address": address, **keys}}, "routes": ROUTES, "agents": agents}, files
        )

    return start


@pytest.fixture
def clock(monkeypatch):
    """Moves the time that calls see, by `clock.ahead` seconds."""
    fake, start = SimpleNamespace(ahead=0), Budget.__init__

    def started(budget, *arguments):
        start(budget, *arguments)
        real = budget.clock
        budget.clock, budget.deadline = lambda: real() + fake.ahead, budget.deadline + fake.ahead

    monkeypatch.setattr(Budget, "__init__", started)
    return fake


class Issuer:
    """Gives numbered tokens at /login, and elsewhere takes only the latest, wherever in the request it is."""

    def __init__(self):
        self.logins, self.valid, self.refusal, self.open = [], None, None, asyncio.Event()
        self.turn_away = lambda seen: seen.send({}, 401)
        self.open.set()

    async def __call__(self, seen):
        if not seen.target.startswith("/login"):
            request = f"{seen.target} {list(seen.headers.values())} {seen.body}"
            return seen.send({"echo": request}) if self.valid and self.valid in request else self.turn_away(seen)
        self.logins.append(seen)
        await self.open.wait()
        if self.refusal:
            return seen.send({"error": f"bad: {seen.body.decode()} {seen.headers.get('Authorization')}"}, self.refusal)
        self.valid = f"token-number-{len(self.logins)}"
        return seen.send({"token": self.valid, "access_token": self.valid, "expires_in": "3600"})


@pytest.fixture
def issuer():
    return Issuer()


@pytest.fixture
async def server(target, issuer):
    return await target(issuer)


def oauth2(server, **more):
    return {"oauth2": {"token_url": f"{server.url}/login", "client_id": "gw", "client_secret": "hunter2-pw", **more}}


@pytest.mark.parametrize(
    ("auth", "name", "value"),
    [
        ({"bearer": "hunter2-pw"}, "Authorization", "Bearer hunter2-pw"),
        ({"basic": "gw:hunter2-pw"}, "Authorization", "Basic Z3c6aHVudGVyMi1wdw=="),
        ({"basic": {"username": "gw", "password": "hunter2-pw"}}, "Authorization", "Basic Z3c6aHVudGVyMi1wdw=="),
        ({"header": {"X-Key": "hunter2-pw"}}, "X-Key", "hunter2-pw"),
        ({"header": {"name": "X-Key", "value": "hunter2-pw"}}, "X-Key", "hunter2-pw"),
    ],
)
@pytest.mark.parametrize("status", [200, 403])
async def test_fixed_credentials_replace_the_callers_and_never_come_back(serve, target, auth, name, value, status):
    server = await target(lambda seen: seen.send({"message": seen.headers[name]}, status))
    proxy, mine = await serve(server.url, auth=auth), {"Authorization": "Bearer mine", name: "mine"}
    for reply in (await proxy.tool("read", {}, mine), await proxy.get("/pass", mine)):
        assert value.split()[-1].encode() not in reply.body
        assert b"***" in reply.body
    assert [seen.headers.getall(name) for seen in server.seen] == [[value], [value]]
    assert not any("mine" in str(seen.headers) for seen in server.seen)


async def test_each_agent_has_its_own_credentials_and_session(serve, server, issuer):
    agents = {name: {"key": f"key-of-{name}", "scopes": ["*"]} for name in "abc"}
    by_agent = {"a": {"bearer": "fixed-for-a"}, "b": oauth2(server)}
    proxy = await serve(server.url, agents=agents, auth={"bearer": "for-the-rest"}, auth_by_agent=by_agent)
    for name in "abc":
        await proxy.tool("read", {}, {"Authorization": f"Bearer key-of-{name}"})
    sent = [seen.headers["Authorization"] for seen in server.seen if seen not in issuer.logins]
    assert sent == ["Bearer fixed-for-a", "Bearer token-number-1", "Bearer for-the-rest"]


async def test_the_token_request(serve, server, issuer):
    keys = {"client_secret": "a:b c+{d}", "scopes": ["x", "y"], "params": {"urn:audience": "{api}"}}
    for client_auth in ("basic", "form"):
        proxy = await serve(server.url, auth=oauth2(server, client_auth=client_auth, **keys))
        assert (await proxy.tool("write", {"n": 1}, {"Idempotency-Key": "k"})).status == 200
    basic, form = issuer.logins
    common = {"grant_type": "client_credentials", "scope": "x y", "urn:audience": "{api}"}
    assert b64decode(basic.headers["Authorization"].split()[1]) == b"gw:a%3Ab+c%2B%7Bd%7D"
    assert dict(parse_qsl(basic.body.decode())) == common
    assert dict(parse_qsl(form.body.decode())) == common | {"client_id": "gw", "client_secret": "a:b c+{d}"}
    assert {"Authorization", "Idempotency-Key"}.isdisjoint(form.headers)


async def test_a_token_is_renewed_before_it_expires(serve, server, issuer, clock):
    proxy = await serve(server.url, auth=oauth2(server))
    for clock.ahead, logins in ((0, 1), (3400, 1), (3545, 2), (3700, 2)):
        assert (await proxy.tool("read")).status == 200
        await eventually(lambda logins=logins: issuer.valid == f"token-number-{logins}")
        assert len(issuer.logins) == logins
    assert len(server.seen) == 6


async def test_a_token_that_is_still_good_outlasts_a_failed_renewal(serve, server, issuer, clock):
    proxy = await serve(server.url, auth=oauth2(server))
    await proxy.tool("read")
    issuer.refusal, clock.ahead = 503, 3541
    assert (await proxy.tool("read")).status == 200
    clock.ahead = 3600
    assert (await proxy.tool("read")).code == "unavailable"


async def test_concurrent_calls_share_each_login(serve, server, issuer):
    proxy = await serve(server.url, auth={"login": LOGIN | {"header": {"X-Session": "{token}"}}})
    for logins in (1, 2):
        issuer.valid = None
        issuer.open.clear()
        calls = asyncio.gather(*(proxy.tool("read", {"n": n}) for n in range(20)))
        await eventually(lambda: len(proxy.pipeline.recorder.live) == 20)
        issuer.open.set()
        assert {reply.status for reply in await calls} == {200}
        assert len(issuer.logins) == logins
    assert issuer.logins[0].json == {"user": "gw", "password": "hunter2-pw"}


async def test_a_login_outlives_the_call_that_began_it(serve, server, issuer):
    proxy = await serve(server.url, auth=oauth2(server))
    issuer.open.clear()
    assert (await proxy.tool("write", {"n": 1}, {"X-AR-Timeout-Ms": "300"})).code == "timeout"
    issuer.open.set()
    assert (await proxy.tool("write", {"n": 1})).status == 200
    assert [seen.target for seen in server.seen] == ["/login", "/write"]


@pytest.mark.parametrize("place", [{"header": {"X-Session": "{token}"}}, {"cookie": "sid"}, {"param": "sid"}])
async def test_an_expired_session_is_renewed_on_every_kind_of_route(serve, server, issuer, place, capfd):
    proxy = await serve(server.url, auth={"login": LOGIN | place})
    mine = {"Cookie": "sid=mine; lang=en", "X-Session": "mine"}
    calls = [
        lambda: proxy.tool("read", {"sid": "mine"}),
        lambda: proxy.tool("write", {"n": 1}),
        lambda: proxy.send("POST", "/pass?sid=mine", {"n": 1}, mine),
    ]
    for number, call in enumerate(calls, 1):
        issuer.valid = None
        reply = await call()
        assert (reply.status, len(issuer.logins)) == (200, number)
        assert b"token-number" not in reply.body
    last = server.seen[-1]
    assert (last.target, last.headers["Cookie"], last.headers["X-Session"]) == (
        "/pass?sid=token-number-3" if "param" in place else "/pass?sid=mine",
        "sid=token-number-3; lang=en" if "cookie" in place else "sid=mine; lang=en",
        "token-number-3" if "header" in place else "mine",
    )
    assert not re.search("token-number|hunter2", "".join(capfd.readouterr()))


async def test_a_request_is_repeated_once_after_expired_when(serve, server, issuer):
    login = LOGIN | {"header": {"X-Session": "{token}"}, "token": "expires_in", "expired_when": "code == 'EXPIRED'"}
    issuer.turn_away = lambda seen: seen.send({"code": "EXPIRED"}, 400)
    proxy = await serve(server.url, auth={"login": login})
    assert (await proxy.tool("write", {"n": 1})).code == "rejected"
    assert [seen.target for seen in server.seen] == ["/login", "/write", "/login", "/write"]


async def test_a_form_login_that_sets_a_cookie(serve, target):
    cookies = [("Set-Cookie", "lang=en"), ("Set-Cookie", "SID=abc123==; Path=/; HttpOnly"), ("Location", "/home")]
    server = await target(lambda seen: seen.send(b"", 302, headers=cookies) if seen.body else seen.send())
    login = {"request": {"path": "/login", "form": {"password": "a{{b}}"}}, "cookie": "SID"}
    assert (await (await serve(server.url, auth={"login": login})).tool("read")).status == 200
    assert (server.seen[0].body, server.seen[1].headers["Cookie"]) == (b"password=a%7Bb%7D", "SID=abc123==")


@pytest.mark.parametrize("kind", ["oauth2", "login"])
async def test_a_wrong_password_is_tried_ever_less_often_and_never_shown(serve, server, issuer, clock, kind):
    auth = oauth2(server) if kind == "oauth2" else {"login": LOGIN | {"cookie": "sid"}}
    proxy, issuer.refusal = await serve(server.url, auth=auth), 401
    for clock.ahead in range(0, 120, 2):
        reply = await proxy.tool("write", {"n": 1})
        assert reply.code == "unavailable"
        assert not re.search(b"hunter2|Z3c6", reply.body)
    assert 2 <= len(issuer.logins) == len(server.seen) <= 8
    issuer.refusal, clock.ahead = None, 300
    assert (await proxy.tool("write", {"n": 1})).status == 200


@pytest.mark.parametrize(
    ("auth", "message"),
    [
        ({"bearer": "a", "basic": "a:b"}, "keep one"),
        ({"wsse": {"username": "a"}}, "does not take 'wsse'"),
        ({"login": LOGIN}, "say where the token goes"),
        ({"login": {"request": {}, "param": "sid"}}, "'token' is required"),
        ({"login": LOGIN | {"header": {"X-Session": "{tokn}"}}}, "the only placeholder"),
        ({"login": LOGIN | {"cookie": "sid", "request": {"body": {"password": "{pw}"}}}}, "double them"),
    ],
)
async def test_mistakes(serve, auth, message):
    with pytest.raises(ConfigError, match=message):
        await serve("127.0.0.1:1", auth=auth)


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def secure(target, authority):
    async def start(script=None, name="127.0.0.1", wants_certificate=False):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(name).configure_cert(context)
        if wants_certificate:
            authority.configure_trust(context)
            context.verify_mode = ssl.CERT_REQUIRED
        return await target(script, ssl=context)

    return start


@pytest.fixture(scope="module")
def pems(authority):
    client = authority.issue_cert("gateway.test")
    return {
        "ca.pem": authority.cert_pem.bytes(),
        "cert.pem": client.cert_chain_pems[0].bytes(),
        "key.pem": client.private_key_pem.bytes(),
    }


@pytest.mark.parametrize(
    ("name", "tls", "code"),
    [
        ("127.0.0.1", None, "unavailable"),
        ("127.0.0.1", {"ca": "ca.pem"}, None),
        ("erp.test", {"ca": "ca.pem"}, "unavailable"),
        ("erp.test", {"ca": "ca.pem", "server_name": "erp.test"}, None),
        ("erp.test", {"verify": False}, None),
    ],
)
async def test_certificates_are_verified(serve, secure, pems, name, tls, code):
    server = await secure(name=name)
    reply = await (await serve(server.url, pems, tls=tls)).tool("write", {"n": 1})
    assert (reply.code, len(server.seen)) == (code, 0 if code else 1)
    assert code is None or "certificate" in reply.error["message"]


async def test_a_client_certificate(serve, secure, pems):
    server = await secure(wants_certificate=True)
    assert (await (await serve(server.url, pems, tls={"ca": "ca.pem"})).tool("read")).status in (502, 503)
    assert server.seen == []
    proxy = await serve(server.url, pems, tls={"ca": "ca.pem", "cert": "cert.pem", "key": "key.pem"})
    assert (await proxy.tool("read")).status == 200
    with pytest.raises(ConfigError, match="must be PEM"):
        await serve(server.url, pems, tls={"cert": "ca.pem", "key": "key.pem"})


@pytest.fixture(scope="module")
def outbound(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("tinyproxy"), free_port()
    lines = [f"Port {port}", "Listen 127.0.0.1", "BasicAuth gw proxy-password", "LogLevel Connect"]
    (folder / "conf").write_text("\n".join([*lines, f'LogFile "{folder}/log"', ""]))
    with running([program("tinyproxy"), "-d", "-c", folder / "conf"], port):
        yield SimpleNamespace(address=f"127.0.0.1:{port}", log=(folder / "log").read_text)


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_calls_logins_and_documents_go_through_the_outbound_proxy(
    serve, target, secure, pems, issuer, outbound, scheme
):
    def script(seen):
        return seen.send({"openapi": "3.1.0"}) if seen.target == "/api.json" else issuer(seen)

    server = await (target if scheme == "http" else secure)(script)
    proxy = await serve(
        server.url,
        pems,
        proxy=f"http://gw:proxy-password@{outbound.address}",
        tls={"ca": "ca.pem"},
        auth=oauth2(server),
        openapi=f"{server.url}/api.json",
    )
    replies = [await proxy.tool("read"), await proxy.tool("write", {"n": 1}), await proxy.get("/pass")]
    assert [reply.status for reply in replies] == [200, 200, 200]
    assert [seen.target for seen in server.seen] == ["/api.json", "/login", "/read", "/write", "/pass"]
    assert not any("Proxy-Authorization" in seen.headers for seen in server.seen)
    requests = re.findall(rf"Request .*127.0.0.1:{server.port}", outbound.log())
    assert len(requests) == (5 if scheme == "http" else 3)


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_refusal_by_the_outbound_proxy_is_a_failure_without_its_password(serve, target, outbound, scheme):
    server = await target()
    proxy = await serve(f"{scheme}://127.0.0.1:{server.port}", proxy=f"http://gw:wrong-password@{outbound.address}")
    reply = await proxy.tool("write", {"n": 1})
    assert (reply.code, server.seen) == ("unavailable" if scheme == "https" else "rejected", [])
    assert b"wrong-password" not in reply.body


@pytest.mark.parametrize("example", re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/credentials.md").read_text(), re.S))
async def test_the_manuals_examples(gateway, secure, pems, issuer, outbound, monkeypatch, example):
    server = await secure(issuer)
    issuer.valid = "from-the-environment"
    for name in re.findall(r"\$\{(\w+)\}", example):
        monkeypatch.setenv(name, "proxy-password" if "PROXY" in name else f"from-the-environment-{name}")
    monkeypatch.setattr(
        "reach_proxy.config.tls._system_context", lambda: ssl.create_default_context(cadata=pems["ca.pem"].decode())
    )
    example = re.sub(r"https://\w+\.example\.com", server.url, example).replace(
        "proxy.example.com:3128", outbound.address
    )
    route = "routes: [{id: read, target: crm, request: {method: GET, path: /read}}]"
    proxy = await gateway(f"{example}\n{route}", pems)
    headers = {"X-AR-Key": "from-the-environment-FINANCE_KEY"} if "agents:" in example else {}
    assert (await proxy.tool("read", {}, headers)).status == 200


@pytest.mark.parametrize("is_trusted", [True, False])
async def test_the_command_still_verifies_its_libraries_requests_against_the_system(
    gateway_process, secure, authority, tmp_path, is_trusted
):
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "system.pem")
    server = await secure(lambda seen: seen.send(b"hello", kind="text/plain"))
    tools = f"""
        import aiohttp, mimetypes, os, reach_proxy

        @reach_proxy.tool(effect="read")
        async def look():
            try:
                async with aiohttp.request("GET", "{server.url}") as reply:
                    said = await reply.text()
            except aiohttp.ClientConnectorCertificateError:
                said = "not trusted"
            return [said, os.environ["SSL_CERT_FILE"], mimetypes.guess_type("a.pdf")[0]]
    """
    config = {"targets": {"py": {"protocol": "python", "module": "tools.py", "expose": "*"}}}
    system = str(tmp_path / "system.pem")
    proxy = await gateway_process(config, files={"tools.py": tools}, env={"SSL_CERT_FILE": system})
    assert (await proxy.tool("py_look")).data == ["hello" if is_trusted else "not trusted", system, "application/pdf"]
