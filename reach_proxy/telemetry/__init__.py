"""What the gateway says about its calls: log lines, metrics, spans and the audit trail."""
