"""Reads results, whatever made them, into one table."""
