"""Reach Proxy gets an AI agent's tool calls to the systems that do the work."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["Client", "ConfigError", "Failure", "Gateway", "Result", "tool"]

if TYPE_CHECKING:
    from reach_proxy.call import Failure, Result
    from reach_proxy.config.problems import ConfigError
    from reach_proxy.protocols.python.functions import tool
    from reach_proxy.sdk.client import Client
    from reach_proxy.sdk.gateway import Gateway
else:
    _MODULES = {
        "Client": "sdk.client",
        "ConfigError": "config.problems",
        "Failure": "call",
        "Gateway": "sdk.gateway",
        "Result": "call",
        "tool": "protocols.python.functions",
    }

    def __getattr__(name):
        """Imports each name on first use, so that the package and its command start quickly."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__():
        return [*globals(), *__all__]
