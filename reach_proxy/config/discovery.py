"""The settings that say where targets are."""

from __future__ import annotations

import ipaddress
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, PlainValidator, WithJsonSchema
from yarl import URL

from reach_proxy.config.fields import FilePath, Listener, Many, Model, Secret, parse_listener


def is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _nameserver(value: Any) -> Listener:
    text = str(value)
    if is_ip_address(text.strip("[]")):
        return Listener(text.strip("[]"), 53)
    if not is_ip_address(text.rpartition(":")[0].strip("[]")):
        raise ValueError("should be an IP address with or without a port, such as 10.0.0.2 or 127.0.0.1:5353")
    return parse_listener(text)


def _registry_address(value: str) -> str:
    url = URL(value if "://" in value else f"http://{value}")
    if url.scheme not in ("http", "https") or not url.host or url.user:
        raise ValueError("should be HOST:PORT or an http or https URL, with no name or password in it")
    return value


def _domain(value: str) -> str:
    try:
        value.encode("idna")
    except UnicodeError:
        raise ValueError("should be a domain name") from None
    return value


def _usual_spelling(kind: Any) -> Any:
    name = str(kind).lower().replace("-", "_")
    return "srv" if name == "dns_srv" else name


Nameserver = Annotated[Listener, PlainValidator(_nameserver), WithJsonSchema({"type": "string"})]


class Dns(Model):
    """The resolver for host names and SRV records."""

    nameservers: Many[Nameserver] = ()
    """`IP` or `IP:PORT`. Default: the system's."""
    search: Many[Annotated[str, AfterValidator(_domain)]] = ()
    """The domains in which short names are looked for. Default: the system's."""


class RegistryTls(Model):
    """The registry's certificate is verified, against the system's authorities unless `ca` is given."""

    ca: FilePath | None = None
    """A PEM file of private authorities."""
    cert: FilePath | None = None
    """A client certificate in PEM."""
    key: FilePath | None = None
    """Its key, unless `cert` holds that too."""


class RegistrySettings(Model):
    """A registry that is asked over HTTP."""

    addresses: Many[Annotated[str, AfterValidator(_registry_address)]] = Field(
        min_length=1, validation_alias=AliasChoices("addresses", "address", "endpoints")
    )
    """`HOST:PORT` or a URL for each server. The next is asked when one fails."""
    scheme: Literal["http", "https"] | None = None
    """For addresses that name none. Default: `https` if `tls` is given, else `http`."""
    tls: RegistryTls | None = None
    """A private authority or a client certificate."""


class ConsulSettings(RegistrySettings):
    """Consul, of which the instances that pass their health checks are used."""

    token: str | None = Field(default=None, pattern=r"^[!-~]*$")
    """An ACL token that may read services and nodes."""
    datacenter: str | None = None
    """Default: that of the agent which is asked."""


class EtcdSettings(RegistrySettings):
    """etcd 3.4 or later, in which each instance is a key under `prefix` and the service's name."""

    prefix: str = "/services/"
    """What stands before a service's name in its keys."""
    username: str | None = None
    """The account, if authentication is on."""
    password: Secret | None = None
    """Its password."""


class Backends(Model):
    """The registries that targets can be found in."""

    dns: Dns = Field(default_factory=Dns)
    """For host names and `discovery: srv`."""
    consul: ConsulSettings | None = None
    """For `discovery: consul`."""
    etcd: EtcdSettings | None = None
    """For `discovery: etcd`."""


class DiscoverySettings(Model):
    """How targets are found."""

    backends: Backends = Field(default_factory=Backends)
    """The registries."""


class TargetDiscovery(Model):
    """The keys of a target that say where it is."""

    address: Many[str] = ()
    """A URL, or a list of them. With a registry it gives only the scheme, the `Host` and TLS name and the base path."""
    discovery: Annotated[Literal["static", "dns", "srv", "consul", "etcd"], BeforeValidator(_usual_spelling)] = "static"
    """Where the target's endpoints come from. `dns` is `srv` with a `service_name`, and `static` without one."""
    service_name: str | None = Field(default=None, min_length=1)
    """The SRV name, or the name in Consul or etcd, where the default is the target's own."""
    tags: Many[str] = Field(default=(), validation_alias=AliasChoices("tags", "tag", "service_tags"))
    """Only the instances in Consul or etcd that have all of these are used."""
    scheme: str | None = None
    """For a registry's instances when there is no `address`. Default: the protocol's, secured if `tls` is given."""
