"""The flag that the `ray` executor adds to `run`."""

from worktrial.core.flag import Flag

ADDRESS = Flag(("run",), "ADDRESS", "The cluster's head ($RAY_ADDRESS).")
