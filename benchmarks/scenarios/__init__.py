"""Each module here registers its rows with `harness.comparison` or `harness.measurement`."""
