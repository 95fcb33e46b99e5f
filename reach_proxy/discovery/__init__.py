"""Where targets are now."""

from reach_proxy.discovery.endpoint import Endpoint, Source
from reach_proxy.discovery.sources import Discovery

__all__ = ["Discovery", "Endpoint", "Source"]
