"""Runs the gateway and its peers side by side, on loopback."""
