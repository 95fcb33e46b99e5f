"""Chooses each target's source of endpoints."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from weakref import WeakValueDictionary

from yarl import URL

from reach_proxy.config.discovery import DiscoverySettings, RegistrySettings, is_ip_address
from reach_proxy.config.files import Files
from reach_proxy.config.problems import Mistake
from reach_proxy.config.targets import TargetSettings
from reach_proxy.discovery.endpoint import Endpoint, Source
from reach_proxy.discovery.listing import Instance, Listing, Written
from reach_proxy.discovery.names import Names, Srv
from reach_proxy.discovery.tracker import Follower, Tracker

_WITH_TLS = ("grpcs", "wss", "tls", "https")
"""A protocol that speaks several of these is secured with the first."""


class Discovery:
    def __init__(self, settings: DiscoverySettings) -> None:
        self.settings = settings
        self._names = Names(settings.backends.dns)
        self._trackers: WeakValueDictionary[Hashable, Tracker] = WeakValueDictionary()
        """Targets that look for the same thing share one, and so do a target and its successor after a reload."""

    def source(
        self,
        name: str,
        target: TargetSettings,
        urls: Sequence[URL],
        files: Files,
        *,
        resolve: bool,
        schemes: Sequence[str] = ("http", "https"),
    ) -> Source:
        """`urls` are the protocol's reading of the target's `address`. Without `resolve` their names are kept.

        `schemes` are those that the protocol speaks, its default first.
        """
        kind = _kind_of(target)
        scheme = _scheme_of(target, urls, schemes)
        if kind == "static" and (not resolve or all(is_ip_address(url.raw_host or "::") for url in urls)):
            return Fixed(tuple(Endpoint(url) for url in urls) or (Endpoint(URL()),))
        service_name = target.service_name or name
        registry: RegistrySettings | None = getattr(self.settings.backends, kind, None)
        certificates = tuple(
            files.read(path, "discovery") for _, path in (registry and registry.tls) or () if path is not None
        )
        key = kind, kind != "static" and service_name, target.tags, tuple(urls), scheme, resolve, certificates
        tracker = self._trackers.get(key)
        if tracker is None:
            listing = self._listing(kind, service_name, target.tags, urls)
            url_of = _as_written if kind == "static" else partial(_url_of, urls[0] if urls else None, scheme, schemes)
            tracker = self._trackers[key] = Tracker(name, listing, self._names if resolve else None, url_of)
        return Follower(name, tracker, stand_in=URL.build(scheme=scheme, host=f"from-{kind}"))

    def _listing(self, kind: str, service_name: str, tags: Sequence[str], urls: Sequence[URL]) -> Listing:
        backends = self.settings.backends
        if kind == "static":
            return Written(urls)
        if kind == "srv":
            return Srv(self._names, service_name)
        if kind == "consul" and backends.consul:
            from reach_proxy.discovery.consul import Consul

            return Consul(backends.consul, service_name, tags)
        if kind == "etcd" and backends.etcd:
            from reach_proxy.discovery.etcd import Etcd

            return Etcd(backends.etcd, service_name, tags)
        raise Mistake(f"say where {kind} is, under 'discovery.backends.{kind}.addresses'", "discovery")


def _kind_of(target: TargetSettings) -> str:
    kind = target.discovery
    if kind == "dns":
        kind = "srv" if target.service_name else "static"
        if not target.service_name and not target.address:
            raise Mistake("'discovery: dns' needs an 'address' or a 'service_name'", "discovery")
    if kind == "static" and target.service_name:
        raise Mistake("'service_name' needs 'discovery' to be srv, consul or etcd", "service_name")
    if kind == "srv" and not target.service_name:
        raise Mistake("'discovery: srv' needs a 'service_name', such as _http._tcp.orders.example.com", "discovery")
    if target.tags and kind not in ("consul", "etcd"):
        raise Mistake("'tags' choose among instances in Consul or etcd only", "tags")
    if kind != "static" and len(target.address) > 1:
        raise Mistake("with a registry, one 'address' gives the scheme, the name and the base path", "address")
    return kind


def _scheme_of(target: TargetSettings, urls: Sequence[URL], schemes: Sequence[str]) -> str:
    if target.scheme and target.scheme not in schemes:
        raise Mistake(f"'scheme' should be one of {', '.join(schemes)}", "scheme")
    if target.scheme and any(url.scheme != target.scheme for url in urls):
        raise Mistake(f"the address has another scheme; start it with {target.scheme}://", "scheme")
    if urls or target.scheme:
        return target.scheme or urls[0].scheme
    if target.tls or (target.service_name or "").startswith("_https."):
        return next((each for each in _WITH_TLS if each in schemes), schemes[0])
    return schemes[0]


def _as_written(instance: Instance) -> URL:
    assert instance.url is not None
    return instance.url


def _url_of(address: URL | None, scheme: str, schemes: Sequence[str], instance: Instance) -> URL:
    """Raises `ValueError` for an instance that cannot be dialled. No port is guessed, and no entry turns TLS off."""
    if instance.url and not address:
        if instance.url.scheme not in schemes:
            raise ValueError("another protocol")
        return instance.url.with_scheme(scheme) if scheme in _WITH_TLS else instance.url
    if not instance.host or not 0 < instance.port < 65536:
        raise ValueError("no host or no port")
    return address or URL.build(scheme=scheme, host=instance.host.rstrip("."), port=instance.port)


class Fixed(Source):
    def __init__(self, endpoints: tuple[Endpoint, ...]) -> None:
        self.known = endpoints

    async def look_up(self) -> tuple[Endpoint, ...]:
        return self.known
