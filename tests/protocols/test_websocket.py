"""Requests and replies on the websockets package's server."""

import asyncio
import json

import pytest

from tests.protocols.cases import websocket_server


@pytest.fixture
def asking(gateway):
    async def start(address, request=None, limits=None, **more):
        route = {"id": "it", "target": "feed", "effect": "read", "retries": 0, "request": request}
        target = {"protocol": "websocket", "address": address, **more}
        return await gateway({"targets": {"feed": target}, "routes": [route], "limits": limits})

    return start


async def echo(socket):
    async for message in socket:
        await socket.send(message)


async def test_replies_are_matched_by_id_among_other_messages(asking):
    async def respond_in_reverse(socket):
        await socket.send("welcome")
        for request in reversed([json.loads(await socket.recv()) for _ in range(5)]):
            await socket.send(json.dumps({"event": "tick"}))
            await socket.send(json.dumps({"re": request["ref"], "double": 2 * request["args"]["n"]}).encode())
        await socket.wait_closed()

    async with websocket_server(respond_in_reverse) as port:
        request = {"body": {"args": {"n": "{n}"}}}
        proxy = await asking(f"127.0.0.1:{port}", request, id_field="ref", reply_id_field="re", id_type="string")
        replies = await asyncio.gather(*(proxy.tool("it", {"n": n}) for n in range(5)))

    assert [reply.data for reply in replies] == [{"double": 2 * n} for n in range(5)]


async def test_the_handshake_carries_the_path_the_credentials_and_the_subprotocol(asking, certificates):
    async def describe(socket):
        async for message in socket:
            seen = [socket.request.path, socket.request.headers["Authorization"], socket.subprotocol]
            await socket.send(json.dumps({**json.loads(message), "seen": seen}))

    async with websocket_server(describe, certificates, subprotocols=["v2"]) as port:
        address, tls = f"wss://127.0.0.1:{port}/feed?v=1", {"ca": certificates.ca, "server_name": "inside.test"}
        proxy = await asking(address, tls=tls, auth={"bearer": "tok"}, subprotocols="v2")

        assert (await proxy.tool("it")).data == {"seen": ["/feed?v=1", "Bearer tok", "v2"]}
        assert (await (await asking(address)).tool("it")).code == "unavailable"


async def test_a_param_cannot_take_the_ids_place_and_a_reply_is_bounded(asking):
    async with websocket_server(echo) as port:
        proxy = await asking(f"127.0.0.1:{port}", limits={"reply_bytes": 1000})

        assert (await proxy.tool("it", {"id": 1})).code == "invalid_params"
        assert (await proxy.tool("it", {"text": "x" * 2000})).code == "too_large"
        assert (await proxy.tool("it", {"text": "x"})).data == {"text": "x"}


async def test_a_redirect_is_not_followed(asking, target):
    elsewhere = await target()
    server = await target(lambda seen: seen.send(status=302, headers={"Location": elsewhere.url}))
    error = (await (await asking(server.url)).tool("it")).error

    assert (error["code"], elsewhere.seen) == ("unavailable", [])
    assert "302" in error["message"]
