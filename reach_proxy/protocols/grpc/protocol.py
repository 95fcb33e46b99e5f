"""A gRPC target. It imports grpcio only once it is made, so that its settings can be read without the extra."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from yarl import URL

from reach_proxy.config.problems import Mistake, require_extra, under
from reach_proxy.config.routes import RouteSettings
from reach_proxy.mapping.mask import is_credential
from reach_proxy.protocols.base import Context, Exchange, Operation, Protocol
from reach_proxy.protocols.grpc.settings import GrpcRequest, GrpcSettings


class Grpc(Protocol[GrpcSettings, GrpcRequest]):
    Settings = GrpcSettings
    Request = GrpcRequest
    default_scheme = "grpc"
    schemes = ("grpc", "grpcs", "http", "https")

    def __init__(self, name: str, settings: GrpcSettings, context: Context) -> None:
        super().__init__(name, settings, context)
        require_extra("grpc", "grpc_reflection", "protocol")
        from reach_proxy.protocols.grpc.channels import Channels, check_metadata
        from reach_proxy.protocols.grpc.reflection import reflect
        from reach_proxy.protocols.grpc.services import Services

        check_metadata(settings.headers)
        self.channels = Channels(name, settings, context)
        if settings.descriptor_set:
            with under("descriptor_set"):
                self._services = Services(context.files.read(settings.descriptor_set))
        elif settings.reflection and settings.discovery == "static":
            with under("address"):
                self._services = Services(reflect(self.channels, self.addresses(), context.state_dir, self.warnings))
        else:
            raise Mistake("'descriptor_set' is required, because reflection is off or there is no fixed address")

    def parse_address(self, address: str) -> URL:
        url = super().parse_address(address)
        if not url.port and url.scheme == "grpc" and self.settings.discovery == "static":
            raise Mistake("the address needs a port", "address")
        return url.with_port(url.port or 443) if url.scheme == "grpcs" else url

    def secrets(self) -> Sequence[str]:
        return [value for name, value in self.settings.headers.items() if is_credential(name)]

    def operations(self) -> Mapping[str, Operation]:
        return self._services.operations

    def compile(self, request: GrpcRequest, route: RouteSettings) -> Exchange[Any, Any]:
        from reach_proxy.protocols.grpc.exchange import GrpcCall

        with under("operation"):
            method = self._services.method(".".join(filter(None, (request.service, request.operation))))
        return GrpcCall(self.channels, request, method)

    async def close(self) -> None:
        await self.channels.close()
