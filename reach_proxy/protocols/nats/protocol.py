"""Params → a message on a subject, and its reply or acknowledgement → a value."""

from __future__ import annotations

import re
from base64 import b64encode
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import Field
from yarl import URL

from reach_proxy.call import Attempt, Call, Failure
from reach_proxy.config.fields import JsonValue, Model
from reach_proxy.config.problems import Mistake, require_extra
from reach_proxy.config.routes import RouteSettings
from reach_proxy.config.targets import TargetSettings
from reach_proxy.config.tls import tls_context
from reach_proxy.discovery import Endpoint
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.template import Template, Text
from reach_proxy.mapping.text import codec_named, codec_of, read_json
from reach_proxy.protocols.base import SHOWN_CHARACTERS, Context, Exchange, Protocol, Ticket, shown_headers
from reach_proxy.protocols.connections import Shared, name_and_password
from reach_proxy.protocols.http.base import check_headers, header_value
from reach_proxy.protocols.http.judging import verdict_of
from reach_proxy.protocols.http.translate import encode_json
from reach_proxy.protocols.nats.messages import Login, Message
from reach_proxy.protocols.payloads import Payload
from reach_proxy.values import Json, JsonObject, PastLimit, as_text, shorten

if TYPE_CHECKING:
    from reach_proxy.protocols.nats.client import Client

DEFAULT_PORT = 4222
MAX_SUBJECT_BYTES = 2000
"""A longer line would make the server close the connection that all calls share."""

_TOKEN = r"[^\s.*>\x00-\x1f\x7f]+"
_NO_RESPONDERS = "503"


class NatsSettings(TargetSettings):
    """A NATS server. `auth.basic` is a user, and `auth.bearer` a token."""


class NatsRequest(Model):
    """One message, and the wait for its reply."""

    subject: str
    """Where it goes. A placeholder fills one token, or part of one."""
    body: JsonValue = None
    """A JSON template, or one JMESPath string. Default: the params that no placeholder takes."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Headers. One whose value is an absent param is left out."""
    jetstream: bool = False
    """Publish to a stream, and answer once it has stored the message."""
    stream: str | None = None
    """The stream that must take it. This implies `jetstream`."""


class Nats(Protocol[NatsSettings, NatsRequest]):
    Settings = NatsSettings
    Request = NatsRequest
    default_scheme = "nats"
    schemes = ("nats", "tls")
    auth_kinds = frozenset({"bearer", "basic"})

    def __init__(self, name: str, settings: NatsSettings, context: Context) -> None:
        super().__init__(name, settings, context)
        require_extra("nats", "nats", "protocol")
        from reach_proxy.protocols.nats.client import Client

        self._connect = partial(Client.connect, name, settings, tls_context(settings.tls, context.files))
        self._clients: Shared[Client] = Shared()

    def parse_address(self, address: str) -> URL:
        url = super().parse_address(address)
        return url.with_port(url.port or DEFAULT_PORT)

    def compile(self, request: NatsRequest, route: RouteSettings) -> Exchange[Any, Any]:
        return NatsCall(self, request)

    async def ask(self, message: Message, attempt: Attempt) -> Message:
        connect = partial(self._connect, attempt.endpoint, message.login)
        async with self._clients.use((attempt.endpoint.key, message.login), attempt, connect) as client:
            reply = await client.ask(message, attempt)
        if len(reply.body) > (limit := self.context.limits.reply_bytes):
            raise Failure.too_large(f"The reply of {self.name}", limit)
        if reply.headers.get("Status") == _NO_RESPONDERS and not reply.body:
            # The server says that it handed the message to nobody.
            attempt.sent = False
        return reply

    async def close(self) -> None:
        await self._clients.close()


class NatsCall(Exchange[Message, Message]):
    def __init__(self, protocol: Nats, request: NatsRequest) -> None:
        check_headers(request.headers, "headers")
        self._protocol = protocol
        self._charset = protocol.settings.charset
        self._subject = Text(request.subject)
        if not re.fullmatch(rf"{_TOKEN}(\.{_TOKEN})*", self._subject(dict.fromkeys(self._subject.names, "x"))):
            raise Mistake("a subject is tokens joined by dots, without spaces or wildcards", "subject")
        expected = {"Nats-Expected-Stream": request.stream} if request.stream else {}
        self._headers = Template(request.headers | expected)
        self._is_stored = request.jetstream or bool(request.stream)
        self.path_names = frozenset(self._subject.names)
        self._body = Payload(request.body, "body", self.path_names | self._headers.names)
        self.names = self._body.names

    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> Message:
        subject = self._subject(params, _token)
        if len(subject.encode()) > MAX_SUBJECT_BYTES:
            raise Failure.invalid_field("", f"make a subject of over {MAX_SUBJECT_BYTES} bytes")
        given = {
            "Nats-Msg-Id": call.id if self._is_stored else None,
            "Idempotency-Key": call.idempotency_key,
            "traceparent": call.traceparent,
            **self._headers.fill(params),
        }
        headers = {name: header_value(name, value) for name, value in given.items() if value is not None}
        body = encode_json(self._body(params), codec_named(self._charset or "utf-8"))
        return Message(subject, headers, body, _login(ticket))

    async def send(self, message: Message, attempt: Attempt) -> Message:
        return await self._protocol.ask(message, attempt)

    def read(self, raw: Message) -> Answer:
        if raw.headers.get("Status") == _NO_RESPONDERS and not raw.body:
            who = "no stream takes" if self._is_stored else "nothing listens on"
            return Answer(verdict="unavailable", complaint=f"{who} its subject")
        answer = self._content(raw.body)
        answer.headers = raw.headers
        if words := raw.headers.get("Nats-Service-Error"):
            return _judged(answer, raw.headers.get("Nats-Service-Error-Code"), words)
        return _acknowledgement(answer) if self._is_stored else answer

    def _content(self, body: bytes) -> Answer:
        try:
            text = body.decode(codec_of(body, self._charset))
        except UnicodeDecodeError:
            return Answer({"media_type": "application/octet-stream", "base64": b64encode(body).decode()}, opaque=True)
        try:
            return Answer(read_json(text.encode()) if text else None)
        except ValueError as error:
            if isinstance(error, PastLimit) or text.lstrip().startswith("{"):
                raise
            return Answer(text, opaque=True)

    def size(self, raw: Message) -> int:
        return len(raw.body)

    def show(self, message: Message, endpoint: Endpoint) -> str:
        return f"PUB {message.subject} at {endpoint.label}\n{self.show_reply(message)}"

    def show_reply(self, raw: Message) -> str:
        lines = shown_headers(raw.headers.items())
        text = raw.body.decode(codec_of(raw.body, self._charset), "replace")
        return "\n".join([*lines, shorten(text, SHOWN_CHARACTERS)])


def _token(name: str, value: Json) -> str:
    if not re.fullmatch(_TOKEN, text := as_text(value)):
        raise Failure.invalid_field(name, "is part of a subject, so it cannot be empty or hold a space, . * or >")
    return text


def _login(ticket: Ticket) -> Login:
    if account := name_and_password(ticket):
        return Login(*account)
    return Login(token=ticket.headers.get("Authorization", "").removeprefix("Bearer ") or None)


def _judged(answer: Answer, code: Json, words: str) -> Answer:
    """The codes of services and of JetStream follow HTTP's."""
    answer.status = int(code) if re.fullmatch(r"[45][0-9]{2}", str(code)) else None
    answer.verdict = verdict_of(answer.status) if answer.status else "rejected"
    answer.complaint = words
    return answer


def _acknowledgement(answer: Answer) -> Answer:
    ack = answer.value if isinstance(answer.value, dict) else {}
    if isinstance(error := ack.get("error"), dict):
        answer = _judged(answer, error.get("code"), as_text(error.get("description", "")))
        # 10077: the stream did not store it, because it is full.
        answer.verdict = "unavailable" if error.get("err_code") == 10077 else answer.verdict
        return answer
    if not {"stream", "seq"} <= ack.keys():
        raise ValueError("it is not a stream's acknowledgement")
    return Answer({"stream": ack["stream"], "seq": ack["seq"], "duplicate": ack.get("duplicate", False)})
