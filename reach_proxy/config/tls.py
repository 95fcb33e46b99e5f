"""A target's or a registry's `tls` settings as a context."""

from __future__ import annotations

import ssl
from functools import cache

from reach_proxy.config.discovery import RegistryTls
from reach_proxy.config.files import Files
from reach_proxy.config.problems import Mistake
from reach_proxy.config.targets import Tls


@cache
def _system_context() -> ssl.SSLContext:
    return ssl.create_default_context()


def tls_context(settings: Tls | RegistryTls | None, files: Files) -> ssl.SSLContext:
    if settings is None:
        return _system_context()
    for key in ("ca", "cert", "key"):
        if path := getattr(settings, key):
            files.read(path, "tls", key)
    try:
        context = ssl.create_default_context(cafile=settings.ca)
        if settings.cert:
            context.load_cert_chain(settings.cert, settings.key, password=lambda: b"")
    except ssl.SSLError as error:
        raise Mistake(
            f"tls: the files must be PEM, with an unencrypted key that fits ({error.reason})", "tls"
        ) from error
    if isinstance(settings, Tls) and not settings.verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
