"""Which route serves a call, and with what params."""
