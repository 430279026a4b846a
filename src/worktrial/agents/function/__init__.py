"""The `python` harness: a function of the user's as the agent."""
