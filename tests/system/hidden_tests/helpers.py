"""Agents that hand in a module."""

import shlex

from support import command


def hands_in(name, code, file="fees.py"):
    return command(f"printf %s {shlex.quote(code)} > output/{file}", name)
