"""Platforms that runtimes are brought to."""

from worktrial.core.sandbox import Platform
from worktrial.sandbox.runtime import this_host

OURS = this_host()[1]
LINUX = Platform("linux", "x86_64", "glibc 2.36", "/x/python3", "3.8", ("bash", "-c"), False)
