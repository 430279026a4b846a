"""Reads text, values, tables and documents as people and programs really save them."""
