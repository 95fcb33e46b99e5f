"""Coverage-guided fuzzing of the parsers that we wrote, and of the tools face."""
