"""The votes of blind review, matched with the trials that they are about."""

from collections.abc import Iterator

from worktrial.results.sources import Loaded
from worktrial.store.reviews import Vote, votes_in


class RunVotes:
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
