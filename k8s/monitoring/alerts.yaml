groups:
  - name: reach-proxy
    rules:
      - alert: ReachCallsFailing
        expr: |
          sum by (job, route) (rate(reach_calls_total{code=~"upstream_failed|unavailable|timeout|internal"}[5m]))
            / sum by (job, route) (rate(reach_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of the calls to {{ $labels.route }} fail.

      - alert: ReachWriteOutcomeUnknown
        expr: |
          # A series appears with its first call, which increase() alone would miss.
          sum by (job, route) (
            increase(reach_calls_total{code="outcome_unknown", source!="replay"}[15m]) > 0
            or (reach_calls_total{code="outcome_unknown", source!="replay"} unless reach_calls_total offset 15m)
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: A write to {{ $labels.route }} may or may not have happened. Find out, and settle it.

      - alert: ReachServingFromFallback
        expr: |
          sum by (job, route) (rate(reach_calls_total{source=~"fallback|stale"}[5m]))
            / sum by (job, route) (rate(reach_calls_total[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Most answers of {{ $labels.route }} come from a fallback or are stale.

      - alert: ReachBreakerOpen
        expr: max by (job, target) (reach_breakers_open) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An endpoint of {{ $labels.target }} keeps failing.

      - alert: ReachTargetNotFound
        expr: min by (job, target) (reach_discovery_endpoints) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No endpoint of {{ $labels.target }} is known.

      - alert: ReachDiscoveryStale
        expr: max by (job, target) (reach_discovery_stale) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Look-ups for {{ $labels.target }} fail, so its last known endpoints are in use.

      - alert: ReachReloadFailed
        expr: min by (job) (reach_config_last_reload_successful) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The configuration has mistakes and is not in use. The next restart will fail.

      - alert: ReachRestartNeeded
        expr: max by (job) (reach_config_restart_needed) == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: A changed setting waits for a restart.

      - alert: ReachCertificateExpiring
        expr: min by (job, target, kind) (reach_certificate_remaining_seconds) < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} certificate of {{ $labels.target }} expires within 14 days.

      - alert: ReachAuditRecordsLost
        expr: sum by (job) (increase(reach_audit_lost_records_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Calls are missing from the audit trail. Check the disk of state_dir.
