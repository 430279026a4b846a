"""Parses arguments, calls one function, prints. Heavy imports wait until a command runs."""
