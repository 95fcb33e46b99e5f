"""The example in docs/openapi.md."""

import re

from tests.support.gateways import ROOT

PAGE = (ROOT / "docs/openapi.md").read_text()
FILES = dict(re.findall(r"```yaml\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
CALLS = re.findall(r"^\| `(\w+)` \| `(\{.*\})` \| `(.*)` \|$", PAGE, re.MULTILINE)


async def test_each_call_sends_what_the_page_says(gateway, target):
    server = await target()
    proxy = await gateway("", {name: text.replace("http://127.0.0.1:9000", server.url) for name, text in FILES.items()})
    for tool, params, _ in CALLS:
        await proxy.send("POST", f"/_reach/tools/{tool}", params.encode())
    assert len(CALLS) == 3
    assert [f"{seen.method} {seen.target} {seen.body.decode()}".strip() for seen in server.seen] == [
        c[2] for c in CALLS
    ]


async def test_a_document_is_served_with_no_configuration(gateway_process, target):
    server = await target()
    files = {"pets.yaml": FILES["pets.openapi.yaml"].replace("https://pets.example.com", server.url)}
    proxy = await gateway_process("", "pets.yaml", files=files)
    assert (await proxy.tool("pets_getPet", {"id": 7})).status == 200
    assert server.seen[0].target == "/v1/pets/7"
