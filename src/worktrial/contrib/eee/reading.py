"""Reads EEE records, with their samples if those lie beside them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from worktrial.contrib.eee.conditions import conditions_in
from worktrial.contrib.eee.layout import (
    OWN_KEY,
    SAMPLES,
    OwnRecord,
    OwnTrial,
    aggregate_of,
    samples_beside,
)
from worktrial.contrib.eee.messages import trajectory_of
from worktrial.contrib.eee.schema import (
    Aggregate,
    Result,
    Sample,
    WholeSample,
    read_aggregate,
    results_for,
)
from worktrial.plugins import Detail, InputError, Log, LoggedTrial, Origin, Reading, digest_of
from worktrial.plugins.logs import (
    Headline,
    chosen_metric,
    head_of,
    json_line_at,
    json_lines,
    on_scale,
    rescaled,
    understood,
)
from worktrial.plugins.records import CheckResult
from worktrial.plugins.text import first_few, plural, shorten, shown

TOOL = "EEE"
_METADATA = ("epoch", "stop_reason", "traj_stopping_reason")
_STOPS = {"completed_on_successful_submit": "passed", "repetition_guard": "repeated_submission"}


def is_record(path: Path) -> bool:
    if not (path.suffix.lower() == ".json" or path.name.endswith(SAMPLES)):
        return False
    head = head_of(path, 2**16)
    telling = ('"evaluation_results"', '"retrieved_timestamp"', '"sample_id"', '"source_metadata"')
    return '"evaluation_id"' in head and any(key in head for key in telling)


def samples_in(path: Path) -> Iterator[tuple[int, int, Sample]]:
    """The line, the byte offset and the row, for the record at this path."""
    if (beside := samples_beside(path)).exists():
        for line, offset, given in json_lines(beside):
            with understood(beside, f"line {line:,}"):
                sample = Sample.model_validate(given)
            yield line, offset, sample


class EeeReader:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._read: set[Path] = set()

    def recognises(self, path: Path) -> bool:
        return is_record(path)

    def read(self, path: Path) -> list[Log]:
        if not (record_path := aggregate_of(path)).exists():
            raise InputError(f"{shown(path)}: its record, {record_path.name}, must lie beside it.")
        if record_path.resolve() in self._read:  # A folder offers both files.
            return []
        self._read.add(record_path.resolve())
        record, own = read_aggregate(record_path)
        if own:
            return [_own_log(record_path, record, own)]
        return _Foreign(record_path, record, self._reading).logs()


@dataclass(frozen=True)
class _Line:
    path: Path
    offset: int | None  # None for a trial that has no row.

    def detail(self) -> Detail:
        if self.offset is None:
            return Detail()
        with understood(self.path, f"the line at byte {self.offset:,}"):
            sample = WholeSample.model_validate(json_line_at(self.path, self.offset))
            messages = sample.messages or sample.interactions
            checks = sample.metadata.get("checks", "[]") if OWN_KEY in sample.metadata else "[]"
            return Detail(
                instruction=sample.input.raw or None,
                references=sample.input.reference,
                answer="\n".join(sample.output.raw) if sample.output else None,
                checks=[CheckResult.model_validate(check) for check in json.loads(checks)],
                usage=sample.token_usage.usage() if sample.token_usage else None,
                trajectory=trajectory_of(messages) if messages else None,
            )


def _own_log(path: Path, record: Aggregate, own: OwnRecord) -> Log:
    beside = samples_beside(path)
    trials: list[tuple[OwnTrial, int | None]] = [(trial, None) for trial in own.without_rows]
    for line, offset, sample in samples_in(path):
        with understood(beside, f"line {line:,}"):
            trial = OwnTrial.model_validate_json(sample.metadata[OWN_KEY])
        trial.row["score"] = sample.evaluation.score  # What every other reader sees stands.
        trials.append((trial, offset))
    for trial, _ in trials:
        if "release_date" in trial.row:
            trial.row["release_date"] = date.fromisoformat(trial.row["release_date"])
    source = record.source_metadata
    told = {"organization": source.source_organization_name}
    told["relationship"] = source.evaluator_relationship
    told = {name: value for name, value in told.items() if value not in ("unknown", "other")}
    found = len(trials) - len(own.without_rows)
    lacks = _lacks(record, found) if record.detailed_evaluation_results else None
    result = next(iter(record.evaluation_results), None)
    headline = _headline(result, Reading()) if lacks and result else own.headline
    conditions = own.conditions.model_copy(update=told)
    tool = TOOL if lacks or not headline else str(source.additional_details.get("read_from", TOOL))
    return Log(
        Origin(tool, path, own.system, own.benchmark, conditions, headline, lacks or own.cut_short),
        [
            LoggedTrial(trial.identity, trial.row, _Line(beside, offset))
            for trial, offset in sorted(trials, key=lambda pair: pair[0].position)
        ],
        system_key=own.system_key,
        setup_key=own.setup_key,
    )


def _lacks(record: Aggregate, found: int) -> str | None:
    promised = record.detailed_evaluation_results
    if not found:
        return "has only totals" + (", as its samples do not lie beside it" if promised else "")
    if promised and found < (promised.total_rows or 0):
        return f"has {found:,} of its {plural(promised.total_rows or 0, 'row')}"
    return None


def _headline(result: Result, reading: Reading) -> Headline:
    uncertainty = result.score_details.uncertainty
    error = uncertainty.standard_error.value if uncertainty.standard_error else None
    return Headline(
        metric=result.metric,
        value=rescaled(result.score_details.score, reading),
        standard_error=error and abs(rescaled(error, reading) - rescaled(0, reading)),
        trials=uncertainty.num_samples,
    )


class _Foreign:
    """A record that another tool wrote. Each of its evaluations is a benchmark."""

    def __init__(self, path: Path, record: Aggregate, reading: Reading) -> None:
        self._path, self._record, self._reading = path, record, reading
        self._notices: list[str] = []
        self._samples: dict[str, list[tuple[int, int, Sample]]] = defaultdict(list)

    def logs(self) -> list[Log]:
        results = self._chosen()
        found = 0
        for line, offset, sample in samples_in(self._path):
            found += 1
            linked = results_for(sample, self._record.evaluation_results)
            names = [each.benchmark for each in linked if results.get(each.benchmark) is each]
            if names or not linked:
                # Only what makes a row is kept, as a transcript may lie among the rest.
                kept = {k: v for k, v in sample.metadata.items() if k in _METADATA}
                name = names[0] if names else sample.evaluation_name
                self._samples[name].append(
                    (line, offset, sample.model_copy(update={"metadata": kept}))
                )
        lacks = _lacks(self._record, found)
        logs = [self._log(name, results.get(name), lacks) for name in results | self._samples]
        if not logs:
            told = " ".join(self._notices) or "It has no results."
            raise InputError(f"{shown(self._path)}: has no score that can be used. {told}")
        return [replace(logs[0], notices=self._notices), *logs[1:]]

    def _chosen(self) -> dict[str, Result]:
        by_name: dict[str, dict[str, Result]] = defaultdict(dict)
        unbounded = []
        # One that states its scale is more likely a score than a count of tokens.
        for result in sorted(self._record.evaluation_results, key=lambda r: r.scale is None):
            worst, best = self._scaled(result).scale or (0, 1)
            if min(worst, best) <= result.score_details.score <= max(worst, best):
                known = by_name[result.benchmark]
                other = result.evaluation_result_id or f"{result.metric} {len(known) + 1}"
                known[other if result.metric in known else result.metric] = result
            else:
                unbounded.append(f"{result.benchmark} ({result.metric})")
        if unbounded:
            self._notices.append(
                f"left out {first_few(unbounded)}, as no scale that holds the score is stated. "
                "Give one with --scale."
            )
        chosen = {}
        for name, results in by_name.items():
            metric, notices = chosen_metric(list(results), self._reading, self._path)
            self._notices += [notice for notice in notices if notice not in self._notices]
            chosen[name] = results[metric]
            if results[metric].metric_config.lower_is_better:
                self._notices.append(f"lower is better in {name}, so its scale is turned round.")
        return chosen

    def _scaled(self, result: Result | None) -> Reading:
        """A scale that the record states stands. The user's is for those that state none."""
        turned = (1, 0) if result and result.metric_config.lower_is_better else None
        return Reading(scale=(result and result.scale) or self._reading.scale or turned)

    def _log(self, name: str, result: Result | None, lacks: str | None) -> Log:
        samples, reading, record = self._samples.get(name, []), self._scaled(result), self._record
        kinds = {sample.interaction_type for _, _, sample in samples}
        conditions = conditions_in(record, result, "agentic" in kinds if kinds else None)
        headline = _headline(result, reading) if result else None
        if not samples:
            lacks = lacks or "has only totals"
        elif headline and headline.trials and len(samples) < headline.trials:
            lacks = lacks or f"has {len(samples):,} of its {plural(headline.trials, 'row')}"
        beside, seen = samples_beside(self._path), Counter[str]()
        trials = []
        for line, offset, sample in samples:
            with understood(beside, f"line {line:,}"):
                score = on_scale(sample.evaluation.score, reading, beside, f"line {line:,}")
                row = _row(sample, score) | {"model": record.model_info.id}
            seen[sample.sample_id] += 1
            turn = row.get("repeat", seen[sample.sample_id])
            identity = digest_of([record.evaluation_id, name, sample.sample_id, turn])
            trials.append(LoggedTrial(identity, row, _Line(beside, offset)))
        origin = Origin(TOOL, self._path, record.model_info.id, name, conditions, headline, lacks)
        setup = conditions.model_dump(exclude={"repeats", "tasks", "agentic", "library_version"})
        return Log(origin, trials, setup_key=digest_of(setup))


def is_missing(sample: Sample) -> bool:
    """EEE has no missing score, so converters write a 0 beside the error."""
    return bool(sample.error) and not sample.evaluation.score


def _row(sample: Sample, score: float | None) -> dict[str, Any]:
    metadata, tokens = sample.metadata, sample.token_usage
    row: dict[str, Any] = {"task": sample.sample_id, "score": score}
    if is_missing(sample):
        message = shorten(sample.error or "", 2000)
        row |= {"score": None, "fault": "harness", "fault_message": message}
    if str(metadata.get("epoch")).isdecimal():
        row["repeat"] = int(metadata["epoch"])
    if stop := metadata.get("traj_stopping_reason") or metadata.get("stop_reason"):
        row["stop"] = _STOPS.get(stop, stop if stop.endswith("_limit") else "finished")
    if tokens:
        total = tokens.total_tokens or tokens.input_tokens + tokens.output_tokens
        row |= {"tokens": total, "output_tokens": tokens.output_tokens}
    if (latency := sample.performance.get("latency_ms")) is not None:
        row["seconds"] = latency / 1000
    return row
