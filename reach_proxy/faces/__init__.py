"""The ways in. A face turns its wire format into a `Call` and the `Result` back, and holds no policy."""
