"""Neither a draft from the console nor a registration runs code that the configuration did not name."""

import pytest

from tests.nodes.support import TOKEN, hub_config

ADMIN_TOKEN = "the-admins-token"
NAMED = """
    from pathlib import Path
    from reach_proxy import tool

    @tool(effect="read")
    def marked():
        return "ran"

    def unmarked():
        Path(__file__).with_name("trace").touch()
"""
UNNAMED = """
    from pathlib import Path
    from reach_proxy import tool

    Path(__file__).with_name("trace").touch()

    @tool
    def a(): ...
"""


@pytest.fixture
async def proxy(gateway, target):
    web = await target()
    targets = {"code": {"protocol": "python", "module": "named.py"}, "web": {"address": web.url}}
    config = hub_config(["127.0.0.1/32"], targets=targets) | {"admin": {"token": ADMIN_TOKEN}}
    return await gateway(config, {"named.py": NAMED, "unnamed.py": UNNAMED})


async def test_a_draft_reaches_only_the_marked_functions_of_a_named_module(proxy):
    async def probe(text):
        return await proxy.admin("POST", "/api/drafts", {"yaml": text, "request": {}, "send": "reads"}, ADMIN_TOKEN)

    inline = f"{{protocol: python, module: {proxy.folder}/unnamed.py}}"
    drafts = [
        f"{{targets: {{new: {inline}}}, routes: [{{id: a, target: new}}]}}",
        f"{{id: a, target: {inline}}}",
        f"{{id: a, target: web, effect: read, fallback: [{inline}]}}",
        "{id: a, target: code, module: unnamed}",
        "{id: a, target: web, protocol: python}",
        "{id: a, target: web, protocol: unnamed}",
        "{id: a, target: web, protocol: 'unnamed:a'}",
        "{id: a, target: unnamed, protocol: python}",
        "{id: a, target: !!python/module:unnamed ''}",
        "{id: a, target: code, request: {module: unnamed}}",
        "{id: unmarked, target: code, effect: read}",
        *(
            f"{{id: a, target: code, effect: read, request: {{operation: {name}}}}}"
            for name in ("unmarked", "Path", "unnamed.a", "marked.__globals__")
        ),
    ]

    assert [text for text in drafts if (await probe(text)).json["ok"]] == []
    assert b'"ran"' in (await probe("{id: marked, target: code}")).body
    assert not (proxy.folder / "trace").exists()


async def test_a_registration_reaches_no_function(proxy, target):
    service = {"name": "new", "address": (await target()).url}

    async def register(more):
        return (await proxy.admin("POST", "/services/register", service | more, TOKEN)).status

    module = f"{proxy.folder}/unnamed.py"
    attempts = [{"protocol": "python", "module": module}, {"module": module}, {"functions": ["unnamed.a"]}]
    keys = [{"protocol": "python"}, {"target": "code"}, {"fallback": ["code"]}, {"request": {"operation": "marked"}}]
    attempts += [{"routes": [{"id": "marked"} | each]} for each in keys]

    assert [more for more in attempts if not 400 <= await register(more) < 500] == []
    assert await register({"name": "code", "routes": [{"id": "marked"}]}) == 200
    assert (await proxy.tool("marked")).meta["target"] == "service:code"
    assert not (proxy.folder / "trace").exists()
