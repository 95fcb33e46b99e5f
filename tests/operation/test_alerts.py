import json
import subprocess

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
