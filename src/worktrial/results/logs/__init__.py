"""Reads the logs that other tools write. None of those tools need be installed."""
