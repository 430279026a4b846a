"""What each browser has been shown that would tell a blind reviewer who is who.

It is kept in the cache, as it must outlast the viewer, and looking at a run must not change it.
"""

import contextlib
import os
from collections import defaultdict
from datetime import datetime
from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.places import cache_folder, private_cache
from worktrial.core.records import now
from worktrial.store.reviews import Versioned, add_lines, lines_in


class Sight(Versioned):
    time: datetime
    what: str  # A key of `WHY_NOT_BLIND`.
    run: str = ""  # Its id.
    trial: str = ""


class Seen:
    def __init__(self) -> None:
        self._folder = f"seen-{os.geteuid()}"
        self._unstored: dict[str, list[Sight]] = defaultdict(list)
        self._noted: dict[str, set[tuple[str, str, str]]] = defaultdict(set)

    def note(self, browser: str, what: str, run: str = "", trial: str = "") -> None:
        """Once between two steps of a review, since a live page is fetched every second."""
        if (what, run, trial) in self._noted[browser]:
            return
        self._noted[browser].add((what, run, trial))
        sight = Sight(time=now(), what=what, run=run, trial=trial)
        try:
            private_cache(self._folder)
            add_lines(self._path(browser), [sight], "pages")
        except InputError:
            self._unstored[browser].append(sight)

    def renew(self, browser: str) -> None:
        self._noted.pop(browser, None)

    def by(self, browser: str) -> list[Sight]:
        stored = []
        with contextlib.suppress(OSError):
            stored = lines_in(self._path(browser), Sight, "pages")
        return stored + self._unstored.get(browser, [])

    def _path(self, browser: str) -> Path:
        return cache_folder() / self._folder / f"{browser}.jsonl"
