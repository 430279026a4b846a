"""Turns any sources, run folders, logs and tables alike, into one data frame."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import polars as pl

from worktrial.core import registry
from worktrial.core.errors import InputError, Problems, first_few, suggest
from worktrial.core.places import RUN_MARKER, is_run_folder
from worktrial.core.plan import PlanRecord
from worktrial.core.pricing import may_bypass_gateway
from worktrial.core.records import PASS_MARK
from worktrial.core.text import shown
from worktrial.core.units import plural
from worktrial.results.baseline import is_baseline, read_baseline
from worktrial.results.columns import TASK, TRIALS, VOTES
from worktrial.results.files import Cells
from worktrial.results.findings import with_findings
from worktrial.results.frames import cells_of_polars
from worktrial.results.index import RunIndex, index_of
from worktrial.results.logs.finding import LogFinder
from worktrial.results.logs.headlines import HeadlineCheck, caveats_of, checked, with_totals
from worktrial.results.logs.log import Log
from worktrial.results.logs.merging import merged
from worktrial.results.logs.rows import frame_of_rows
from worktrial.results.logs.scores import doubts_of_scale
from worktrial.results.origin import Detail, Evidence, Origin
from worktrial.results.reading import Reading
from worktrial.results.run_origins import grouped_by_origin
from worktrial.results.run_trials import RunTrials, pooled
from worktrial.results.runs import RunTrial
from worktrial.results.tables import TableFile
from worktrial.store.labels import answers_in, damage_in
from worktrial.store.results import StoredTrial
from worktrial.store.run import Outline, RunFolder, early_stops

# A stored trial stands for itself as it was read, whatever has been run in its folder since.
Source = Path | pl.DataFrame | Cells | StoredTrial

_SET_APART = ("repeat", "variant", "seed", "feedback")  # Trials of one system on one task.

_MAX_NOTICES = 10
_SUMMARY = r"^((grand|sub)?totals?|average|mean|overall):?$"
_SPENT = ("cost_usd", "tokens", "output_tokens")
_SETUP = ("harness", "model", "isolated", "network")


@dataclass(frozen=True)
class Loaded:
    """`frame` has every column of `TRIALS`, then the sources' own; or it has those of `VOTES`.

    A task is a pair of `benchmark` and `task`, and either may be null. Rows from a run also have
    `submissions`, a list of `SubmissionResult`. `notices` tell how the sources were read.
    """

    frame: pl.DataFrame
    notices: list[str]
    # For the frame's first rows: those of runs, then those of logs. A table's rows have none.
    evidence: Sequence[Evidence] = ()
    from_logs: Sequence[Origin] = ()
    logged: Sequence[tuple[Log, str]] = ()  # For each row from a log, that log and its identity.
    headlines: Sequence[HeadlineCheck] = ()
    paths: Sequence[Path] = ()  # From which it was read, and how.
    reading: Reading = field(default_factory=Reading)
    is_held: bool = False  # Trials were given themselves, and not as whatever their folder has.
    by_model: Sequence[str] = ()  # The columns that hold a model's answers about transcripts.

    @cached_property
    def from_runs(self) -> RunTrials:
        """The frame's first rows, as the runs gave them."""
        if isinstance(self.evidence, RunTrials):
            return self.evidence
        return RunTrials.of(each.stored for each in self.evidence if isinstance(each, RunTrial))

    @property
    def plans(self) -> list[PlanRecord]:
        """A large one is slow to read, and `outlines` are not."""
        return [each.plan for each in self.from_runs.in_use]

    @property
    def outlines(self) -> list[Outline]:
        return [each.outline for each in self.from_runs.in_use]

    @cached_property
    def origins(self) -> list[Origin]:
        return [*(origin for origin, _ in grouped_by_origin(self.from_runs)), *self.from_logs]

    def detail(self, row: int) -> Detail:
        return self.evidence[row].detail() if row < len(self.evidence) else Detail()

    @property
    def is_votes(self) -> bool:
        return "system" not in self.frame.columns

    @property
    def has_trials(self) -> bool:
        """A table of votes has none, and nor has a log that kept only its totals."""
        return not (self.is_votes or self.frame.is_empty())

    def trials(self) -> pl.DataFrame:
        if self.is_votes:
            raise InputError("these are votes, and not trials. Use `worktrial analyze ratings`.")
        return self.frame

    def some_trials(self) -> pl.DataFrame:
        """For what cannot be done with totals."""
        if self.trials().is_empty():
            raise InputError(
                "these sources have only totals, and no trials. `worktrial report` lists the "
                "totals, and `worktrial analyze index` takes them."
            )
        return self.frame

    def scored(self) -> pl.DataFrame:
        """The trials that have a score. Votes and totals have none."""
        return pl.DataFrame(schema=TRIALS) if self.is_votes else self.frame.drop_nulls("score")

    def trials_and_totals(self) -> pl.DataFrame:
        """A log that lacks trials is one row, with its own figure, as in a table of benchmarks."""
        return with_totals(without_skipped(self.trials())[0], self.headlines)


def load_sources(
    sources: Sequence[Source],
    reading: Reading | None = None,
    more_numbers: Sequence[str] = (),
    read_run: Callable[[Path], RunIndex] = index_of,
) -> Loaded:
    """`more_numbers` names further roles, whose columns hold amounts, for a table that has them."""
    reading = reading or Reading()
    if not sources:
        raise InputError("Give a run folder, another tool's logs, or a table of results.")
    found = _opened(sources, reading, more_numbers, read_run)
    files, notices = found.tables, found.notices
    is_named = any(f.is_named for f in files) or any(log.is_named for log in found.logs)
    if reading.system is not None and not is_named:
        raise InputError(
            f"--system {reading.system}: names the system of a table that has no column for it, "
            "and these sources name their own. Leave it out, or pass over such a column with "
            "--column system=."
        )
    if votes := [file for file in files if file.is_votes]:
        if found.trials or found.logs or found.baselines or len(votes) < len(files):
            raise InputError(f"{votes[0].file}: holds votes, which cannot be mixed with trials.")
        frame = _joined([file.votes() for file in files], VOTES)
        name = _benchmark_named(frame["benchmark"].unique().to_list(), reading)
        frame = frame.filter(pl.col("benchmark") == name) if name else frame
        return Loaded(frame, [notice for file in files for notice in file.notices])

    logs = [log for log in found.logs if log.trials or reading.wants(log.origin.benchmark)]
    together = merged(found.trials, logs)
    notices += _notices_of(together.logs, reading) + together.notices
    pairs = zip(together.logs, together.as_read, strict=True)
    checks = (checked(log.origin, trials) for log, trials in pairs)
    headlines = [check for check in checks if check and reading.wants(check.benchmark)]
    logged = [trial for log in together.logs for trial in log.trials]
    frames = [together.from_runs.frame()] if found.trials else []
    if logged:
        rows = _joined([frame_of_rows([trial.row for trial in logged])], TRIALS)
        frames.append(_with_unknown_spending(rows, notices))
    if files:
        recorded = {system for part in frames for system in part["system"]}
        frames.append(_with_unknown_spending(_table_trials(files, reading, notices), notices))
        if recorded and (both := recorded & set(frames[-1]["system"].unique())):
            kind = "log" if logged else "run"
            notices.append(f"In both a {kind} and a table, and pooled: {first_few(sorted(both))}.")
    frames += _kept_apart(found.baselines, frames)
    loaded = Loaded(
        _joined(frames, TRIALS),
        [notice for file in files for notice in file.notices] + notices + caveats_of(headlines),
        [*together.from_runs, *(t.evidence for t in logged)] if logged else together.from_runs,
        [log.origin for log in together.logs],
        [(log, trial.identity) for log in together.logs for trial in log.trials],
        headlines,
        [each for each in sources if isinstance(each, Path)],
        reading,
        is_held=any(isinstance(each, StoredTrial) for each in sources),
    )
    loaded = with_findings(loaded)
    if reading.benchmark is None:
        return loaded
    names = [*loaded.frame["benchmark"].unique(), *(log.origin.benchmark for log in found.logs)]
    return _of_one_benchmark(loaded, _benchmark_named(names, reading))


def _kept_apart(
    baselines: dict[Path, pl.DataFrame], others: Sequence[pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    """A baseline is an earlier form of a system, so it is never pooled with one of its name."""
    taken = {system for frame in others for system in frame["system"].unique()}
    for path, frame in baselines.items():
        names = {s: f"{s}#{shown(path)}" if s in taken else s for s in frame["system"].unique()}
        taken |= names.keys()
        yield frame.with_columns(pl.col("system").replace(names))


def _notices_of(logs: Sequence[Log], reading: Reading) -> list[str]:
    """Each once, though a folder may hold hundreds of logs of which it is true."""
    paths: dict[str, dict[str, None]] = {}
    for log in (log for log in logs if reading.wants(log.origin.benchmark)):
        for notice in (*log.notices, *doubts_of_scale(log, reading)):
            paths.setdefault(notice, {})[shown(log.origin.path)] = None
    told = [f"{first_few(list(own), 1, ' ')}: {notice}" for notice, own in paths.items()]
    rest = [f"And {plural(len(told) - _MAX_NOTICES, 'more notice')} of this kind."]
    return told if len(told) <= _MAX_NOTICES + 1 else told[:_MAX_NOTICES] + rest


@dataclass(frozen=True)
class _Opened:
    trials: RunTrials
    logs: list[Log]
    tables: list[TableFile]
    baselines: dict[Path, pl.DataFrame]
    notices: list[str]


def _opened(
    sources: Sequence[Source],
    reading: Reading,
    more_numbers: Sequence[str],
    read_run: Callable[[Path], RunIndex],
) -> _Opened:
    paths = {os.path.realpath(each): each for each in sources if isinstance(each, Path)}.values()
    problems, finder = Problems(), LogFinder(reading)
    runs, logs, tables = [], [], []
    baselines = {}
    for path in paths:
        with problems.gathering():
            if not path.exists():
                raise InputError(f"{shown(path)}: not found. Give a run folder, a log or a table.")
            if is_baseline(path):
                baselines[path] = read_baseline(path)
            elif finder.takes(path):
                continue
            elif not path.is_dir():
                tables.append(TableFile(path, reading, more_numbers))
            elif is_run_folder(path) or any(path.glob(f"*/{RUN_MARKER}")):
                runs.append(path)
            elif (path / "card.json").exists():
                raise InputError(f"{shown(path)}: is a card. Give the results that it was made of.")
            else:
                raise InputError(
                    f"{shown(path)}: not a run folder, and holds no logs of a known kind "
                    f"({', '.join(registry.installed('reader'))}). If it holds tables, name those."
                )
    with problems.gathering():
        logs = finder.logs()
    with problems.gathering():
        held = [each for each in sources if isinstance(each, StoredTrial)]
        trials = pooled([read_run(path).trials for path in runs], held)
    problems.raise_if_any()
    given = (cells_of_polars(each) if isinstance(each, pl.DataFrame) else each for each in sources)
    tables += [TableFile(each, reading, more_numbers) for each in given if isinstance(each, Cells)]
    if not (trials or logs or tables or baselines):
        raise InputError(f"{first_few(list(map(shown, paths)))}: holds no results yet.")
    stops = [f"{shown(p)}: {stop.in_words()}" for p in runs for stop in early_stops(RunFolder(p))]
    damage = [notice for path in runs for notice in damage_in(RunFolder(path))]
    notices = [*finder.notices, *stops, *damage, *_of_partly_labelled(trials)]
    return _Opened(trials, logs, tables, baselines, notices)


def _of_partly_labelled(trials: RunTrials) -> Iterator[str]:
    lacking = trials.where((pl.col("label_order") > 0) & pl.col("human_score").is_null())
    for number, run in enumerate(lacking.runs):
        begun = {trial for (trial, _), people in answers_in(run).items() if any(people.values())}
        own = lacking.rows["trial"].filter(lacking.run_numbers == number)
        if count := int(own.is_in(list(begun)).sum()):
            yield (
                f"{shown(run.path)}: the labels of {plural(count, 'trial')} do not count, as they "
                "lack a criterion, perhaps a reworded one. `worktrial label` asks only what is "
                "lacking."
            )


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


def plain_spelling(names: pl.Expr) -> pl.Expr:
    """In which "Ann" and "ann." are alike."""
    return names.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s|\.$", "")


def _lookalikes(names: pl.Series) -> list[str]:
    """Names that look like slips of typing, or like totals. They may be meant, so they stay."""
    distinct = names.drop_nulls().unique().to_frame().with_columns(plain=plain_spelling(pl.first()))
    spellings = distinct.filter(pl.col("plain").is_duplicated()).sort(names.name)
    alike = spellings.group_by("plain", maintain_order=True).agg(names.name)[names.name].to_list()
    listed = first_few([" and ".join(map(repr, each)) for each in alike])
    notices = [f"Counted as different {names.name}s: {listed}."] if alike else []
    sums = distinct.filter(pl.col("plain").str.contains(_SUMMARY))[names.name].sort()
    mend = "If it sums up other rows, delete it."
    return notices + [f"'{name}' is taken for a {names.name}. {mend}" for name in sums[:1]]


def _of_one_benchmark(loaded: Loaded, name: str | None) -> Loaded:
    kept = loaded.frame["benchmark"].eq_missing(name)
    frame = loaded.frame.filter(kept)
    systems, evidence = set(frame["system"].unique()), loaded.evidence
    return replace(
        loaded,
        frame=frame,
        evidence=evidence.where(kept[: len(evidence)])
        if isinstance(evidence, RunTrials)
        else list(compress(evidence, kept)),
        logged=list(compress(loaded.logged, kept[len(loaded.from_runs) :])),
        from_logs=[
            origin
            for origin in loaded.from_logs
            # An origin with no benchmark may have rows that name their own.
            if origin.benchmark == name or (origin.benchmark is None and origin.system in systems)
        ],
    )


def _benchmark_named(benchmarks: Sequence[str | None], reading: Reading) -> str | None:
    if reading.benchmark is None:
        return None
    names = sorted(set(filter(None, benchmarks)))
    alike = [name for name in names if name.casefold() == reading.benchmark.casefold()]
    if not alike:
        mend = suggest(reading.benchmark, names) if names else "These sources name none."
        raise InputError(f"--benchmark {reading.benchmark}: no such benchmark. {mend}")
    return reading.benchmark if reading.benchmark in alike else alike[0]


def _with_unknown_spending(frame: pl.DataFrame, notices: list[str]) -> pl.DataFrame:
    """Tools write 0 for what they did not record, so a 0 stands only if worktrial metered it."""
    zeros = {name: frame[name] == 0 for name in _SPENT if name in frame.columns}
    if not any(is_zero.any() for is_zero in zeros.values()):
        return frame
    metered = _metered(frame)
    unknown = {name: (is_zero & ~metered).fill_null(False) for name, is_zero in zeros.items()}
    for name, words in (("cost_usd", "a cost of 0"), ("tokens", "0 tokens")):
        if name in unknown and (count := int(unknown[name].sum())):
            notices.append(f"Took {words} as unknown, in {plural(count, 'trial')}.")
    return frame.with_columns(frame[name].set(rows, None) for name, rows in unknown.items())


def _metered(frame: pl.DataFrame) -> pl.Series:
    """Only rows that were exported from a run say whether they were isolated."""
    if not frame["isolated"].count():
        return pl.repeat(False, frame.height, eager=True)
    setups = frame.with_columns(network=frame.get_column("network", default=None)).select(_SETUP)
    distinct = setups.drop_nulls("isolated").unique()
    closed = [
        not may_bypass_gateway(harness, model, isolated=isolated, network=network)
        for harness, model, isolated, network in distinct.iter_rows()
    ]
    known = distinct.with_columns(closed=pl.Series(closed))
    joined = setups.join(known, _SETUP, how="left", nulls_equal=True, maintain_order="left")
    return (frame["isolated"].is_not_null() & (joined["closed"] | (frame["tokens"] > 0))).fill_null(
        False
    )
