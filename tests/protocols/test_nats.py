"""Requests and stored messages on nats-server."""

import asyncio
import json

import pytest

from reach_proxy.config.problems import ConfigError
from tests.protocols.cases import nats_client
from tests.protocols.servers import PASSWORD, nats_server


@pytest.fixture
async def client(nats_port):
    async with nats_client(nats_port) as made:
        yield made


@pytest.fixture
def sending(gateway, nats_port):
    async def start(request, port=nats_port, **more):
        auth = {"basic": {"username": "reach", "password": PASSWORD}}
        target = {"protocol": "nats", "address": f"127.0.0.1:{port}", "auth": auth, **more}
        return await gateway(
            {"targets": {"bus": target}, "routes": [{"id": "it", "target": "bus", "request": request}]}
        )

    return start


async def serve(client, subject, respond):
    await client.subscribe(subject, cb=respond)
    await client.flush()


async def test_concurrent_requests_each_get_their_own_reply(client, sending):
    waiting = []

    async def respond_in_reverse(message):
        waiting.append(message)
        for each in reversed(waiting) if len(waiting) == 5 else ():
            await client.publish(
                each.reply, json.dumps([each.subject, each.headers["X-By"], json.loads(each.data)]).encode()
            )

    await serve(client, "orders.*.get", respond_in_reverse)
    proxy = await sending({"subject": "orders.{id}.get", "headers": {"X-By": "{by}"}})
    replies = await asyncio.gather(*(proxy.tool("it", {"id": n, "by": "ada", "n": n}) for n in range(5)))

    assert [reply.data for reply in replies] == [[f"orders.{n}.get", "ada", {"n": n}] for n in range(5)]


@pytest.mark.parametrize("value", ["a.b", "*", ">", "a b", "a\r\nPUB x 0", "", "x" * 3000])
async def test_an_argument_cannot_change_the_subject(sending, value):
    proxy = await sending({"subject": "orders.{id}"})

    assert (await proxy.tool("it", {"id": value})).code == "invalid_params"


@pytest.mark.parametrize(
    ("body", "headers", "data", "code"),
    [
        (b"pong", None, "pong", None),
        (b"", None, None, None),
        (b"\xff\x00", None, {"media_type": "application/octet-stream", "base64": "/wA="}, None),
        (b'{"cut": ', None, None, "outcome_unknown"),
        (b"", {"Nats-Service-Error": "No such order", "Nats-Service-Error-Code": "404"}, None, "rejected"),
        (b"", {"Nats-Service-Error": "Crashed", "Nats-Service-Error-Code": "500"}, None, "outcome_unknown"),
    ],
)
async def test_replies(client, sending, body, headers, data, code):
    async def respond(message):
        await client.publish(message.reply, body, headers=headers)

    await serve(client, "ping", respond)
    reply = await (await sending({"subject": "ping"})).tool("it")

    assert (reply.json["data"], reply.code) == (data, code)


async def test_a_stream_stores_a_write_under_its_id(client, sending):
    streams = client.jetstream()
    await streams.add_stream(name="REFUNDS", subjects=["refunds"], max_msgs=1, discard="new")
    proxy = await sending({"subject": "refunds", "jetstream": True})
    elsewhere = await sending({"subject": "refunds", "stream": "OTHER"})

    assert (await elsewhere.tool("it")).code == "rejected"
    stored = await proxy.tool("it", {"amount": 5})
    message = await streams.get_msg("REFUNDS", 1)
    assert stored.data == {"stream": "REFUNDS", "seq": 1, "duplicate": False}
    assert (message.headers["Nats-Msg-Id"], message.data) == (stored.meta["id"], b'{"amount":5}')
    assert (await proxy.tool("it", {"amount": 6})).code == "unavailable"


async def test_a_message_that_nobody_got_leaves_no_doubt(sending):
    proxy = await sending({"subject": "nobody"})
    stranger = await sending({"subject": "nobody"}, auth={"bearer": "wrong-token"})

    assert (await proxy.tool("it")).code == "unavailable"
    assert (await proxy.tool("it", {"text": "x" * 2**20})).code == "too_large"
    assert "Authorization" in (await stranger.tool("it")).error["message"]


async def test_tls_and_permissions(sending, certificates):
    config = f"""
        tls {{cert_file: "{certificates.cert}", key_file: "{certificates.key}"}}
        authorization {{users: [{{user: reach, password: "{PASSWORD}", permissions: {{publish: "open.*"}}}}]}}
    """
    with nats_server(config) as port:
        trusting = await sending({"subject": "Closed"}, port, tls={"ca": certificates.ca, "server_name": "inside.test"})
        doubting = await sending({"subject": "Closed"}, port, tls={"ca": certificates.ca})

        assert (await trusting.tool("it")).code == "rejected"
        assert "certificate" in (await doubting.tool("it")).error["message"]


async def test_a_wildcard_subject_is_a_mistake(sending):
    with pytest.raises(ConfigError, match="wildcards"):
        await sending({"subject": "orders.*"})
