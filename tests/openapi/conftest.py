import asyncio

import pytest

from reach_proxy.config.files import Files
from reach_proxy.config.settings import Limits
from reach_proxy.protocols import Context
from reach_proxy.protocols.documents import Fetcher
from reach_proxy.protocols.http.settings import OverHttp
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


@pytest.fixture
def fetch(tmp_path):
    async def read(*locations, **settings):
        fetcher = Fetcher(OverHttp.model_validate(settings), Context(Files(), tmp_path / "state", Limits()))
        return [await asyncio.to_thread(fetcher.read, each) for each in locations], fetcher.warnings

    return read
