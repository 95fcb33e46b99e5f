"""Each limit in docs/openapi.md, at its value and just past it."""

import asyncio
import json
import threading
import time
from contextlib import nullcontext

import pytest

from reach_proxy.config.problems import ConfigError, Mistake
from tests.openapi.support import NUMBER, TEXT, body, compiled, document, param, record, ref

ADDRESS = "127.0.0.1:1"
LARGEST_FILE = 64 * 1024 * 1024

at_and_past = pytest.mark.parametrize("excess", [0, 1], ids=["at", "past"])


def tool_of(folder, written):
    return compiled(folder, written, address=ADDRESS, expose=["op"]).routes[0].tool


def refused_if(excess, error, reason):
    return pytest.raises(error, match=reason) if excess else nullcontext()


@at_and_past
def test_the_size_of_a_file(tmp_path, excess):
    with refused_if(excess, ConfigError, "over the limit"):
        assert tool_of(tmp_path, json.dumps(document()).ljust(LARGEST_FILE + excess))


@at_and_past
async def test_the_size_of_a_fetched_file(target, fetch, excess):
    server = await target(lambda seen: seen.send(b"x" * (LARGEST_FILE + excess)))
    with refused_if(excess, Mistake, "limit"):
        (content,), _ = await fetch(server.url)
        assert len(content) == LARGEST_FILE


@at_and_past
@pytest.mark.parametrize("preamble", ["", "# YAML\n"], ids=["json", "yaml"])
def test_the_depth_of_a_file(tmp_path, preamble, excess):
    lists = 200 + excess - 1
    written = json.dumps(document() | {"x-deep": "HERE"}).replace('"HERE"', "[" * lists + "1" + "]" * lists)
    with refused_if(excess, ConfigError, "deeper than 200"):
        assert tool_of(tmp_path, preamble + written)


@at_and_past
def test_the_files_of_a_document(tmp_path, excess):
    names = [f"f{number}" for number in range(2000 + excess - 1)]
    for name in names:
        (tmp_path / f"{name}.json").write_text(json.dumps(NUMBER))
    written = document(schemas={name: {"$ref": f"{name}.json"} for name in names})
    warnings = compiled(tmp_path, written, address=ADDRESS).targets["t"].protocol.warnings
    assert ["more than 2000 documents" in warning for warning in warnings] == [True] * excess


@at_and_past
async def test_redirects(target, fetch, excess):
    def redirect(seen):
        left = int(seen.target[1:])
        return seen.send(b"", 302, headers={"Location": f"/{left - 1}"}) if left else seen.send(b"here")

    server = await target(redirect)
    with refused_if(excess, Mistake, "redirects more than 5"):
        assert await fetch(f"{server.url}/{5 + excess}") == ([b"here"], [])


@pytest.fixture
def taking(monkeypatch):
    """`taking(seconds)` is a script that answers after that long, by the clock of the thread that fetches."""
    skipped = []

    def clock(_loop):
        return time.monotonic() + (0 if threading.current_thread() is threading.main_thread() else sum(skipped))

    def script(seconds):
        async def answer(seen):
            skipped.append(seconds)
            seen.write(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n")
            await asyncio.sleep(0.02)
            seen.write(b"new")

        return answer

    monkeypatch.setattr(asyncio.BaseEventLoop, "time", clock)
    return script


@pytest.mark.parametrize("seconds", [29, 30.01])
async def test_the_time_to_fetch_a_file(target, fetch, taking, seconds):
    server = await target(taking(seconds))
    with refused_if(seconds > 30, Mistake, "within 30 s"):
        assert await fetch(server.url) == ([b"new"], [])


@pytest.mark.parametrize(("seconds", "content"), [(4, b"new"), (5.01, b"kept")])
async def test_the_time_to_fetch_a_file_that_has_a_copy(target, fetch, taking, seconds, content):
    server = await target(lambda seen: seen.send(b"kept"))
    await fetch(server.url)
    server.script = taking(seconds)
    assert (await fetch(server.url))[0] == [content]


FAR = {"Far": TEXT | {"maxLength": 3}}


def with_subschemas(count):
    """The object itself, the reference and the type that it names are three of them."""
    return record(far=ref("Far"), **{f"p{number}": {} for number in range(count - 3)})


def assert_is_described_unless(excess, schema):
    far = schema["properties"]["far"]
    assert (far["type"], far.get("maxLength")) == ("string", None if excess else 3)


@at_and_past
@pytest.mark.parametrize(("operations", "limit"), [(1, 3000), (166, 3000), (167, 2994), (1661, 301), (1667, 300)])
def test_the_subschemas_of_a_tools_params(tmp_path, operations, limit, excess):
    written = document(schemas=FAR, requestBody=body(with_subschemas(limit + excess)))
    written["paths"] |= {f"/{number}": {"get": {}} for number in range(operations - 1)}
    assert_is_described_unless(excess, tool_of(tmp_path, json.dumps(written))["inputSchema"])


@at_and_past
def test_the_subschemas_of_a_tools_result(tmp_path, excess):
    written = document(schemas=FAR, responses={"200": body(with_subschemas(300 + excess))})
    (route,) = compiled(tmp_path, written, address=ADDRESS).routes
    assert_is_described_unless(excess, route.invoke.legs[0].exchange.output_schema())


@at_and_past
def test_alternatives_for_the_whole_body(tmp_path, excess):
    names = [f"p{number}" for number in range(200 + excess)]
    written = document(requestBody=body({"oneOf": [record(name, **{name: TEXT}) for name in names]}))
    assert list(tool_of(tmp_path, written)["inputSchema"]["properties"]) == (["body"] if excess else names)


@at_and_past
def test_a_description(tmp_path, excess):
    said = "é" * (1000 + excess)
    tool = tool_of(tmp_path, document(description=said, parameters=[param("q", description=said)]))
    shown = "é" * 1000 + "…" * excess
    assert (tool["description"], tool["inputSchema"]["properties"]["q"]["description"]) == (shown, shown)
