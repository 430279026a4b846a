"""The flag that the `ray` executor adds to `run`."""

from worktrial.plugins.cli import Flag

ADDRESS = Flag(("run",), "ADDRESS", "The cluster's head ($RAY_ADDRESS).")
