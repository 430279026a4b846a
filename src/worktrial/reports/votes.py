"""The votes of blind review, matched with the trials that they are about."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from worktrial.results.sources import Loaded
from worktrial.store.model_votes import ModelVote, model_votes_in
from worktrial.store.reviews import Vote, votes_in
from worktrial.store.run import RunFolder

Cast = TypeVar("Cast", Vote, ModelVote)
HIDDEN = "[hidden]"
_SHORTEST_NAME = 3  # Hiding a shorter one would spoil the text.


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
        """People's."""
        return self._matched(votes_in)

    def by_model(self) -> dict[str, list[tuple[ModelVote, int, int]]]:
        """One model under other settings is another voter, and is named MODEL#DIGEST."""
        voters: dict[str, dict[str, list[tuple[ModelVote, int, int]]]] = {}
        for cast in self._matched(model_votes_in):
            voters.setdefault(cast[0].judge, {}).setdefault(cast[0].judge_digest, []).append(cast)
        return {
            name + f"#{digest[:6]}" * (len(own) > 1): votes
            for name, own in voters.items()
            for digest, votes in own.items()
        }

    def _matched(
        self, read: Callable[[RunFolder], Iterable[Cast]]
    ) -> Iterator[tuple[Cast, int, int]]:
        """Each once, though two copies of a run hold it, and none on trials that were dropped."""
        cast = ((self._ids[run.path], vote) for run in self.runs for vote in read(run))
        for run_id, vote in dict.fromkeys(cast):
            left, right = (self._rows.get((run_id, side.trial)) for side in (vote.left, vote.right))
            if left is not None and right is not None:
                yield vote, left, right


def names_pattern(systems: Iterable[str], models: Iterable[str]) -> re.Pattern[str]:
    """Of every system and model, so that what is hidden does not tell which one wrote it."""
    names = {name.partition("#")[0] for name in systems}
    for model in models:
        names |= {model, model.rpartition("/")[2]}
    long = sorted((name for name in names if len(name) >= _SHORTEST_NAME), key=len, reverse=True)
    either = "|".join(map(re.escape, long)) or "(?!)"
    return re.compile(rf"(?<![^\W_])(?:{either})(?![^\W_])", re.IGNORECASE)
