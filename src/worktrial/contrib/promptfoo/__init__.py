"""Reads the results of promptfoo."""
