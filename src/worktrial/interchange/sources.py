"""Turns any sources, run folders and tables alike, into one data frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from worktrial.core.errors import InputError, Problems, first_few, suggest
from worktrial.core.records import PASS_MARK
from worktrial.core.text import shown
from worktrial.core.units import plural
from worktrial.interchange.columns import TASK, TRIALS, VOTES
from worktrial.interchange.reading import Reading
from worktrial.interchange.runs import frame_of
from worktrial.interchange.tables import TableFile
from worktrial.store.results import TrialResult, load_results
from worktrial.store.run import RunFolder
from worktrial.store.stops import early_stops

_SET_APART = ("repeat", "variant", "seed", "feedback")  # Trials of one system on one task.

_SUMMARY = r"^((grand|sub)?totals?|average|mean|overall):?$"


@dataclass(frozen=True)
class Loaded:
    """`frame` has every column of `TRIALS`, then the sources' own; or it has those of `VOTES`.

    A task is a pair of `benchmark` and `task`, and either may be null. Rows from a run also have
    `submissions`, a list of `SubmissionResult`. `notices` tell how the sources were read.
    """

    frame: pl.DataFrame
    notices: list[str]
    from_runs: Sequence[TrialResult] = ()  # The frame's first rows, as the runs gave them.

    @property
    def is_votes(self) -> bool:
        return "system" not in self.frame.columns

    def trials(self) -> pl.DataFrame:
        if self.is_votes:
            raise InputError("these are votes, and not trials. Use `worktrial analyze ratings`.")
        return self.frame


def load_sources(
    sources: Sequence[Path | pl.DataFrame],
    reading: Reading | None = None,
    more_numbers: Sequence[str] = (),
) -> Loaded:
    """`more_numbers` names further roles, whose columns hold amounts, for a table that has them."""
    reading = reading or Reading()
    paths = list({each.resolve(): each for each in sources if isinstance(each, Path)}.values())
    if not sources:
        raise InputError("Give a run folder or a table of results.")
    problems = Problems()
    results, files = [], []
    if runs := [path for path in paths if path.is_dir()]:
        with problems.gathering():
            results = load_results(runs)
    for path in (path for path in paths if path not in runs):
        with problems.gathering():
            if not path.exists():
                raise InputError(f"{shown(path)}: not found. Give a run folder or a table.")
            files.append(TableFile(path, reading, more_numbers))
    problems.raise_if_any()
    files += [TableFile(f, reading, more_numbers) for f in sources if isinstance(f, pl.DataFrame)]

    if votes := [file for file in files if file.is_votes]:
        if runs or len(votes) < len(files):
            raise InputError(f"{votes[0].file}: holds votes, which cannot be mixed with trials.")
        frame = _joined([file.votes() for file in files], VOTES)
        return Loaded(_one_benchmark(frame, reading), [n for file in files for n in file.notices])

    notices = [
        f"{shown(path)}: {stop.in_words()}"
        for path in runs
        for stop in early_stops(RunFolder(path))
    ]
    frames = [frame_of(results)] if runs else []
    if files:
        frames.append(_table_trials(files, reading, notices))
    if runs and files and (both := set(frames[0]["system"]) & set(frames[1]["system"].unique())):
        notices.append(f"In both a run and a table, and pooled: {first_few(sorted(both))}.")
    frame = _one_benchmark(_joined(frames, TRIALS), reading)
    if reading.benchmark is not None:
        results = [r for r in results if r.labels.get("benchmark") == frame["benchmark"][0]]
    return Loaded(frame, [notice for file in files for notice in file.notices] + notices, results)


def without_skipped(frame: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
    """The trials that count, and how many each system was spared by an early stop."""
    skipped = frame["status"].eq_missing("skipped") & frame["score"].is_null()
    if not skipped.any():
        return frame, {}
    return frame.filter(~skipped), dict(frame["system"].filter(skipped).value_counts().rows())


def _joined(frames: list[pl.DataFrame], schema: pl.Schema) -> pl.DataFrame:
    return pl.concat([pl.DataFrame(schema=schema), *frames], how="diagonal")


def _table_trials(files: list[TableFile], reading: Reading, notices: list[str]) -> pl.DataFrame:
    parts = [file.trials() for file in files]
    frame = _joined(parts, TRIALS).with_columns(passed=pl.col("score") > PASS_MARK)
    for name in ("system", *TASK, "group"):
        notices.extend(_lookalikes(frame[name]))
    known = [name for name in TASK if frame[name].null_count() < frame.height]
    key = ["system", *known]
    if not known:
        return frame.with_columns(repeat=pl.col("repeat").fill_null(1))
    numbered = frame["repeat"].null_count() == 0
    same = [*key, *(name for name in _SET_APART if frame[name].count())]
    # Counting hashes is several times quicker, and nearly always settles it.
    if frame.select(same).hash_rows().n_unique() == frame.height:
        return frame.with_columns(repeat=pl.col("repeat").fill_null(1))
    if reading.duplicates == "first" or reading.duplicates == "last":
        kept = frame.unique(same, keep=reading.duplicates, maintain_order=True)
        notices.append(f"Left out {plural(frame.height - kept.height, 'duplicate row')}.")
        return kept.with_columns(repeat=pl.col("repeat").fill_null(1))
    if reading.duplicates is None:
        again = frame.select(~pl.struct(same).is_first_distinct()).to_series().arg_true()
        if len(again):
            told = _duplicates(frame, again, files, [part.height for part in parts], numbered)
            if numbered:
                raise InputError(told)
            notices.append(told)
    return frame.with_columns(repeat=pl.int_range(1, pl.len() + 1).over(key))


def _duplicates(
    frame: pl.DataFrame, rows: pl.Series, files: list[TableFile], sizes: list[int], numbered: bool
) -> str:
    row, trial = rows[0], frame.row(rows[0], named=True)
    for file, size in zip(files, sizes, strict=True):  # noqa: B007
        if row < size:
            break
        row -= size
    task = trial["task"] or trial["benchmark"]
    what = f"{file.file}, {file.place(row)}: '{trial['system']}' on '{task}'"
    count = plural(len(rows), "such row")
    if numbered:
        return (
            f"{what} has repeat {trial['repeat']} again ({count}). If these are trials of their "
            "own, give --duplicates repeats. To keep one of each, --duplicates first or last."
        )
    return (
        f"{what} comes again ({count}), taken as repeats. Say what is meant with "
        "--duplicates repeats, first or last."
    )


def _lookalikes(names: pl.Series) -> list[str]:
    """Names that look like slips of typing, or like totals. They may be meant, so they stay."""
    plain = pl.first().str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s|\.$", "")
    distinct = names.drop_nulls().unique().to_frame().with_columns(plain=plain)
    spellings = distinct.filter(pl.col("plain").is_duplicated()).sort(names.name)
    alike = spellings.group_by("plain", maintain_order=True).agg(names.name)[names.name].to_list()
    listed = first_few([" and ".join(map(repr, each)) for each in alike])
    notices = [f"Counted as different {names.name}s: {listed}."] if alike else []
    sums = distinct.filter(pl.col("plain").str.contains(_SUMMARY))[names.name].sort()
    mend = "If it sums up other rows, delete it."
    return notices + [f"'{name}' is taken for a {names.name}. {mend}" for name in sums[:1]]


def _one_benchmark(frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    if reading.benchmark is None:
        return frame
    names = frame["benchmark"].drop_nulls().unique().to_list()
    alike = [name for name in names if name.casefold() == reading.benchmark.casefold()]
    if not alike:
        mend = suggest(reading.benchmark, names) if names else "These sources name none."
        raise InputError(f"--benchmark {reading.benchmark}: no such benchmark. {mend}")
    name = reading.benchmark if reading.benchmark in alike else alike[0]
    return frame.filter(pl.col("benchmark") == name)
