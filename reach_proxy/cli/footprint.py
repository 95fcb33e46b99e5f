"""Imports aiohttp and pydantic without 4 MB of things that they load at once and that a gateway seldom needs.

This touches the whole process, so it is for the command and not for the SDK.
"""

from __future__ import annotations

import mimetypes
import os
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any, cast


class _LoadsAuthoritiesLate(ssl.SSLContext):
    _has_authorities = False

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        if not self._has_authorities:
            self.load_default_certs()
            self._has_authorities = True
        return super().wrap_bio(*arguments, **options)


def import_lightly() -> None:
    _import_aiohttp()
    _import_pydantic()


def _import_pydantic() -> None:
    """Its plug-ins are off, so their loader needs no reader of package metadata."""
    if "importlib.metadata" not in sys.modules:
        sys.modules["importlib.metadata"] = cast(ModuleType, SimpleNamespace(entry_points=lambda **_: ()))
        with suppress(ImportError):
            import_module("pydantic.plugin._loader")
        del sys.modules["importlib.metadata"]


def _import_aiohttp() -> None:
    """Leaves the system's certificates and media types for their first use, and does without the C++ runtime."""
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
