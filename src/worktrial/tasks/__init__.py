"""Turns each task format into a `Task`."""
