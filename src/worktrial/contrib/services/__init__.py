"""Agents that are services: the harnesses `http` and `a2a`, and a receiver for their spans."""
