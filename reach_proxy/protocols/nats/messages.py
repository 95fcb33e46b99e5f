"""What goes to and comes from a NATS server."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class Login(NamedTuple):
    user: str | None = None
    password: str | None = None
    token: str | None = None


@dataclass(frozen=True, slots=True)
class Message:
    subject: str
    headers: dict[str, str]
    body: bytes
    login: Login = Login()  # noqa: RUF009
