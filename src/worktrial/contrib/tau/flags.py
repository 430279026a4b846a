"""The flags that τ-bench's tasks add to worktrial's commands."""

from worktrial.plugins.cli import Flag

_COMMANDS = ("run", "task list", "task check")
DOMAIN = Flag(_COMMANDS, "NAME", "Of a τ-bench checkout, take this domain, such as airline.")
SPLIT = Flag(_COMMANDS, "NAME", "Of a τ-bench checkout, take this split, such as train.")
