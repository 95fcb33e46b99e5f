"""The manual's examples run, and its tables agree with the code."""

import asyncio
import os
import re
import subprocess
import sys

import pytest

from reach_proxy.call import STATUS_OF, Failure
from tests.support.gateways import ROOT
from tests.support.servers import program

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WHOLE_EXAMPLES = ["README.md", "docs/routes.md", "docs/errors.md", "docs/access.md"]
"""Pages on which each YAML block is a whole configuration. Other pages' examples are run by their own tests."""
EXAMPLE = re.compile(r"```yaml\n(.*?)```\n(?:\n```console\n(.*?)```)?", re.DOTALL)


@pytest.mark.parametrize(
    ("config", "session"),
    [
        pytest.param(*example, id=f"{page}-{number}")
        for page in WHOLE_EXAMPLES
        for number, example in enumerate(EXAMPLE.findall((ROOT / page).read_text()))
    ],
)
async def test_each_example_sends_what_it_says(gateway, target, monkeypatch, config, session):
    monkeypatch.setenv("REACH_ADMIN_TOKEN", "admin-token")
    monkeypatch.setenv("SUPPORT_KEY", "support-key")
    api = await target(lambda seen: seen.send({"hasError": False, "order_info": {"status": "shipped"}}))
    proxy = await gateway(config.replace("http://127.0.0.1:9000", api.url))
    assert proxy.pipeline.table.warnings == []
    for command, sent in re.findall(r"^\$ curl (.*)\n→ (.*)$", session, re.MULTILINE):
        command = f"{program('curl')} --fail --silent --noproxy '*' {command.replace('localhost:8080', proxy.url)}"
        await asyncio.to_thread(subprocess.run, command, shell=True, check=True, capture_output=True, env=os.environ)
        seen = api.seen.pop()
        assert f"{seen.method} {seen.target} {seen.body.decode()}".strip() == sent


def test_the_reference_is_current():
    written = subprocess.run(
        [sys.executable, ROOT / "scripts/write-reference"], capture_output=True, text=True, check=True
    )
    assert written.stdout == (ROOT / "docs/reference.md").read_text(), "run `make reference`"


def test_the_table_of_codes_is_right():
    rows = re.findall(r"^\| `(\w+)` \| (\d+) \| (yes|no) \|", (ROOT / "docs/errors.md").read_text(), re.MULTILINE)
    assert set(rows) == {
        (code, str(status), "yes" if Failure(code, "").retryable else "no") for code, status in STATUS_OF.items()
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)$", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
