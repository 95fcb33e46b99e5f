"""Reach Proxy gets an AI agent's tool calls to the systems that do the work."""

__version__ = "0.1.0"
