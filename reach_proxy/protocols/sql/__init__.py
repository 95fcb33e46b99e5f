"""`protocol: sql`: one statement with bound params, on PostgreSQL, MySQL, MariaDB or SQLite."""

from reach_proxy.protocols.sql.protocol import Sql

__all__ = ["Sql"]
