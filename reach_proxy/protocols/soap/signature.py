"""Signs an envelope by WS-Security's X.509 token profile."""

from __future__ import annotations

import re

import xmlsec
from lxml import etree

from reach_proxy.config.problems import Mistake
from reach_proxy.protocols.soap.security import BASE64, OASIS, WSSE, WSU
from reach_proxy.protocols.xml.document import parse_written

_X509 = f"{OASIS}x509-token-profile-1.0#X509v3"
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END")
_ALGORITHMS = {
    "rsa-sha256": (xmlsec.constants.TransformRsaSha256, xmlsec.constants.TransformSha256),
    "rsa-sha1": (xmlsec.constants.TransformRsaSha1, xmlsec.constants.TransformSha1),
}


class Signer:
    def __init__(self, certificate: bytes, key: bytes, password: str | None, algorithm: str) -> None:
        if not (found := _CERTIFICATE.search(certificate)):
            raise Mistake("the file holds no certificate in PEM", "cert")
        self._token = "".join(found[1].decode().split())
        self._signing, self._hashing = _ALGORITHMS[algorithm]
        try:
            # With no pass phrase at all, OpenSSL would ask for one at the terminal.
            self._key = xmlsec.Key.from_memory(key, xmlsec.constants.KeyDataFormatPem, password or "none")
            self._check_pair(certificate)
        except xmlsec.Error as error:
            raise Mistake("the key is not this certificate's RSA key in PEM, or needs its 'key_password'") from error

    def _check_pair(self, certificate: bytes) -> None:
        signing, checking = xmlsec.SignatureContext(), xmlsec.SignatureContext()
        signing.key = self._key
        checking.key = xmlsec.Key.from_memory(certificate, xmlsec.constants.KeyDataFormatCertPem)
        checking.verify_binary(b"pair", self._signing, signing.sign_binary(b"pair", self._signing))

    def sign(self, document: str) -> str:
        """Covers the body, the timestamp and any WS-Addressing headers."""
        envelope = parse_written(document)
        header, body = envelope
        security = header[0]
        token = etree.SubElement(security, WSSE + "BinarySecurityToken", ValueType=_X509, EncodingType=BASE64)
        token.text = self._token
        token.set(WSU + "Id", "certificate")
        signature = xmlsec.template.create(envelope, xmlsec.constants.TransformExclC14N, self._signing, ns="ds")
        security.append(signature)
        context = xmlsec.SignatureContext()
        context.key = self._key
        for number, node in enumerate(
            [body, security[0], *(each for each in header if "/addressing}" in str(each.tag))]
        ):
            node.set(WSU + "Id", f"signed-{number}")
            context.register_id(node, "Id", WSU.strip("{}"))
            reference = xmlsec.template.add_reference(signature, self._hashing, uri=f"#signed-{number}")
            xmlsec.template.add_transform(reference, xmlsec.constants.TransformExclC14N)
        pointer = etree.SubElement(xmlsec.template.ensure_key_info(signature), WSSE + "SecurityTokenReference")
        etree.SubElement(pointer, WSSE + "Reference", URI="#certificate", ValueType=_X509)
        context.sign(signature)
        return etree.tostring(envelope, encoding="unicode")
