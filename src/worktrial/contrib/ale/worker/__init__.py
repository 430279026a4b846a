"""Runs in a process of its own, beside a task's code. It imports the standard library only."""
