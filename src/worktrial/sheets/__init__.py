"""Reads tables and numbers as people really save them."""
