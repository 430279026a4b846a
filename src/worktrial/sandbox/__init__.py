"""Machines to run things in: one client, and thin providers below it."""
