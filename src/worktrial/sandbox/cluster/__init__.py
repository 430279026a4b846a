"""Boots another provider's machines on the nodes of a Ray cluster."""
