"""What blind review of a run gives the analyses: votes to `ratings`, and times to `value`."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

import polars as pl

from worktrial.core.errors import InputError
from worktrial.reports.analyses.value import TIMED_REVIEW
from worktrial.results.columns import VOTES
from worktrial.results.sources import Loaded, without_skipped
from worktrial.store.reviews import Vote, votes_in

_QUICKEST_REVIEW = 5  # Seconds. In less, nobody has read anything.


class Ballots:
    """The runs' votes, with the rows of each one's two trials. They are read afresh each time."""

    def __init__(self, loaded: Loaded) -> None:
        runs = {trial.stored.run.path: trial.stored.run for trial in loaded.from_runs}
        self.runs = list(runs.values())
        self._ids = {run.path: run.id for run in self.runs}
        self._rows = {
            (self._ids[trial.stored.run.path], trial.result.trial): row
            for row, trial in enumerate(loaded.from_runs)
        }

    def __iter__(self) -> Iterator[tuple[Vote, int, int]]:
        """Each once, though two copies of a run hold it, and none on trials that were dropped."""
        cast = ((self._ids[run.path], vote) for run in self.runs for vote in votes_in(run))
        for run_id, vote in dict.fromkeys(cast):
            left, right = (self._rows.get((run_id, side.trial)) for side in (vote.left, vote.right))
            if left is not None and right is not None:
                yield vote, left, right


def votes_of(loaded: Loaded) -> pl.DataFrame:
    """A table of votes as it is, or else the votes that are stored with the runs."""
    if not loaded.from_runs:
        return loaded.frame
    rows = []
    for vote, left, right in Ballots(loaded):
        a, b = loaded.from_runs[left].result, loaded.from_runs[right].result
        outcome = [vote.choice == choice for choice in ("left", "right", "tie")]
        rows.append((None, a.system, b.system, *map(float, outcome), a.scripted, b.scripted))
    if not rows:
        raise InputError(
            "ratings need votes, and nobody has voted on these trials. Open Review in "
            "`worktrial view`, or use `worktrial analyze bayes` on the scores."
        )
    schema = pl.Schema([*VOTES.items(), ("scripted_a", pl.Boolean()), ("scripted_b", pl.Boolean())])
    return pl.DataFrame(rows, schema=schema, orient="row")


def with_review_times(loaded: Loaded) -> pl.DataFrame:
    """The trials that count, with how long each took to review if anybody has."""
    minutes: dict[int, list[float]] = defaultdict(list)
    for vote, left, right in Ballots(loaded):
        if vote.seconds < _QUICKEST_REVIEW:
            continue
        # The time is shared by the sides that left something to read.
        read = [row for row, side in ((left, vote.left), (right, vote.right)) if side.files]
        for row in (left, right):
            minutes[row].append(vote.seconds / 60 / len(read) if row in read else 0)
    frame = loaded.trials()
    if minutes:
        timed = pl.repeat(None, frame.height, dtype=pl.Float64, eager=True)
        rows = sorted(minutes)
        timed.scatter(rows, [fmean(minutes[row]) for row in rows])
        frame = frame.with_columns(timed.alias(TIMED_REVIEW))
    return without_skipped(frame)[0]
