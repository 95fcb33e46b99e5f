# For `promtool test rules`. Each case has a series that must fire and one that must not.
rule_files: [../../k8s/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'reach_calls_total{route="bad", code="timeout"}', values: 0+10x40}
      - {series: 'reach_calls_total{route="bad", code="ok"}', values: 0+90x40}
      - {series: 'reach_calls_total{route="good", code="timeout"}', values: 0+1x40}
      - {series: 'reach_calls_total{route="good", code="rejected"}', values: 0+99x40}
    alert_rule_test:
      - alertname: ReachCallsFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {route: bad, severity: critical}
            exp_annotations:
              summary: Over 5% of the calls to bad fail.

  - interval: 1m
    input_series:
      - {series: 'reach_calls_total{route="refund", code="outcome_unknown"}', values: _x30 1x10}
      - {series: 'reach_calls_total{route="long_ago", code="outcome_unknown"}', values: 1x40}
    alert_rule_test:
      - alertname: ReachWriteOutcomeUnknown
        eval_time: 35m
        exp_alerts:
          - exp_labels: {route: refund, severity: critical}
            exp_annotations:
              summary: A write to refund may or may not have happened. Find out, and settle it.

  - interval: 1m
    input_series:
      - {series: 'reach_calls_total{route="bad", source="fallback"}', values: 0+10x40}
      - {series: 'reach_calls_total{route="good", source="live"}', values: 0+10x40}
    alert_rule_test:
      - alertname: ReachServingFromFallback
        eval_time: 35m
        exp_alerts:
          - exp_labels: {route: bad, severity: warning}
            exp_annotations:
              summary: Most answers of bad come from a fallback or are stale.

  - interval: 1m
    input_series:
      - {series: 'reach_breakers_open{target="bad"}', values: 1x40}
      - {series: 'reach_breakers_open{target="brief"}', values: 0x33 1x7}
    alert_rule_test:
      - alertname: ReachBreakerOpen
        eval_time: 35m
        exp_alerts:
          - exp_labels: {target: bad, severity: warning}
            exp_annotations:
              summary: An endpoint of bad keeps failing.

  - interval: 1m
    input_series:
      - {series: 'reach_discovery_endpoints{target="bad"}', values: 0x40}
      - {series: 'reach_discovery_endpoints{target="good"}', values: 2x40}
    alert_rule_test:
      - alertname: ReachTargetNotFound
        eval_time: 35m
        exp_alerts:
          - exp_labels: {target: bad, severity: critical}
            exp_annotations:
              summary: No endpoint of bad is known.

  - interval: 1m
    input_series:
      - {series: 'reach_discovery_stale{target="bad"}', values: 1x40}
      - {series: 'reach_discovery_stale{target="good"}', values: 0x40}
    alert_rule_test:
      - alertname: ReachDiscoveryStale
        eval_time: 35m
        exp_alerts:
          - exp_labels: {target: bad, severity: warning}
            exp_annotations:
              summary: Look-ups for bad fail, so its last known endpoints are in use.

  - interval: 1m
    input_series:
      - {series: 'reach_config_last_reload_successful{job="bad"}', values: 0x40}
      - {series: 'reach_config_last_reload_successful{job="good"}', values: 1x40}
    alert_rule_test:
      - alertname: ReachReloadFailed
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: The configuration has mistakes and is not in use. The next restart will fail.

  - interval: 1m
    input_series:
      - {series: 'reach_config_restart_needed{job="bad"}', values: 1x40}
      - {series: 'reach_config_restart_needed{job="good"}', values: 0x40}
    alert_rule_test:
      - alertname: ReachRestartNeeded
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: bad, severity: info}
            exp_annotations:
              summary: A changed setting waits for a restart.

  - interval: 1m
    input_series:
      - {series: 'reach_certificate_remaining_seconds{target="bad", kind="client"}', values: 86400x40}
      - {series: 'reach_certificate_remaining_seconds{target="good", kind="client"}', values: 8640000x40}
    alert_rule_test:
      - alertname: ReachCertificateExpiring
        eval_time: 35m
        exp_alerts:
          - exp_labels: {target: bad, kind: client, severity: warning}
            exp_annotations:
              summary: The client certificate of bad expires within 14 days.

  - interval: 1m
    input_series:
      - {series: 'reach_audit_lost_records_total{job="bad"}', values: 0x30 5x10}
      - {series: 'reach_audit_lost_records_total{job="good"}', values: 0x40}
    alert_rule_test:
      - alertname: ReachAuditRecordsLost
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations:
              summary: Calls are missing from the audit trail. Check the disk of state_dir.
