import json
import subprocess

import pytest
import yaml

from tests.support.gateways import ROOT
from tests.support.servers import program

MONITORING, CASES = ROOT / "k8s/monitoring", ROOT / "tests/operation/alerts_test.yaml"


def promtool(*arguments):
    run = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_every_alert_fires_when_it_should():
    promtool("check", "rules", MONITORING / "alerts.yaml")
    promtool("test", "rules", CASES)
    rules = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]
    cases = yaml.safe_load(CASES.read_text())["tests"]
    assert {rule["alert"] for rule in rules} == {case["alert_rule_test"][0]["alertname"] for case in cases}


def test_every_query_of_the_dashboard_is_promql(tmp_path):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [query["expr"].replace("$__rate_interval", "5m") for panel in panels for query in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yaml")


def calls(label, kind, percent):
    """So many in a hundred calls have that label."""
    return {f'reach_calls_total{{{label}="{kind}"}}': f"0+{percent}x60", "reach_calls_total": f"0+{100 - percent}x60"}


def from_minute_10(metric, before, after):
    return {metric: f"{before} " * 10 + f"{after}x50"}


def certificate(seconds):
    return from_minute_10("reach_certificate_remaining_seconds", 10**8, seconds)


UNKNOWN = 'reach_calls_total{code="outcome_unknown"}'
LOST = "reach_audit_lost_records_total"


@pytest.mark.parametrize(
    ("alert", "series", "quiet_at", "fires_at"),
    [
        ("ReachCallsFailing", calls("code", "timeout", 5.1), [5], [6]),
        ("ReachCallsFailing", calls("code", "timeout", 4.9), [6, 50], []),
        ("ReachServingFromFallback", calls("source", "stale", 51), [10], [11]),
        ("ReachServingFromFallback", calls("source", "stale", 49), [11, 50], []),
        ("ReachWriteOutcomeUnknown", from_minute_10(UNKNOWN, "_", 1), [9, 25], [10, 24]),
        ("ReachBreakerOpen", from_minute_10("reach_breakers_open", 0, 1), [14], [15]),
        ("ReachTargetNotFound", from_minute_10("reach_discovery_endpoints", 1, 0), [11], [12]),
        ("ReachDiscoveryStale", from_minute_10("reach_discovery_stale", 0, 1), [14], [15]),
        ("ReachReloadFailed", from_minute_10("reach_config_last_reload_successful", 1, 0), [11], [12]),
        ("ReachRestartNeeded", from_minute_10("reach_config_restart_needed", 0, 1), [39], [40]),
        ("ReachCertificateExpiring", certificate(14 * 86400 - 1), [19], [20]),
        ("ReachCertificateExpiring", certificate(14 * 86400), [20, 50], []),
        ("ReachAuditRecordsLost", from_minute_10(LOST, 0, 1), [9], [10]),
    ],
)
def test_an_alert_fires_at_its_threshold_and_minute_and_not_before(tmp_path, alert, series, quiet_at, fires_at):
    firing = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}}) or vector(0)'
    checks = [
        {"expr": firing, "eval_time": f"{minute}m", "exp_samples": [{"labels": "{}", "value": int(minute in fires_at)}]}
        for minute in quiet_at + fires_at
    ]
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
    (tmp_path / "case.yaml").write_text(json.dumps({"rule_files": [str(MONITORING / "alerts.yaml")], "tests": [case]}))
    promtool("test", "rules", tmp_path / "case.yaml")
