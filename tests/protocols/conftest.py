import asyncio
import sqlite3
from contextlib import closing
from dataclasses import dataclass

import asyncpg
import pymysql
import pytest

from tests.protocols import servers
from tests.protocols.relay import Relay
from tests.protocols.servers import PASSWORD, PASSWORD_IN_URL


@dataclass
class Database:
    """Reached directly, to set a scene and to see what really happened."""

    dialect: str
    port: int = 0
    path: str = ""

    def dsn(self, port=None, host="127.0.0.1", account=f"reach:{PASSWORD_IN_URL}@"):
        if self.dialect == "sqlite":
            return f"sqlite:///{self.path}"
        return (
            f"{self.dialect}://{account}{host}:{port or self.port}/{'shop' if self.dialect == 'mysql' else 'postgres'}"
        )

    async def __call__(self, sql):
        if self.dialect != "postgresql":
            return await asyncio.to_thread(self._blocking, sql)
        connection = await asyncpg.connect(self.dsn(), ssl=False)
        try:
            return [tuple(row) for row in await connection.fetch(sql)]
        finally:
            await connection.close()

    def _blocking(self, sql):
        account = {"user": "reach", "password": PASSWORD.encode(), "database": "shop", "ssl_disabled": True}
        if self.dialect == "sqlite":
            connection = sqlite3.connect(self.path, isolation_level=None)
        else:
            connection = pymysql.connect(host="127.0.0.1", port=self.port, autocommit=True, **account)
        with closing(connection), closing(connection.cursor()) as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return servers.Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def postgresql(certificates):
    with servers.postgres(certificates) as port:
        yield Database("postgresql", port)


@pytest.fixture(scope="session")
def mysql(certificates):
    with servers.mariadb(certificates) as port:
        yield Database("mysql", port)


@pytest.fixture
def sqlite(tmp_path):
    (path := tmp_path / "shop.db").touch()
    return Database("sqlite", path=str(path))


@pytest.fixture(scope="session")
def nats_port():
    with servers.nats_server(f'authorization {{user: reach, password: "{PASSWORD}"}}') as port:
        yield port


@pytest.fixture(scope="session")
def memcached_port():
    with servers.memcached() as port:
        yield port


@pytest.fixture
def shop():
    with servers.Shop() as server:
        yield server


@pytest.fixture
def relay(started):
    async def start(upstream_port, port=0):
        started.append(made := await Relay(upstream_port).start(port))
        return made

    return start
