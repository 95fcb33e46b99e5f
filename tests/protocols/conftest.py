import pytest

from tests.protocols import servers
from tests.protocols.databases import Database
from tests.protocols.relay import Relay
from tests.protocols.servers import PASSWORD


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
