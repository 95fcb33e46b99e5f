"""The tools as an OpenAPI document, and in model vendors' formats."""

import asyncio
import json
import threading

import anthropic
import openai
import pytest
from openapi_spec_validator import OpenAPIV31SpecValidator

from reach_proxy.protocols.openapi.signature import Signature
from tests.openapi.generation import Judge
from tests.openapi.support import NUMBER, TEXT, body, document, record, ref

NODE = record(n=NUMBER, next=ref("Node"))
EITHER = {
    "properties": {"a": TEXT, "b": {"$ref": "#/properties/a"}, "c": {"$ref": "#/$defs/a~1b"}},
    "$defs": {"a/b": NUMBER},
    "anyOf": [{"required": ["a"]}, {"required": ["b"]}],
}


@pytest.fixture
async def served(api):
    written = document(schemas={"Node": NODE}, requestBody=body(ref("Node")), responses={"200": body(ref("Node"))})
    return await api(written, routes=[{"id": "either", "target": "t", "description": "One of two.", "params": EITHER}])


async def test_the_document_is_valid_and_describes_real_calls(served):
    published = json.loads((await served.gateway.get("/_reach/openapi.json")).body)
    OpenAPIV31SpecValidator(published).validate()
    assert published["servers"] == [{"url": served.gateway.url}]
    judge = Judge(published | {"servers": [{"url": "/"}]})
    calls = [("t_op", {"next": {"next": {"n": 1}}}), ("t_op", {"next": {"n": "x"}}), ("either", {"b": "x", "c": 1})]
    for tool, params in [*calls, ("either", {"b": []}), ("either", {"a": "x", "c": "x"})]:
        request = ("POST", f"/_reach/tools/{tool}", {"Content-Type": "application/json"}, json.dumps(params))
        reply = await served.gateway.tool(tool, params)
        assert bool(judge.read(*request).errors) == (reply.status == 422)
        judge.check_reply(request, reply)


async def test_an_agent_is_shown_only_its_own_tools(gateway):
    proxy = await gateway("""
        agents: {a: {key: key-of-a, scopes: [mine]}}
        targets: {t: {address: "127.0.0.1:1"}}
        routes: [{id: mine, target: t}, {id: other, target: t}]
    """)
    assert (await proxy.get("/_reach/openapi.json")).code == "unauthenticated"
    published = (await proxy.get("/_reach/openapi.json", {"X-AR-Key": "key-of-a"})).json
    OpenAPIV31SpecValidator(published).validate()
    assert (list(published["paths"]), len(published["security"])) == (["/_reach/tools/mine"], 2)


async def test_vendors_clients_take_the_listing_as_it_is(served, target):
    model = await target()
    options = {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": "hello"}]}
    listed = {}
    for vendor in ("openai", "anthropic"):
        listed[vendor] = (await served.gateway.get(f"/_reach/tools?format={vendor}")).json["tools"]
    with (
        openai.OpenAI(base_url=model.url, api_key="k") as one,
        anthropic.Anthropic(base_url=model.url, api_key="k") as other,
    ):
        await asyncio.to_thread(one.chat.completions.create, tools=listed["openai"], **options)
        await asyncio.to_thread(other.messages.create, tools=listed["anthropic"], **options)
    schema = {"type": "object", **EITHER, "if": {"type": "object"}}
    schema["then"] = {"anyOf": schema.pop("anyOf")}
    said = {"name": "either", "description": "One of two."}
    assert [seen.json["tools"][0] for seen in model.seen] == [
        {"type": "function", "function": said | {"parameters": schema}},
        said | {"input_schema": schema},
    ]
    assert (await served.gateway.get("/_reach/tools?format=xml")).code == "bad_request"


@pytest.mark.parametrize("path", ["/_reach/tools", "/_reach/openapi.json"])
async def test_calls_are_answered_while_a_listing_is_compiled(served, monkeypatch, path):
    reached, released, compile_schema = threading.Event(), threading.Event(), Signature.__init__

    def slowly(*arguments):
        reached.set()
        assert released.wait(20)
        compile_schema(*arguments)

    monkeypatch.setattr(Signature, "__init__", slowly)
    listing = asyncio.create_task(served.gateway.get(path))
    assert await asyncio.to_thread(reached.wait, 20)
    await served.sent({"a": "x"}, "either")
    released.set()
    assert (await listing).status == 200
