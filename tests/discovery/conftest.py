import pytest


@pytest.fixture
def registry(started, folders):
    """`await registry(Consul)` starts one."""

    async def start(kind, **attributes):
        started.append(made := kind(next(folders)))
        vars(made).update(attributes)
        return await made.start()

    return start
