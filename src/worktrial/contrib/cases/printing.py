"""What `task import` says while it works, and at its end."""

import time
from collections.abc import Callable
from pathlib import Path

from worktrial.contrib.cases.importing import Imported
from worktrial.contrib.cases.personal import UNREAD
from worktrial.contrib.cases.screening import FLAG
from worktrial.plugins.cli import print_made, say
from worktrial.plugins.text import first_few, plural, shown

_EVERY = 3.0  # Seconds.


class Progress:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell, self._last = tell, time.monotonic()

    def __call__(self, doing: str, done: int, total: int) -> None:
        if done == total or time.monotonic() - self._last > _EVERY:
            self._tell(f"{doing}: {done:,} of {total:,}")
            self._last = time.monotonic()


def print_imported(imported: Imported, out: Path) -> None:
    for note in imported.notes:
        say(note, "dim")
    for file, count in imported.checks.items():
        say(f"{file} has the checks of {plural(count, 'task')}.")
    for split, count in imported.splits.items():
        say(f"{shown(out / split)}.txt lists {plural(count, 'task')}, for `run --tasks`.")
    _print_personal(imported)
    print_made(imported, out)


def _print_personal(imported: Imported) -> None:
    if kinds := dict.fromkeys(one.kind for one in imported.personal if one.kind != UNREAD):
        what = "what looks like personal data or secrets"
        if imported.is_replaced:
            say(f"Replaced {what}:", "bold")
        else:
            say(f"Found {what}. To keep it from a model's vendor, add {FLAG}.", "bold yellow")
    for kind in kinds:
        first, *_ = found = [one for one in imported.personal if one.kind == kind]
        cases = plural(len({one.case for one in found}), "case")
        say(f"  {kind}: in {cases}, such as {first.example} in {first.where} of {first.case}")
    if unread := [f"{one.where} of {one.case}" for one in imported.personal if one.kind == UNREAD]:
        say(f"Not wholly searched for personal data: {first_few(unread)}.", "yellow")
