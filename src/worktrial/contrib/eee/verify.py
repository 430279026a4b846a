"""Checks an EEE record against its samples, which EEE's own validator does not."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np

from worktrial.contrib.eee.layout import samples_beside
from worktrial.contrib.eee.reading import is_missing, samples_in
from worktrial.contrib.eee.schema import Aggregate, Result, Sample, read_aggregate, results_for
from worktrial.contrib.eee.writing import PASS_RATE, SCORE
from worktrial.plugins import interval_over_tasks
from worktrial.plugins.logs import understood
from worktrial.plugins.records import PASS_MARK
from worktrial.plugins.results import Findings
from worktrial.plugins.text import first_few


@dataclass
class _Rows:
    """The rows that stand behind the same results."""

    results: list[Result]
    scores: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    errors: int = 0  # Rows whose 0 stands for an error.

    @property
    def count(self) -> int:
        return sum(map(len, self.scores.values()))


def verify_record(path: Path, findings: Findings) -> None:
    record, own = read_aggregate(path)
    if own and own.cut_short and record.detailed_evaluation_results:
        findings.cannot_check(path, f"the log that it was made from {own.cut_short}.")
    for result in record.evaluation_results:
        if scale := result.scale:
            holds = min(scale) <= result.score_details.score <= max(scale)
            findings.check("bounds", holds, path, f"{_name(result)} lies outside its own bounds.")
        if interval := result.score_details.uncertainty.confidence_interval:
            holds = interval.lower - 1e-9 <= result.score_details.score <= interval.upper + 1e-9
            findings.check("intervals", holds, path, f"{_name(result)} lies outside its interval.")
    promised, beside = record.detailed_evaluation_results, samples_beside(path)
    if not beside.exists():
        if promised:
            findings.fail(path, f"its samples, {beside.name}, do not lie beside it.")
        elif record.evaluation_results:
            findings.cannot_check(path, "it has only totals, and no rows to check them against.")
        return
    if promised and promised.checksum and promised.hash_algorithm in (None, "sha256", "md5"):
        with beside.open("rb") as file:
            digest = hashlib.file_digest(file, promised.hash_algorithm or "sha256").hexdigest()
        problem = "its checksum is not the one in its record, so it was changed."
        findings.check("checksums", digest == promised.checksum.lower(), beside, problem)
    else:
        findings.cannot_check(beside, "its record has no checksum for it.")
    groups = _read_rows(path, record, findings, is_own=own is not None)
    for rows in groups:
        (_verify_own if own else _verify_foreign)(rows, path, findings)
    linked = {id(result) for rows in groups for result in rows.results}
    if others := [_name(r) for r in record.evaluation_results if id(r) not in linked]:
        if own and not (own.cut_short and len(others) == 1):
            findings.fail(path, f"no row stands behind {first_few(others)}.")
        else:
            findings.cannot_check(path, f"no row stands behind {first_few(others)}.")


def _name(result: Result) -> str:
    return f"{result.benchmark} ({result.metric})"


def _read_rows(path: Path, record: Aggregate, findings: Findings, *, is_own: bool) -> list[_Rows]:
    beside, results = samples_beside(path), record.evaluation_results
    groups: dict[tuple[int, ...], _Rows] = {}
    seen: Counter[object] = Counter()
    faults: dict[str, list[str]] = defaultdict(list)
    for line, _, sample in samples_in(path):
        with understood(beside, f"line {line:,}"):
            own = sample.own
        ours = [result for result in results if result.metric in (SCORE, PASS_RATE)]
        linked = ours if is_own else results_for(sample, results)
        key = tuple(map(id, linked))
        # Without a number, the same sample may be another repeat. With all else equal, it is not.
        turn = own.identity if own else sample.metadata.get("epoch") or sample.model_dump_json()
        seen[which := (key, sample.evaluation_name, sample.sample_id, str(turn))] += 1
        for fault in _faults_of(sample, record, seen[which] > 1):
            faults[fault].append(f"{line:,}")
        rows = groups.setdefault(key, _Rows(linked))
        rows.errors += is_missing(sample)
        rows.scores[sample.sample_id].append(sample.evaluation.score or 0.0)
    for fault, lines in faults.items():
        findings.fail(beside, f"{fault}, at line {first_few(lines)}.")
    count, promised = seen.total(), record.detailed_evaluation_results
    if promised and promised.total_rows is not None:
        problem = f"it has {count:,} rows, and its record says {promised.total_rows:,}."
        findings.check("row counts", count == promised.total_rows, beside, problem)
    return [rows for rows in groups.values() if rows.results]


def _faults_of(sample: Sample, record: Aggregate, is_again: bool) -> list[str]:
    ids = {result.evaluation_result_id for result in record.evaluation_results} | {None}
    score, own = sample.evaluation.score or 0.0, sample.own
    faults = {
        "a row comes twice": is_again,
        "a row is of another evaluation": sample.evaluation_id != record.evaluation_id,
        "a row is of another model": sample.model_id != record.model_info.id,
        "a row names a result that the record lacks": sample.evaluation_result_id not in ids,
        "a row contradicts itself": own is not None
        and (own.row.get("score"), score > PASS_MARK) != (score, sample.evaluation.is_correct),
    }
    return [fault for fault, is_so in faults.items() if is_so]


def _verify_own(rows: _Rows, path: Path, findings: Findings) -> None:
    """The method is known, so the interval is worked out again too."""
    by_task = [np.array(scores) for scores in rows.scores.values()]
    means = {
        SCORE: [s.mean() for s in by_task],
        PASS_RATE: [(s > PASS_MARK).mean() for s in by_task],
    }
    for result in rows.results:
        own = means[result.metric]
        stated, due = result.score_details, fmean(own)
        problem = f"{_name(result)} is {stated.score:g}, and its rows give {due:g}."
        if findings.check("headlines", abs(stated.score - due) < 1e-9, path, problem):
            given, (low, high) = stated.uncertainty.confidence_interval, interval_over_tasks(own)
            holds = given and np.allclose((given.lower, given.upper), (low, high), atol=1e-6)
            problem = f"the interval of {_name(result)} is not its rows' {low:g} to {high:g}."
            findings.check("intervals", holds, path, problem)
        problem = f"{_name(result)} does not rest on the {rows.count:,} rows that there are."
        findings.check("row counts", stated.uncertainty.num_samples == rows.count, path, problem)


def _verify_foreign(rows: _Rows, path: Path, findings: Findings) -> None:
    """Any usual mean will do. Of several metrics with the same rows, only one need be theirs."""
    total, count = sum(map(sum, rows.scores.values())), rows.count
    means = [fmean(map(fmean, rows.scores.values())), total / count]
    means += [total / (count - rows.errors)] if count > rows.errors else []
    matching = [result for result in rows.results if _is_one_of(result, means)]
    first = (matching or rows.results)[0]
    stated = first.score_details
    problem = f"{_name(first)} is {stated.score:g}, and its rows give {means[0]:g}."
    if claimed := stated.uncertainty.num_samples:
        lacks = f"{_name(first)} claims {claimed:,} rows, and has {count:,}: it is cut short."
        if not findings.check("row counts", count >= claimed, path, lacks):
            return
    findings.check("headlines", matching, path, problem)
    if matching and (others := [_name(r) for r in rows.results if r not in matching]):
        findings.cannot_check(path, f"{first_few(others)} is no mean of its rows.")


def _is_one_of(result: Result, means: list[float]) -> bool:
    """As far as it has digits, though never fewer than two. Rows may be shares of a percentage."""
    score = result.score_details.score
    factors = [1, 100] if result.metric_config.max_score == 100 else [1]
    digits = len(f"{score:.9f}".rstrip("0").partition(".")[2])
    slack = 0.5 * 10 ** -max(digits, 1 if 100 in factors else 2) + 1e-9
    return any(abs(mean * factor - score) <= slack for mean in means for factor in factors)
