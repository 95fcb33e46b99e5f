"""HTTP: the one transport, the relay that passes requests through, and translation to JSON, query and form."""
