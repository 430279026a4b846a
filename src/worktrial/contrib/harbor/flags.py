"""The flag that Harbor's tasks add to worktrial's commands."""

from worktrial.plugins.cli import Flag

BASE_IMAGE = Flag(("run", "task check"), "NAME=OTHER", "For Harbor's tasks: OTHER stands for NAME.")
