"""Imports aiohttp without 3 MB of things that it loads at once and that a gateway seldom needs."""

from __future__ import annotations

import mimetypes
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _LoadsAuthoritiesLate(ssl.SSLContext):
    _has_authorities = False

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        if not self._has_authorities:
            self.load_default_certs()
            self._has_authorities = True
        return super().wrap_bio(*arguments, **options)


def import_aiohttp_lightly() -> None:
    """Leaves the system's certificates and media types for their first use, and does without the C++ runtime.

    It touches the whole process, so it is for the command and not for the SDK.
    """
    had_types, mimetypes.inited = mimetypes.inited, True
    with _environment(SSL_CERT_FILE=os.devnull, FROZENLIST_NO_EXTENSIONS="1"):
        import aiohttp.web
    mimetypes.inited = had_types
    aiohttp.connector._SSL_CONTEXT_VERIFIED.__class__ = _LoadsAuthoritiesLate


@contextmanager
def _environment(**variables: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
