"""`protocol: tcp`: frames of declared fields on a plain socket."""

from reach_proxy.protocols.tcp.protocol import Tcp

__all__ = ["Tcp"]
