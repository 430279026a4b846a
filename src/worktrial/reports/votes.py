"""The votes of blind review, matched with the trials that they are about."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from worktrial.core.records import Record
from worktrial.core.units import plural
from worktrial.results.sources import Loaded
from worktrial.stats.agreement import agreement_among
from worktrial.stats.scores import Interval
from worktrial.store.model_votes import ModelVote, model_votes_in, share_for_left
from worktrial.store.reviews import Vote, votes_in
from worktrial.store.run import RunFolder

Cast = TypeVar("Cast", Vote, ModelVote)
Matched = tuple[Vote, int, int]  # With the rows of its left and its right.


class RunVotes:
    """The runs' votes, with the rows of each one's two trials. They are read afresh each time."""

    def __init__(self, loaded: Loaded) -> None:
        trials = loaded.from_runs
        self.runs = trials.runs
        self.copies: dict[str, list[RunFolder]] = {}  # By the id of the run.
        for run in self.runs:
            self.copies.setdefault(run.id, []).append(run)
        keys = trials.rows.select(trials.run_ids, "trial").iter_rows()
        self.rows = {key: row for row, key in enumerate(keys)}

    def __iter__(self) -> Iterator[Matched]:
        """People's that stand."""
        return self.by_people()

    def by_people(self, undone: bool = False) -> Iterator[Matched]:
        for run_id, copies in self.copies.items():
            yield from self._matched(run_id, votes_in(*copies, undone=undone))

    def blind(self) -> list[Matched]:
        return blind_among(self)

    def by_model(self) -> dict[str, list[tuple[ModelVote, int, int]]]:
        """One model under other settings is another voter, and is named MODEL#DIGEST."""
        voters: dict[str, dict[str, list[tuple[ModelVote, int, int]]]] = {}
        for run_id, copies in self.copies.items():
            for cast in self._matched(run_id, (v for run in copies for v in model_votes_in(run))):
                own = voters.setdefault(cast[0].judge, {})
                own.setdefault(cast[0].judge_digest, []).append(cast)
        return {
            name + f"#{digest[:6]}" * (len(own) > 1): votes
            for name, own in voters.items()
            for digest, votes in own.items()
        }

    def _matched(self, run_id: str, votes: Iterable[Cast]) -> Iterator[tuple[Cast, int, int]]:
        """Each once, though two copies of a run hold it, and none on trials that were dropped."""
        for vote in dict.fromkeys(votes):
            left, right = (self.rows.get((run_id, side.trial)) for side in (vote.left, vote.right))
            if left is not None and right is not None:
                yield vote, left, right


def blind_among(votes: Iterable[Matched]) -> list[Matched]:
    return [cast for cast in votes if not cast[0].not_blind]


def votes_by_pair(votes: Iterable[Matched]) -> dict[tuple[int, int], list[tuple[Vote, float]]]:
    """By the two rows in order, each vote with its share for the first of them."""
    pairs = defaultdict(list)
    for vote, left, right in votes:
        share = share_for_left(vote.choice)
        pairs[min(left, right), max(left, right)].append(
            (vote, share if left < right else 1 - share)
        )
    return dict(pairs)


class ReviewerAgreement(Record):
    """How often two reviewers of a pair give the same verdict, of which a tie is one."""

    agreement: float
    agreement_interval: Interval
    kappa: float | None  # 1 is full agreement, and 0 what chance gives. None if all were ties.
    pairs: int
    tasks: int
    reviewers: int

    def in_words(self) -> str:
        low, high = self.agreement_interval
        return (
            f"Two reviewers of a pair agree {self.agreement:.0%} of the time (95% interval "
            f"{low:.0%} to {high:.0%}), on {plural(self.pairs, 'pair')} from "
            f"{plural(self.tasks, 'task')}, among {self.reviewers:,} reviewers."
        ) + ("" if self.kappa is None else f" Kappa is {self.kappa:.2f}, where 0 is chance.")


def agreement_of_reviewers(votes: Iterable[Matched]) -> ReviewerAgreement | None:
    """None unless a pair has had two reviewers."""
    counts, tasks, reviewers = [], [], set[object]()
    for own in votes_by_pair(votes).values():
        if len(shares := {vote.voter: share for vote, share in own}) > 1:
            counts.append([[*shares.values()].count(share) for share in (0, 0.5, 1)])
            tasks.append(own[0][0].task)
            reviewers.update(shares)
    if not counts:
        return None
    agreement, interval, kappa = agreement_among(counts, tasks, mirrored=True)
    return ReviewerAgreement(
        agreement=agreement,
        agreement_interval=interval,
        kappa=kappa,
        pairs=len(counts),
        tasks=len(set(tasks)),
        reviewers=len(reviewers),
    )
