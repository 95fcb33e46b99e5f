"""A database reached directly, to set a scene and to see what really happened."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import asyncpg
import pymysql

from tests.protocols.servers import PASSWORD, PASSWORD_IN_URL


@dataclass
class Database:
    dialect: str
    port: int = 0
    path: str = ""

    def dsn(self, port=None, host="127.0.0.1", account=f"reach:{PASSWORD_IN_URL}@"):
        if self.dialect == "sqlite":
            return f"sqlite:///{self.path}"
        name = "shop" if self.dialect == "mysql" else "postgres"
        return f"{self.dialect}://{account}{host}:{port or self.port}/{name}"

    async def __call__(self, sql):
        return await asyncio.to_thread(self.execute, sql)

    def execute(self, sql):
        if self.dialect == "postgresql":
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(asyncio.run, self._on_postgresql(sql)).result()
        if self.dialect == "sqlite":
            connection = sqlite3.connect(self.path, isolation_level=None)
        else:
            account = {"user": "reach", "password": PASSWORD.encode(), "database": "shop", "ssl_disabled": True}
            connection = pymysql.connect(host="127.0.0.1", port=self.port, autocommit=True, **account)
        with closing(connection), closing(connection.cursor()) as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    async def _on_postgresql(self, sql):
        connection = await asyncpg.connect(self.dsn(), ssl=False)
        try:
            return [tuple(row) for row in await connection.fetch(sql)]
        finally:
            await connection.close()
