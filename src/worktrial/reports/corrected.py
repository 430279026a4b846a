"""Which trials a judge graded, which of people's labels may correct it, and the corrected rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from worktrial.core.errors import first_few
from worktrial.core.records import PASS_MARK
from worktrial.core.units import plural
from worktrial.reports.tally import Tally, numbered
from worktrial.stats.arrays import Floats, Ints
from worktrial.stats.correction import Uncertainty, correct, looks_random, random_start

MIN_LABELS = 10  # Of each system, before a report goes by them.
_MAX_BENCHMARKS = 20


@dataclass(frozen=True)
class JudgedTrials:
    """Those of one system. Each array has an item for each."""

    rows: Ints
    labelled: Floats
    drawn: Floats  # Labelled, as part of a random sample.
    has_order: bool  # It is known in which order they should be labelled.

    @property
    def is_enough(self) -> bool:
        return bool(self.drawn.sum() >= min(MIN_LABELS, len(self.rows)))


class Correction:
    """It `applies` to all of a tally's systems or to none: the two kinds of score do not mix."""

    def __init__(self, tally: Tally) -> None:
        self.as_judged, frame = tally, tally.frame
        self.judged: dict[str, JudgedTrials] = {}
        if frame["human_score"].count() or frame["deterministic"].eq(False).any():
            self._units = tally.task_of_row
            if tally.group_of_task is not None:
                self._units = tally.group_of_task[self._units]
            self.judged = dict(self._judged_trials())
        self.applies = bool(self.judged) and all(own.is_enough for own in self.judged.values())

    def _judged_trials(self) -> Iterator[tuple[str, JudgedTrials]]:
        # A table does not say who graded. One that has people's scores is a judge's.
        people = pl.col("human_score").filter(pl.col("deterministic").ne_missing(True))
        is_judged = ~pl.col("deterministic").fill_null(people.count() == 0)
        rows = self.as_judged.frame.with_columns(row=pl.int_range(pl.len()))
        rows = rows.filter(is_judged, pl.col("score").is_not_null()).sort("label_order", "row")
        columns = ("row", "system", "benchmark", "score", "human_score", "label_order")
        for (system,), own in sorted(
            rows.select(columns).partition_by("system", as_dict=True).items()
        ):
            places, labelled = own["row"].to_numpy(), own["human_score"].is_not_null().to_numpy()
            ordered, drawn = own["label_order"].is_not_null().to_numpy(), labelled.copy()
            drawn[ordered] &= np.arange(ordered.sum()) < random_start(labelled[ordered])
            if not (has_order := bool(ordered.all())):
                benchmarks = numbered(own["benchmark"])
                kinds = benchmarks == np.unique(benchmarks)[:_MAX_BENCHMARKS, None]
                traits = np.vstack([own["score"].to_numpy(), ordered, kinds])
                drawn &= looks_random(drawn, traits, self._units[places])
            yield system, JudgedTrials(places, labelled, drawn, has_order)

    @cached_property
    def weights(self) -> Floats:
        """Each graded row's share of its system's score, which is a mean of task means."""
        tally = self.as_judged
        tasks = np.bincount(tally.system, tally.scores.counts > 0)[tally.system_of_row]
        shares: Floats = 1 / np.maximum(tasks * tally.scores.counts[tally.cell_of_row], 1)
        return shares

    def _corrected(
        self, judge: pl.Series, people: pl.Series
    ) -> tuple[Floats, dict[str, Uncertainty]]:
        values, labels = (each.cast(pl.Float64).to_numpy(writable=True) for each in (judge, people))
        uncertainties = dict.fromkeys(self.as_judged.systems, Uncertainty())
        for system, own in self.judged.items():
            if own.drawn.any():
                sample = np.where(own.drawn, labels[own.rows], np.nan)
                values[own.rows], uncertainties[system] = correct(
                    values[own.rows], sample, self.weights[own.rows], self._units[own.rows]
                )
        return values, uncertainties

    @cached_property
    def scores(self) -> tuple[Floats, dict[str, Uncertainty]]:
        """For each row and for each system. Those of a system with no sample stay the judge's."""
        frame = self.as_judged.frame
        return self._corrected(frame["score"], frame["human_score"])

    @cached_property
    def passes(self) -> tuple[Floats, dict[str, Uncertainty]]:
        frame = self.as_judged.frame
        return self._corrected(frame["passed"], frame["human_score"] > PASS_MARK)

    @cached_property
    def tally(self) -> Tally:
        """With predictions of people's scores, which mean something only in a system's mean."""
        score, passed = (
            pl.Series(each[0], nan_to_null=True) for each in (self.scores, self.passes)
        )
        return self.as_judged.with_scores(score, passed)

    def warnings(self) -> Iterator[str]:
        counts = {name: int(own.drawn.sum()) for name, own in self.judged.items()}
        if self.applies:
            told = [f"{n} ({counts[n]:,} of {len(own.rows):,})" for n, own in self.judged.items()]
            ordered = all(own.has_order for own in self.judged.values())
            trusted = "" if ordered else ", which are taken to be a random sample"
            yield (
                "Scores are corrected, to what people would have given. They labelled trials of "
                f"{first_few(told, 6)}{trusted}. Figures for single tasks are still the judge's. "
                "`worktrial analyze judge` says more."
            )
        elif any(counts.values()):
            few = [f"{n} has {counts[n]}" for n, own in self.judged.items() if not own.is_enough]
            yield (
                "Reports give the judge's scores, which may be far from people's. To correct them "
                f"takes {MIN_LABELS} random labels for each system, and {first_few(few, 6)}. "
                f"{self._how_to_label()}"
            )
        elif self.judged:
            yield (
                "The judge is unchecked, so its scores may be far from what people would give, "
                f"and no interval allows for that. {self._how_to_label()}"
            )
        yield from self.of_unused_labels()

    def _how_to_label(self) -> str:
        if any(own.has_order for own in self.judged.values()):
            return "Label a sample with `worktrial label RUN`."
        return "Give people's scores of a random sample in a table's `human_score` column."

    def of_unused_labels(self) -> Iterator[str]:
        for has_order, why in (
            (
                True,
                "They come after trials that were skipped or added since, which `worktrial label "
                "RUN` will show.",
            ),
            (
                False,
                "Their trials differ from the rest in score, source or benchmark, beyond chance.",
            ),
        ):
            unused = {
                name: int((own.labelled & ~own.drawn).sum())
                for name, own in self.judged.items()
                if own.has_order == has_order
            }
            if told := [f"{plural(count, 'label')} of {n}" for n, count in unused.items() if count]:
                yield f"Not a random sample, and so not used to correct: {first_few(told)}. {why}"
