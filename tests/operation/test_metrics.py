import re
import ssl
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from tests.operation.scrape import scrape
from tests.support.gateways import ROOT
from tests.support.servers import program

DAY = 86400


@pytest.fixture
async def busy(gateway, target):
    """A gateway that has seen a little of everything."""
    authority, context, now = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), datetime.now(UTC)
    authority.issue_cert("localhost", not_after=now + timedelta(days=20)).configure_cert(context)
    client = authority.issue_cert("client.test", not_after=now + timedelta(days=3))
    good, bad = await target(ssl=context), await target(lambda seen: seen.send(status=500))
    proxy = await gateway(
        f"""
        targets:
          good: {{address: "https://localhost:{good.port}", tls: {{ca: ca.pem, cert: client.pem}}, max_concurrency: 5}}
          bad: {{address: "{bad.url}"}}
        routes:
          - {{id: cached, target: good, effect: read, cache: {{ttl_ms: 600000}}, params: {{properties: {{a: {{}}}}}}}}
          - {{id: saved, target: bad, effect: read, fallback: [good]}}
          - {{id: failing, target: bad, effect: read}}
        """,
        {"ca.pem": authority.cert_pem.bytes(), "client.pem": client.private_key_and_cert_chain_pem.bytes()},
    )
    for _ in range(3):
        await proxy.tool("cached", {"a": "planted", "planted_name": 1})
    await proxy.tool("saved")
    for _ in range(2):
        await proxy.tool("failing")
    await proxy.tool("planted_tool")
    await proxy.get("/planted/path", {"X-AR-Intent": "planted_intent", "X-AR-User": "planted_user"})
    return await scrape(proxy)


def test_calls_are_counted_by_route_target_code_and_source(busy):
    assert busy("reach_calls_total") == busy("reach_call_duration_seconds_bucket", le="+Inf") == 8
    assert busy("reach_calls_total", route="cached", target="good", code="ok", source="live") == 1
    assert busy("reach_calls_total", route="cached", source="cache") == 2
    assert busy("reach_calls_total", route="saved", target="good", source="fallback") == 1
    assert busy("reach_calls_total", route="failing", target="bad", code="upstream_failed") == 2
    assert busy("reach_calls_total", route="", code="no_route") == 2
    assert busy("reach_call_duration_seconds_sum", route="failing") > 0.05
    assert busy("reach_retries_total", route="failing", target="bad") == 2
    assert busy("reach_attempts_total", target="good", outcome="ok") == 2
    assert busy("reach_dropped_params_total", route="cached") == 3


def test_the_state_of_targets_shows(busy):
    assert (busy("reach_breakers_open", target="bad"), busy("reach_breakers_open", target="good")) == (1, 0)
    assert busy("reach_discovery_endpoints", target="bad") == 1
    assert busy("reach_cache_bytes") > 0
    assert busy("reach_tasks") > 0
    days = {kind: busy("reach_certificate_remaining_seconds", kind=kind) / DAY for kind in ("client", "server", "ca")}
    assert (round(days["client"]), round(days["server"])) == (3, 20)
    assert days["ca"] > 3650


def test_promtool_passes_the_page_and_no_label_takes_a_callers_value(busy):
    checked = subprocess.run([program("promtool"), "check", "metrics"], input=busy.page, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    assert "planted" not in busy.page


def test_the_manual_the_alerts_and_the_dashboard_name_real_metrics(busy):
    def named_in(path):
        found = re.findall(r"\breach_(?!proxy)[a-z_]+", (ROOT / path).read_text())
        return {name.removesuffix("_bucket") for name in found}

    real = set(re.findall(r"# TYPE (reach_\w+)", busy.page))
    assert named_in("docs/monitoring.md") == real
    assert named_in("k8s/monitoring/alerts.yaml") | named_in("k8s/monitoring/dashboard.json") <= real
