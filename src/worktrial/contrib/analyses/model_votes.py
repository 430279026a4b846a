"""How far a model's votes can be trusted: against people's, and for position and length."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from worktrial.plugins import Table
from worktrial.plugins.records import Record
from worktrial.plugins.results import (
    SCRIPTED,
    Interval,
    ModelVote,
    RunVotes,
    interval_of_difference,
    interval_over_tasks,
    share_for_left,
    span,
)
from worktrial.plugins.text import plural

Cast = tuple[ModelVote, int, int]  # With the rows of its two trials.
_Sample = list[tuple[float, str]]  # A value for each pair, with its task.


class Share(Record):
    share: float
    interval: Interval  # The pairs of one task go together in it.
    pairs: int
    tasks: int


class Voter(Record):
    """In each share a tie counts as half, so that one half is chance, or no bias."""

    judge: str
    pairs: int
    forfeits: int  # Of those: lost by work on which the model could not vote.
    missing: int  # Besides those.
    partly_shown: int  # Pairs with a file or a page that it could not be shown.
    scripted: bool
    agreement: Share | None  # Its votes for the side that people preferred.
    first: Share | None  # For the work that it was shown first.
    longer: Share | None
    people_longer: Share | None
    length_bias: Share | None  # Its share for the longer work less people's, on the same pairs.


def voter_of(judge: str, cast: Sequence[Cast], votes: RunVotes) -> Voter:
    people: dict[tuple[int, int], list[float]] = defaultdict(list)
    for by_person, left, right in votes.blind():
        people[left, right].append(share_for_left(by_person.choice))
        people[right, left].append(1 - share_for_left(by_person.choice))
    samples: dict[str, _Sample] = defaultdict(list)
    for vote, left, right in cast:
        theirs = fmean(people[left, right]) if people[left, right] else None
        for name, value in _measures(vote, theirs).items():
            samples[name].append((value, vote.task))
    missing = sum(vote.for_left is None for vote, _, _ in cast)
    return Voter(
        judge=judge,
        pairs=len(cast) - missing,
        forfeits=sum(vote.forfeit is not None for vote, _, _ in cast),
        missing=missing,
        partly_shown=sum(bool(vote.not_shown) for vote, _, _ in cast),
        scripted=cast[0][0].scripted,
        **{name: _share(name, samples[name]) for name in _MEASURES},
    )


def _measures(vote: ModelVote, people: float | None) -> dict[str, float]:
    """`people` is their share for the left, if they voted."""
    found, own = {}, vote.for_left
    if own is not None and people not in (None, 0.5):
        found["agreement"] = own if (people or 0) > 0.5 else 1 - own
    if own is None or not vote.ballots:
        return found
    left_first, right_first = (share_for_left(ballot.choice) for ballot in vote.ballots)
    found["first"] = (left_first + 1 - right_first) / 2
    if lead := vote.lengths[0] - vote.lengths[1]:
        found["longer"] = own if lead > 0 else 1 - own
        if people is not None:
            found["people_longer"] = people if lead > 0 else 1 - people
            found["length_bias"] = found["longer"] - found["people_longer"]
    return found


def _share(name: str, sample: _Sample) -> Share | None:
    if not sample:
        return None
    values, tasks = (np.array(column) for column in zip(*sample, strict=True))
    bounds = interval_of_difference if name == "length_bias" else interval_over_tasks
    return Share(
        share=values.mean(), interval=bounds(values, tasks), pairs=len(values), tasks=len({*tasks})
    )


_MEASURES = {
    "agreement": "Votes for the side that people preferred",
    "first": "Votes for the work shown first",
    "longer": "Votes for the longer work",
    "people_longer": "People's votes for the longer work",
    "length_bias": "Likes length more than people do, by",
}


def table_of(voter: Voter) -> Table:
    rows = []
    for name, words in _MEASURES.items():
        form = "{:+.0%}".format if name == "length_bias" else "{:.0%}".format
        if found := getattr(voter, name):
            counts = f"{found.pairs:,}", f"{found.tasks:,}"
            rows.append([words, form(found.share), span(found.interval, form), *counts])
        else:
            rows.append([words, "unknown", "", "0", "0"])
    note = "A tie counts as half, so 50% is chance. Longer work may really be better."
    return Table(["Measure", ">Share", "=95%", ">Pairs", ">Tasks"], rows, voter.judge, note)


def warnings_of(voter: Voter) -> list[str]:
    name, agreement, bias = voter.judge, voter.agreement, voter.length_bias
    first = voter.first.interval if voter.first else (0, 1)
    said = {
        f"{SCRIPTED}: {name}.": voter.scripted,
        f"{name} is unchecked: people have preferred a side in none of its pairs. Open Review in "
        "`worktrial view`, and then use `worktrial vote` again.": not agreement,
        f"{name} is not shown to agree with people more than chance would.": (
            agreement and agreement.interval[0] <= 0.5
        ),
        f"{name} is swayed by the order. Asking in both orders turns such votes into ties.": (
            not first[0] <= 0.5 <= first[1]
        ),
        f"{name} differs from people in its liking for length.": (
            bias and not bias.interval[0] <= 0 <= bias.interval[1]
        ),
        f"{name}: {plural(voter.forfeits, 'pair')} lost by work that it could not vote on.": (
            voter.forfeits
        ),
        f"{name} was not shown all of the work in {plural(voter.partly_shown, 'pair')}.": (
            voter.partly_shown
        ),
        f"{name}: no vote on {plural(voter.missing, 'pair')}. Use `worktrial vote` again.": (
            voter.missing
        ),
    }
    return [words for words, applies in said.items() if applies]
