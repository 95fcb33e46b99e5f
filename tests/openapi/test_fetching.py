"""Documents that are read from a URL."""

import gzip

import pytest

from reach_proxy.config.problems import Mistake
from reach_proxy.protocols import documents
from reach_proxy.protocols.documents import locate


async def test_credentials_go_only_to_the_documents_own_origin(target, fetch):
    other = await target(lambda seen: seen.send(gzip.compress(b"moved"), headers={"Content-Encoding": "gzip"}))
    own = await target(lambda seen: seen.send(b"", 302, headers={"Location": f"{other.url}/b?wsdl"}))
    contents, _ = await fetch(f"{own.url}/a", f"{other.url}/c", auth={"bearer": "s3cret"}, headers={"X-Key": "k"})
    assert contents == [b"moved", b"moved"]
    assert (own.seen[0].headers["Authorization"], own.seen[0].headers["X-Key"]) == ("Bearer s3cret", "k")
    assert [seen.target for seen in other.seen] == ["/b?wsdl", "/c"]
    assert not any("Authorization" in seen.headers or "X-Key" in seen.headers for seen in other.seen)


@pytest.mark.parametrize(("asks", "sent"), [(False, [None]), (True, [None, "Bearer s3cret"])])
async def test_a_host_other_than_the_targets_gets_credentials_only_if_it_asks(target, fetch, asks, sent):
    host = await target(lambda seen: seen.send(b"{}", 401 if asks and "Authorization" not in seen.headers else 200))
    await fetch(host.url, address="localhost:1", auth={"bearer": "s3cret"})
    assert [seen.headers.get("Authorization") for seen in host.seen] == sent


@pytest.mark.parametrize(
    ("outage", "reason"),
    [
        (lambda seen: seen.send(b"", 503), "answered 503"),
        (lambda seen: seen.send(b"\n<!DOCTYPE html><title>Back soon</title>"), "a web page"),
        (lambda seen: None, "hung up"),
        (lambda seen: seen.send(b"", 302, headers={"Location": "/again"}), "redirects more than"),
        (lambda seen: seen.send(b"", 302, headers={"Location": "file:///api.yaml"}), "other than an HTTP URL"),
        (lambda seen: seen.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99999999\r\n\r\n") or seen.hang(), "limit"),
    ],
)
async def test_the_kept_copy_stands_in_and_without_one_the_cause_is_named(target, fetch, outage, reason):
    server = await target(lambda seen: seen.send(b"first"))
    await fetch(f"{server.url}/a")
    server.script = outage
    contents, warnings = await fetch(f"{server.url}/a")
    assert contents == [b"first"]
    assert reason in warnings[0]
    with pytest.raises(Mistake, match=reason) as raised:
        await fetch(f"{server.url}/b?key=s3cret")
    assert "s3cret" not in str(raised.value)


async def test_a_server_that_hangs_is_given_up(target, fetch, monkeypatch):
    monkeypatch.setattr(documents, "FETCH_SECONDS", 0.05)
    server = await target(lambda seen: seen.hang())
    with pytest.raises(Mistake, match="no whole answer"):
        await fetch(server.url)


def test_references_stay_on_their_side():
    assert locate("../b%20c.yaml#/x", "docs/v1/a.yaml") == "docs/b c.yaml"
    assert locate("/srv/b.yaml", "http://127.0.0.1/v1/a.yaml") == "http://127.0.0.1/srv/b.yaml"
    with pytest.raises(Mistake, match="does not fetch"):
        locate("http://127.0.0.1/b.yaml", "a.yaml")
    with pytest.raises(Mistake, match="only refer to URLs"):
        locate("file:///srv/b.yaml", "http://127.0.0.1/a.yaml")
