"""Frozen types, protocols and errors, and the small helpers that every layer needs."""
