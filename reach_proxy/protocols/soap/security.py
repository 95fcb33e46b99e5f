"""WS-Security's header: a UsernameToken, a Timestamp and an X.509 signature."""

from __future__ import annotations

import hashlib
import os
from base64 import b64encode
from datetime import UTC, datetime, timedelta

from reach_proxy.config.files import Files
from reach_proxy.config.problems import require_extra
from reach_proxy.protocols.soap.envelope import ENVELOPES
from reach_proxy.protocols.soap.settings import Wsse
from reach_proxy.protocols.soap.wsdl import Version
from reach_proxy.protocols.xml.markup import Markup, escape

OASIS = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-"
WSSE = f"{{{OASIS}wssecurity-secext-1.0.xsd}}"
WSU = f"{{{OASIS}wssecurity-utility-1.0.xsd}}"
BASE64 = f"{OASIS}soap-message-security-1.0#Base64Binary"


class Security:
    def __init__(self, settings: Wsse, files: Files) -> None:
        self._settings = settings
        self.signer = None
        if settings.cert:
            require_extra("wsse", "xmlsec", "cert")
            from reach_proxy.protocols.soap.signature import Signer

            certificate = files.read(settings.cert, "cert")
            key = files.read(settings.key, "key") if settings.key else certificate
            self.signer = Signer(certificate, key, settings.key_password, settings.algorithm)

    def secrets(self) -> list[str]:
        texts = list(filter(None, (self._settings.password, self._settings.key_password)))
        return [*texts, *(text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;") for text in texts)]

    def header(self, markup: Markup, version: Version) -> str:
        settings, now, content = self._settings, datetime.now(UTC), ""
        if settings.timestamp or self.signer:
            expires = markup.wrap(WSU + "Expires", _time(now + timedelta(milliseconds=settings.ttl_ms)))
            content += markup.wrap(WSU + "Timestamp", markup.wrap(WSU + "Created", _time(now)) + expires)
        if settings.username is not None:
            name = markup.wrap(WSSE + "Username", escape(settings.username))
            content += markup.wrap(WSSE + "UsernameToken", name + self._password(markup, _time(now)))
        return markup.wrap(WSSE + "Security", content, markup.attribute(ENVELOPES[version] + "mustUnderstand", "1"))

    def _password(self, markup: Markup, created: str) -> str:
        password, kind, nonce = self._settings.password, "PasswordText", os.urandom(16)
        if password is None:
            return ""
        if self._settings.digest:
            digest = hashlib.sha1(nonce + created.encode() + password.encode()).digest()
            password, kind = b64encode(digest).decode(), "PasswordDigest"
        type_ = markup.attribute("Type", f"{OASIS}username-token-profile-1.0#{kind}")
        written = markup.wrap(WSSE + "Password", escape(password), type_)
        if self._settings.digest or self._settings.nonce:
            written += markup.wrap(WSSE + "Nonce", b64encode(nonce).decode(), markup.attribute("EncodingType", BASE64))
            written += markup.wrap(WSU + "Created", created)
        return written


def _time(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
