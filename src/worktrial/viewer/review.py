"""Blind review. Who made which deliverable stays in this process: a page has only a random id."""

import random
import re
import secrets
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path, PurePosixPath

from worktrial.core.conversation import SEALED_FOLDER
from worktrial.core.errors import InputError
from worktrial.core.records import now
from worktrial.reports.votes import HIDDEN, names_pattern
from worktrial.store.reviews import Choice, Side, Vote, add_vote
from worktrial.viewer.catalog import Catalog
from worktrial.viewer.files import file_within, list_files
from worktrial.viewer.links import NotFound
from worktrial.viewer.previews import Preview, preview_of
from worktrial.viewer.trial_details import TrialDetails

SIDES = ("left", "right")
MAX_FILES = 12
_MAX_ISSUED, _MAX_RIVALS, _BATCH = 200, 200, 500

_Rows = tuple[int, int]


@dataclass(frozen=True)
class BlindFile:
    number: int
    name: str
    size: int
    preview: Preview


@dataclass
class BlindPair:
    sides: tuple[TrialDetails, TrialDetails]
    names: re.Pattern[str]
    issued: float = field(default_factory=time.monotonic)
    voted: bool = False

    def hide(self, text: str) -> str:
        return self.names.sub(HIDDEN, text)

    @property
    def instruction(self) -> str:
        """One system may have been told more, such as how to submit, which would mark it."""
        told = (one.detail.conversation or one.detail for one in self.sides)
        return self.hide(min((each.instruction or "" for each in told), key=len))

    def _folder(self, side: str) -> Path | None:
        if side not in SIDES:
            raise NotFound("A pair has a left and a right side, and no other.")
        return self.sides[SIDES.index(side)].detail.deliverables

    def _sizes(self, side: str) -> dict[str, int]:
        """Without what the conversation shows already."""
        sizes = list_files(self._folder(side)).sizes
        own = f"{SEALED_FOLDER}/"
        return {
            n: s for n, s in sizes.items() if not (self.sides[0].converses and n.startswith(own))
        }

    def files(self, side: str) -> tuple[list[BlindFile], int]:
        """The first few, and how many more there are."""
        folder = self._folder(side)
        sizes = list(self._sizes(side).items())
        shown = [
            BlindFile(
                n, self.hide(name), size, preview_of(file_within(folder, name), name, self.hide)
            )
            for n, (name, size) in enumerate(sizes[:MAX_FILES], 1)
        ]
        return shown, len(sizes) - len(shown)

    def file(self, side: str, number: int) -> tuple[Path, str]:
        """With a name that says nothing but its kind."""
        folder, names = self._folder(side), list(self._sizes(side))
        if not 1 <= number <= len(names):
            raise NotFound("This side has no such file.")
        suffix = PurePosixPath(self.hide(names[number - 1])).suffix
        return file_within(folder, names[number - 1]), f"{side}-{number}{suffix}"


class Review:
    def __init__(self) -> None:
        self._issued: dict[str, BlindPair] = {}
        self._lock = threading.Lock()
        self._random = random.SystemRandom()

    def issue(self, catalog: Catalog) -> str | None:
        """The id of a pair that has no vote, of the two systems that have met least."""
        voted = [(left, right) for _, left, right in catalog.votes]
        seen = set(map(frozenset, voted))
        systems = catalog.tally.system_of_row
        met = Counter(frozenset(systems[list(pair)]) for pair in voted)
        for pairs in self._pairs(catalog):
            self._random.shuffle(pairs)
            pairs.sort(key=lambda pair: met[frozenset((systems[pair[0]], systems[pair[1]]))])
            for pair in (pair for pair in pairs if frozenset(pair) not in seen):
                trials = catalog.trials(self._random.sample(pair, 2))
                left, right = (TrialDetails(catalog, trial) for trial in trials)
                folders = (left.detail.deliverables, right.detail.deliverables)
                if not (left.damage or right.damage) and any(list_files(f).sizes for f in folders):
                    return self._keep(BlindPair((left, right), names_in(catalog)))
        return None

    def _pairs(self, catalog: Catalog) -> Iterator[list[_Rows]]:
        """In batches, from a task at random onwards, as a large run has millions."""
        groups, systems = rivals_in(catalog), catalog.tally.system_of_row
        start, pairs = self._random.randrange(len(groups)), list[_Rows]()
        for rows in groups[start:] + groups[:start]:
            some = self._random.sample(rows, min(len(rows), _MAX_RIVALS))
            pairs += [(a, b) for a, b in combinations(some, 2) if systems[a] != systems[b]]
            if len(pairs) >= _BATCH:
                yield pairs
                pairs = []
        yield pairs

    def _keep(self, pair: BlindPair) -> str:
        name = secrets.token_hex(12)
        with self._lock:
            self._issued[name] = pair
            if len(self._issued) > _MAX_ISSUED:
                del self._issued[next(iter(self._issued))]
        return name

    def pair(self, name: str) -> BlindPair:
        if (pair := self._issued.get(name)) is None:
            raise NotFound("This pair was dealt by a viewer that has closed. Open Review again.")
        return pair

    def vote(self, name: str, choice: Choice, seconds: float | None, reviewer: str) -> None:
        """`seconds` is the browser's count, which leaves out time spent in other tabs."""
        pair = self.pair(name)
        elapsed = time.monotonic() - pair.issued
        left, right = pair.sides
        assert left.stored is not None
        vote = Vote(
            time=now(),
            task=left.stored.record.task,
            left=_side(left),
            right=_side(right),
            choice=choice,
            seconds=round(seconds if seconds and 0 < seconds < elapsed else elapsed, 1),
            reviewer=" ".join(reviewer.split())[:80] or None,
        )
        with self._lock:
            if not pair.voted:  # A second click, or the Back button, casts no second vote.
                add_vote(left.stored.run, vote)
                pair.voted = True


def rivals_in(catalog: Catalog) -> list[list[int]]:
    """The graded trials of each task of each run, where they are of several systems."""

    def work() -> list[list[int]]:
        groups: dict[object, list[int]] = defaultdict(list)
        for row, trial in enumerate(catalog.loaded.from_runs):
            if trial.result.score is not None:
                groups[trial.stored.run.path, trial.stored.record.task_key].append(row)
        systems = catalog.tally.system_of_row
        return [rows for rows in groups.values() if len(set(systems[rows])) > 1]

    return catalog.memo.get("rivals", work)


def _side(details: TrialDetails) -> Side:
    sealed = details.last_try and details.last_try.submission
    if not (sealed and details.stored):
        raise InputError("One of these trials has lost its record. Open Review for another pair.")
    trial = details.stored.record
    return Side(
        trial=trial.id, system=trial.system, submission_digest=sealed.digest, files=sealed.files
    )


def names_in(catalog: Catalog) -> re.Pattern[str]:
    def work() -> re.Pattern[str]:
        return names_pattern(catalog.systems, catalog.frame["model"].drop_nulls().unique())

    return catalog.memo.get("names", work)
