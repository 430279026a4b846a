"""The `evaluator` commands, and what they print."""
