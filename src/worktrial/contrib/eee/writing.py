"""Writes one system's results on one benchmark as an EEE record, with its samples."""

import contextlib
import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, get_args

from worktrial.contrib.eee.conditions import generation_config, model_info
from worktrial.contrib.eee.layout import (
    OWN_KEY,
    SAMPLES,
    SCHEMA_VERSION,
    OwnRecord,
    OwnTrial,
    folder_name,
    record_name,
)
from worktrial.contrib.eee.messages import as_texts, messages_of
from worktrial.plugins import Conditions, Detail, digest_of
from worktrial.plugins.records import Usage, write_whole
from worktrial.plugins.results import (
    About,
    Part,
    Publication,
    Relationship,
    dumped,
    foreign_file,
    stated,
)

SCORE, PASS_RATE = "worktrial.score", "worktrial.pass_rate"
_METHOD = "Bayesian bootstrap over task means, so clustered by task: for tasks like these"

Json = dict[str, Any]


@dataclass(frozen=True)
class Figure:
    metric: str
    value: float
    meaning: str
    interval: tuple[float, float] | None = None
    standard_error: float | None = None
    trials: int | None = None
    details: Json | None = None


class RecordWriter:
    def __init__(self, publication: Publication, part: Part, about: About) -> None:
        self._publication, self._part, self._about = publication, part, about
        origin = part.origin
        self._conditions = c = publication.conditions(origin.conditions)
        self._name = origin.benchmark or about.name or c.dataset or "results"
        self._model = model_info(c.model or origin.system, about)
        self._rows = [stated(row) for row in publication.frame[part.rows].iter_rows(named=True)]
        self._identities = part.identities or list(map(_identity_in_a_table, enumerate(self._rows)))
        first: object = self._identities[0] if self._rows else dumped(origin.headline)
        if self._rows and not part.identities:  # A table that was corrected has the same tasks.
            first = sorted(self._identities)
        self._stem = record_name(origin.system, origin.benchmark, first)
        self._id = f"{self._name}/{self._model['id']}/{self._stem}"
        self._folder = PurePosixPath("data", folder_name(self._name), self._model["id"])

    def path_in(self, out: Path) -> Path:
        return out / self._folder / f"{self._stem}.json"

    def write(self, out: Path, figures: Sequence[Figure], *, samples: bool) -> list[Path]:
        """The record comes last, so that one which is there has all its samples."""
        self._refuse_foreign(self.path_in(out))
        (folder := out / self._folder).mkdir(parents=True, exist_ok=True)
        trials = [
            OwnTrial(position=position, identity=identity, row=row)
            for position, (identity, row) in enumerate(
                zip(self._identities, self._rows, strict=True)
            )
        ]
        scored = [trial for trial in trials if samples and "score" in trial.row]
        others = [trial for trial in trials if not (samples and "score" in trial.row)]
        record, paths = self._aggregate(figures, others), [self.path_in(out)]
        (beside := folder / (self._stem + SAMPLES)).unlink(missing_ok=True)
        if scored:
            record["detailed_evaluation_results"] = self._write_samples(beside, scored)
            paths.append(beside)
        write_whole(paths[0], dumped(record, indent=1).encode() + b"\n")
        return paths

    def _refuse_foreign(self, path: Path) -> None:
        if path.exists():
            with contextlib.suppress(ValueError, LookupError, TypeError):
                said = json.loads(path.read_bytes())["source_metadata"]["additional_details"]
                if OWN_KEY in said:
                    return
            raise foreign_file(path)

    def _write_samples(self, path: Path, trials: Sequence[OwnTrial]) -> Json:
        digest = hashlib.sha256()
        with path.open("wb") as file:
            for trial in trials:
                detail = self._publication.detail(self._part.rows[trial.position])
                digest.update(line := dumped(self._sample(trial, detail)).encode() + b"\n")
                file.write(line)
        return {
            "format": "jsonl",
            "file_path": str(self._folder / path.name),
            "hash_algorithm": "sha256",
            "checksum": digest.hexdigest(),
            "total_rows": len(trials),
        }

    def _aggregate(self, figures: Sequence[Figure], without_rows: list[OwnTrial]) -> Json:
        part, c, about = self._part, self._conditions, self._about
        own = OwnRecord(
            system=part.origin.system,
            benchmark=part.origin.benchmark,
            system_key=part.system_key,
            setup_key=part.setup_key,
            conditions=c,
            headline=part.origin.headline,
            cut_short=part.origin.cut_short,
            without_rows=without_rows,
        )
        details = {"system": part.origin.system, "read_from": part.origin.tool}
        if any(row.get("scripted") for row in self._rows):
            details["scripted"] = "The model was scripted, so this measures no ability."
        relationship = about.relationship or c.relationship
        return {
            "schema_version": SCHEMA_VERSION,
            "evaluation_id": self._id,
            "retrieved_timestamp": str(int(time.time())),
            "source_metadata": {
                "source_name": self._name,
                "source_type": "documentation" if _is_quoted(c) else "evaluation_run",
                "source_organization_name": about.organization or c.organization or "unknown",
                "evaluator_relationship": relationship
                if relationship in get_args(Relationship)
                else "other",
                "additional_details": details | {OWN_KEY: dumped(own.model_dump())},
            },
            "eval_library": {
                "name": c.library or "unknown",
                "version": c.library_version or "unknown",
            },
            "model_info": self._model,
            "evaluation_results": [self._result(figure) for figure in figures],
        }

    def _result(self, figure: Figure) -> Json:
        c, interval = self._conditions, figure.interval
        uncertainty = {
            "confidence_interval": interval
            and {"lower": interval[0], "upper": interval[1], "confidence_level": 0.95}
            | {"method": _METHOD},
            "standard_error": stated({"value": figure.standard_error}),
            "num_samples": figure.trials,
        }
        judging = c.judge and {
            "judges": [{"model_info": model_info(c.judge, About())}],
            "input_prompt": "Not disclosed, as it may hold the references.",
        }
        metric = {
            "evaluation_description": figure.meaning,
            "metric_id": figure.metric,
            "metric_unit": "proportion",
            "lower_is_better": False,
            "score_type": "continuous",
            "min_score": 0,
            "max_score": 1,
            "llm_scoring": judging,
        }
        details = as_texts(stated(figure.details or {}))
        score = {"score": figure.value, "details": details, "uncertainty": stated(uncertainty)}
        return {
            "evaluation_result_id": f"{self._name}/{figure.metric}",
            "evaluation_name": self._name,
            "source_data": {"dataset_name": c.dataset or self._name, "source_type": "other"},
            "metric_config": stated(metric),
            "score_details": stated(score),
            "generation_config": generation_config(c),
        }

    def _sample(self, trial: OwnTrial, detail: Detail) -> Json:
        row, steps = trial.row, detail.trajectory.steps if detail.trajectory else []
        asked = {"raw": detail.instruction or "", "reference": list(detail.references)}
        said = [step.message for step in steps if step.source == "agent"]
        talk: Json = {"interaction_type": "agentic", "messages": messages_of(steps)}
        if not self._conditions.agentic and not any(step.tool_calls for step in steps):
            reply = said or ([detail.answer] if detail.answer else [])
            talk = {"interaction_type": "single_turn", "output": {"raw": reply}}
        evaluation = {
            "score": row["score"],
            "is_correct": row["passed"],
            "num_turns": len(said) or None,
            "tool_calls_count": sum(len(step.tool_calls) for step in steps) if steps else None,
        }
        optional = {
            "token_usage": detail.usage and _tokens(detail.usage),
            "performance": {"latency_ms": row["seconds"] * 1000} if "seconds" in row else None,
        }
        return {
            "schema_version": SCHEMA_VERSION,
            "evaluation_id": self._id,
            "model_id": self._model["id"],
            "evaluation_name": self._name,
            "evaluation_result_id": f"{self._name}/{SCORE}",
            "sample_id": row.get("task", f"row {trial.position + 1}"),
            "input": asked,
            **talk,
            "answer_attribution": [],
            "evaluation": stated(evaluation),
            **stated(optional),
            "metadata": as_texts(dict(_metadata(trial, detail))),
        }


def _identity_in_a_table(placed: tuple[int, Json]) -> str:
    position, row = placed
    names = ("system", "benchmark", "task", "variant", "seed", "feedback", "repeat", "trial")
    return digest_of([*map(row.get, names), None if "task" in row else position])


def _is_quoted(conditions: Conditions) -> bool:
    return conditions.source_type == "documentation" or not (
        conditions.source_type or conditions.library
    )


def _tokens(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "total_tokens": usage.tokens,
        "input_tokens_cache_read": usage.cache_read,
        "input_tokens_cache_write": usage.cache_write,
        "reasoning_tokens": usage.reasoning,
    }


def _metadata(trial: OwnTrial, detail: Detail) -> Iterator[tuple[str, object]]:
    """By the names that other publishers use, where they have one."""
    names = {"epoch": "repeat", "stop_reason": "stop"}
    for name in (*names, "variant", "cost_usd", "submissions"):
        if (column := names.get(name, name)) in trial.row:
            yield name, trial.row[column]
    if detail.checks:
        yield "checks", [check.model_dump(exclude_defaults=True) for check in detail.checks]
    yield OWN_KEY, trial.model_dump()
