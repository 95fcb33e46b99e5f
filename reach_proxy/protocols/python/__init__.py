"""Python functions as a target."""

from reach_proxy.protocols.python.protocol import Python

__all__ = ["Python"]
