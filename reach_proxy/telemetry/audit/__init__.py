"""The audit trail: its file, the sink that fills it, the queries that read it, and what is drawn from them."""
