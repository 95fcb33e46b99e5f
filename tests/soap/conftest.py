import pytest


@pytest.fixture
def service(gateway, target):
    """`await service(wsdl, reply)` gives a gateway with the tool `s_op`, and the target behind it."""

    async def start(description, reply, kind="text/xml", status=200, **settings):
        script = reply if callable(reply) else lambda seen: seen.send(reply, status, kind)
        backend = await target(script)
        own = {"wsdl": "s.wsdl", "address": backend.url, "expose": "*", "reads": "*", "retries": 0, **settings}
        return await gateway({"targets": {"s": own}}, {"s.wsdl": description}), backend

    return start
