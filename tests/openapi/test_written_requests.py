"""A route's own `request`: its method, and a body that is what its Content-Type says."""

import pytest

from reach_proxy.config.problems import ConfigError

FORM = "application/x-www-form-urlencoded"


@pytest.fixture
def routed(gateway, target):
    async def start(headers=None, **route):
        server = await target()
        targets = {"t": {"address": server.url, "headers": headers or {}}}
        return await gateway({"targets": targets, "routes": [{"id": "it", "target": "t", **route}]}), server

    return start


@pytest.mark.parametrize("methods", [["GET", "DELETE"], ["POST", "PUT"], ["PUT", "PATCH"]])
async def test_several_methods_are_not_silently_sent_as_one(routed, methods):
    match = {"path": "/a", "methods": methods}
    with pytest.raises(ConfigError, match=r"request\.method"):
        await routed(match=match, request={"path": "/b"})
    for keys, method in (({"request": {"method": "POST"}}, "POST"), ({}, methods[1])):
        proxy, server = await routed(match=match, **keys)
        await proxy.send(methods[1], "/a")
        assert server.seen[0].method == method


@pytest.mark.parametrize(
    ("of_target", "written"),
    [
        (None, {"headers": {"content-type": FORM}, "body": {"a": "{a}"}}),
        (FORM, {"body": {"a": "{a}"}}),
        (FORM, {"method": "POST"}),
        ("application/json", {"form": {"a": "{a}"}}),
    ],
)
async def test_a_form_and_its_label_go_together(routed, of_target, written):
    proxy, server = await routed(of_target and {"Content-Type": of_target}, request=written)
    await proxy.tool("it", {"a": "x&y"})
    assert (server.seen[0].headers["Content-Type"], server.seen[0].body) == (FORM, b"a=x%26y")


@pytest.mark.parametrize(
    ("key", "label"), [("body", "multipart/form-data"), ("body", "text/xml"), ("form", "application/json")]
)
async def test_a_label_that_the_body_cannot_have_is_refused(routed, key, label):
    with pytest.raises(ConfigError, match=f"cannot be {label}"):
        await routed(request={"headers": {"Content-Type": label}, key: {"a": "b"}})
