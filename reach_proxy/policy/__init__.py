"""Who may do what, how often, and at most once."""
