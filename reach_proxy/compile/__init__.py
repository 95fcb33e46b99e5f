"""Configuration → the immutable table that the gateway runs. It may read large files, so keep it off the event loop."""

from reach_proxy.compile.table import Table, compile_table

__all__ = ["Table", "compile_table"]
