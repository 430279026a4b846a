"""What the adapters share when they configure an agent, and read what it prints."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any, Literal

from worktrial.plugins import Sandbox

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

# How long an agent waits for a bridge's tool or for its model. The trial's limit is the real one.
PATIENCE_SECONDS = 30 * 60
PATIENCE_MS = 1000 * PATIENCE_SECONDS


def events_in(printed: str) -> Iterator[dict[str, Any]]:
    """The lines that are JSON objects."""
    for line in printed.split("\n"):
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(line), dict):
                yield event


async def write_at_home(sandbox: Sandbox, name: str, text: str) -> str:
    """Write a file outside the workspace, so that it is never submitted. Returns its path."""
    path = f"{sandbox.machine.env['HOME']}/{name}"
    await sandbox.files.make_folder(path.rpartition("/")[0])
    await sandbox.files.write(path, text.encode())
    return path
