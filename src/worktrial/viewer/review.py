"""Blind review: which pair a reviewer is dealt, and their votes. The run holds all its state."""

import random
import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain, combinations
from typing import TYPE_CHECKING

import polars as pl

from worktrial.core.records import now
from worktrial.reports.votes import Matched, blind_among, votes_by_pair
from worktrial.store.reviews import WHY_NOT_BLIND, Choice, Undo, Vote, add_vote
from worktrial.viewer.catalog import Catalog
from worktrial.viewer.review_seen import Seen, Sight

if TYPE_CHECKING:  # It needs the pages of files, and they need the site, which holds a `Review`.
    from worktrial.viewer.review_pair import BlindPair

BROWSER_ID = re.compile(r"[0-9a-f]{24}")
_MAX_RIVALS, _BATCH = 200, 500
_SHARED = 1 / 3  # Of a reviewer's votes, those that are to be on pairs that another has judged.
_random = random.SystemRandom()

Rows = tuple[int, int]  # In order.


class Review:
    """What one viewer's reviewers share."""

    def __init__(self) -> None:
        self.seen, self.lock = Seen(), threading.Lock()


@dataclass(frozen=True)
class Reviewer:
    """One person, during one request. Without a name, they are known by their browser."""

    review: Review
    catalog: Catalog
    name: str
    browser: str

    def _owns(self, vote: Vote) -> bool:
        """Those cast in this browser before a name was given stay theirs."""
        if vote.reviewer:
            return vote.reviewer.casefold() == self.name.casefold()
        return vote.browser == self.browser or not (vote.browser or self.name)

    @cached_property
    def everyones(self) -> list[Matched]:
        return list(self.catalog.votes)

    @property
    def blind(self) -> list[Matched]:
        """Of everyone's."""
        return blind_among(self.everyones)

    @cached_property
    def votes(self) -> list[Matched]:
        own = (cast for cast in self.everyones if self._owns(cast[0]))
        return sorted(own, key=lambda cast: cast[0].time)

    @cached_property
    def _ever_cast(self) -> list[Vote]:
        return [
            vote for vote, _, _ in self.catalog.votes.by_people(undone=True) if self._owns(vote)
        ]

    @cached_property
    def _sights(self) -> list[Sight]:
        browsers = {self.browser, *(vote.browser or "" for vote in self._ever_cast)}
        return [
            s for each in filter(BROWSER_ID.fullmatch, browsers) for s in self.review.seen.by(each)
        ]

    def vote_on(self, pair: "BlindPair", ticket: str) -> Vote | None:
        """Going back and giving another name makes nobody a second reviewer."""
        return next(
            (
                vote
                for vote, *rows in self.everyones
                if set(rows) == set(pair.rows)
                and (self._owns(vote) or (vote.ticket, vote.browser) == (ticket, self.browser))
            ),
            None,
        )

    def why_not_blind(self, pair: "BlindPair", until: datetime) -> tuple[str, ...]:
        run_id, trials = pair.stored[0].run.id, {stored.record.id for stored in pair.stored}
        began = min([pair.dealt, *(vote.time for vote in self._ever_cast)])
        found = {
            sight.what
            for sight in self._sights
            if sight.time <= until and sight.run in (run_id, "")
            if sight.trial in trials
            or (sight.what == "ratings" and sight.time > began)
            or (sight.what == "results" and sight.time > pair.dealt)
        }
        return tuple(why for why in WHY_NOT_BLIND if why in found)

    def candidates(self, skipped: Iterable[int] = ()) -> Iterator[list[int]]:
        """The pairs that they have not judged, in the order to deal them, with random sides."""
        self.review.seen.renew(self.browser)
        judged, done = votes_by_pair(self.everyones), votes_by_pair(self.votes).keys()
        rows = self.catalog.votes.rows
        known = {rows.get((sight.run, sight.trial)) for sight in self._sights}
        systems = self.catalog.tally.system_of_row
        met = Counter(frozenset(systems[list(pair)]) for pair in judged)

        def in_order(pairs: Iterable[Rows]) -> list[Rows]:
            """Work whose maker they know comes last, and systems that have met least first."""
            left = [pair for pair in pairs if pair not in done]
            _random.shuffle(left)
            return sorted(
                left,
                key=lambda pair: (
                    not known.isdisjoint(pair),
                    len(judged.get(pair, ())),
                    met[frozenset((systems[pair[0]], systems[pair[1]]))],
                ),
            )

        blind = votes_by_pair(self.blind)
        shared = [pair for pair in in_order(blind) if known.isdisjoint(pair)]
        is_due = sum(len(judged[pair]) > 1 for pair in done) <= _SHARED * len(done)
        skipped, put_off = set(skipped), []
        rest = chain.from_iterable(map(in_order, _pairs(self.catalog)))
        for pair in chain(shared if is_due and not skipped else (), rest):
            if set(pair) == skipped:
                put_off.append(list(pair))
            else:
                yield _random.sample(pair, 2)
        yield from put_off

    def vote(
        self, pair: "BlindPair", ticket: str, choice: Choice, seconds: float | None, waited: float
    ) -> bool:
        """False if they had voted on it, as after a second click or the Back button.

        `seconds` is the browser's count, which leaves out time spent in other tabs. It has held
        the vote for `waited` seconds, if the viewer was down.
        """
        with self.review.lock:
            if self.vote_on(pair, ticket):
                return False
            elapsed = max((now() - pair.dealt).total_seconds(), 0)
            cast = now() - timedelta(seconds=waited if 0 < waited < elapsed else 0)
            # A vote that was undone did most of the reading.
            read = max((v.seconds for v in self._ever_cast if v.ticket == ticket), default=0)
            vote = Vote(
                time=now(),
                task=pair.stored[0].record.task,
                left=pair.sides[0],
                right=pair.sides[1],
                choice=choice,
                seconds=round(
                    min(read + seconds, elapsed) if seconds and seconds > 0 else elapsed, 1
                ),
                reviewer=self.name or None,
                browser=self.browser,
                ticket=ticket,
                not_blind=self.why_not_blind(pair, cast),
            )
            add_vote(pair.stored[0].run, vote)
        self.review.seen.renew(self.browser)
        return True

    def undo(self, time: str) -> Matched | None:
        """Takes back their vote of that time, so that a second click takes back no other."""
        with self.review.lock:
            found = next((cast for cast in self.votes if cast[0].time.isoformat() == time), None)
            if found:
                run = self.catalog.loaded.from_runs[found[1]].stored.run
                add_vote(run, Undo(time=now(), undoes=found[0].time))
        return found


def _pairs(catalog: Catalog) -> Iterator[list[Rows]]:
    """In batches, from a task at random onwards, as a large run has millions."""
    groups, systems = rivals_in(catalog), catalog.tally.system_of_row
    start, pairs = _random.randrange(len(groups)), list[Rows]()
    for rows in groups[start:] + groups[:start]:
        some = sorted(_random.sample(rows, min(len(rows), _MAX_RIVALS)))
        pairs += [(a, b) for a, b in combinations(some, 2) if systems[a] != systems[b]]
        if len(pairs) >= _BATCH:
            yield pairs
            pairs = []
    yield pairs


def rivals_in(catalog: Catalog) -> list[list[int]]:
    """The graded trials of each task of each run, where they are of several systems."""

    def work() -> list[list[int]]:
        trials, task = catalog.loaded.from_runs, ("task", "variant", "seed")
        rows = trials.rows.select(trials.run_ids, *task, "system", "score").with_row_index()
        groups = rows.drop_nulls("score").group_by("run", *task, maintain_order=True)
        found = groups.agg("index", pl.n_unique("system"))
        return found.filter(pl.col("system") > 1)["index"].to_list()

    return catalog.memo.get("rivals", work)
