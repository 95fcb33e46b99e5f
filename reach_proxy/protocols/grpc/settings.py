"""The settings of a gRPC server and of a call."""

from __future__ import annotations

from pydantic import AliasChoices, Field

from reach_proxy.config.fields import FilePath, JsonValue, Model
from reach_proxy.config.targets import TargetSettings

_METADATA = AliasChoices("headers", "metadata")


class GrpcSettings(TargetSettings):
    """A gRPC server. `grpcs://` in the address, or a `tls` key, turns TLS on."""

    descriptor_set: FilePath | None = Field(None, validation_alias=AliasChoices("descriptor_set", "descriptors"))
    """A file from `protoc --include_imports --descriptor_set_out`. Default: ask the server, by reflection."""
    reflection: bool = True
    """False insists on a `descriptor_set`."""
    headers: dict[str, str] = Field(default_factory=dict, validation_alias=_METADATA)
    """Metadata that is sent with every call."""


class GrpcRequest(Model):
    """A call of one unary method."""

    operation: str = Field(validation_alias=AliasChoices("operation", "method"))
    """`Method`, `Service/Method` or `package.Service/Method`."""
    service: str | None = None
    """The service, if `operation` does not name it."""
    body: JsonValue = None
    """A template of the message, or one JMESPath string. Default: the params that no placeholder takes."""
    headers: dict[str, str] = Field(default_factory=dict, validation_alias=_METADATA)
    """Metadata. One whose value is an absent param is left out."""
