"""`protocol: grpc`: unary calls, described by reflection or a descriptor set."""

from reach_proxy.protocols.grpc.protocol import Grpc

__all__ = ["Grpc"]
