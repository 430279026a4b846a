"""The checks, and how their scores make a grade."""
