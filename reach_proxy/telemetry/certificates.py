"""When a target's certificates expire."""

from __future__ import annotations

import re
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from reach_proxy.delivery.target import Target

_PEM = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_VERSION_TAG, _UTC_TIME_TAG = 0xA0, 0x17


def expiries(target: Target) -> Iterator[tuple[str, float]]:
    """Each kind that it has, in seconds since 1970. A chain ends with its first link, a bundle with its last."""
    presented = [endpoint.certificate["notAfter"] for endpoint in target.source.known if endpoint.certificate]
    if presented:
        yield "server", min(map(ssl.cert_time_to_seconds, presented))
    if tls := target.settings.tls:
        if chain := _in_file(tls.cert):
            yield "client", min(chain)
        if bundle := _in_file(tls.ca):
            yield "ca", max(bundle)


def _in_file(path: Path | None) -> list[float]:
    try:
        text = path.read_text("latin-1") if path else ""
        return [_not_after(ssl.PEM_cert_to_DER_cert(pem)) for pem in _PEM.findall(text)]
    except (OSError, ValueError, IndexError):
        return []


def _not_after(certificate: bytes) -> float:
    """`ssl` describes only a peer's certificate. The layout is that of RFC 5280, section 4.1."""
    signed = _elements(_elements(certificate)[0][1])[0][1]
    _serial, _algorithm, _issuer, validity, *_ = (body for tag, body in _elements(signed) if tag != _VERSION_TAG)
    tag, digits = _elements(validity)[1]
    century = ("19" if digits >= b"5" else "20") if tag == _UTC_TIME_TAG else ""
    return datetime.strptime(century + digits.decode(), "%Y%m%d%H%M%SZ").replace(tzinfo=UTC).timestamp()


def _elements(der: bytes) -> list[tuple[int, bytes]]:
    elements = []
    while der:
        start = 2 + (der[1] & 0x7F if der[1] & 0x80 else 0)
        end = start + (int.from_bytes(der[2:start]) if der[1] & 0x80 else der[1])
        elements.append((der[0], der[start:end]))
        der = der[end:]
    return elements
