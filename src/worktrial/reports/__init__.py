"""Turns results into what people read."""
