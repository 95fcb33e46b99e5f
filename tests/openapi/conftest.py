import pytest

from tests.openapi.support import Api


@pytest.fixture
def api(gateway, target):
    """`await api(document)` exposes a document as the target `t`, in front of a scripted server."""

    async def start(document, script=None, files=None, routes=(), **settings):
        server = await target(script)
        settings = {"openapi": "api.yaml", "address": server.url, "expose": ["*"], **settings}
        config = {"targets": {"t": settings}, "routes": list(routes)}
        return Api(await gateway(config, {"api.yaml": document, **(files or {})}), server)

    return start
