"""`protocol: nats`: request and reply, and publishing to JetStream."""

from reach_proxy.protocols.nats.protocol import Nats

__all__ = ["Nats"]
