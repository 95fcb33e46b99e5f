"""A DSN as other clients take it → one for asyncpg, which sends the server any option that it does not know."""

from __future__ import annotations

from urllib.parse import parse_qsl, urlencode, urlsplit

from reach_proxy.config.problems import Mistake

_RENAMED = {"ssl": "sslmode", "schema": "search_path", "currentSchema": "search_path"}
_SSL_MODES = {"true": "verify-full", "false": "disable"}
_PROTECTIONS = ("channel_binding", "gssencmode")
_CLIENT_TUNING = ("connect_timeout", "keepalives", "tcp_user_timeout", "pgbouncer", "prepared_statement_cache_size")
"""By the start of their names. The target's own settings govern its connections."""


def for_asyncpg(dsn: str) -> str:
    parts = urlsplit(dsn)
    options = {_RENAMED.get(name, name): value for name, value in parse_qsl(parts.query)}
    for name in _PROTECTIONS:
        if options.pop(name, None) == "require":
            raise Mistake(f"{name}=require is not supported; sslmode=verify-full or 'tls' verifies the server", "dsn")
    if mode := options.get("sslmode"):
        options["sslmode"] = _SSL_MODES.get(mode.lower(), mode)
    kept = {name: value for name, value in options.items() if not name.startswith(_CLIENT_TUNING)}
    account, at, host = parts.netloc.rpartition("@")
    return f"postgresql://{account.replace('@', '%40')}{at}{host}{parts.path}?{urlencode(kept)}"
