"""Reads the results of Terminal-Bench 1."""
