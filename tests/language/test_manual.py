import re

from tests.support.gateways import ROOT


async def test_the_conversation_in_the_manual(gateway, target):
    page = (ROOT / "docs/ask.md").read_text()
    shop = await target(lambda seen: seen.send({"status": "shipped"}))
    proxy = await gateway(
        re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1].replace("http://127.0.0.1:9000", shop.url)
    )
    rows = re.search(r"\| Text \|.*?\n.*?\n(.*?)\n\n", page, re.DOTALL)[1].splitlines()
    for text, *expected in ([cell.strip(" `") for cell in row.split("|")[1:-1]] for row in rows):
        answer = await proxy.send("POST", "/_reach/ask", {"text": text, "session_id": "s1"})
        said = answer.meta.get("reply") or answer.error.get("question", "")
        assert [answer.code or "ok", answer.meta["route"] or "", said] == expected, text
    assert len(shop.seen) == 3
