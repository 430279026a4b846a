"""A HELM run as a log of one split's instances, without their perturbed copies."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from worktrial.contrib.helm.files import (
    Asked,
    InstanceStats,
    RequestState,
    RunSpec,
    Schema,
    Stat,
    listed_in,
    may_be_score,
    requests_in,
    schema_of,
)
from worktrial.plugins import Detail, InputError, Log, LoggedTrial, Origin, Reading, digest_of
from worktrial.plugins.logs import (
    as_text,
    chosen_metric,
    day_of,
    head_of,
    headline_of,
    lacking,
    on_scale,
    one_exchange,
    read_json,
    shown_score,
    spend_columns,
    understood,
    unread,
    value_at,
)
from worktrial.plugins.records import CheckResult, Usage
from worktrial.plugins.text import plural, shorten, shown

_FILES = ("run_spec.json", "stats.json", "per_instance_stats.json", "scenario_state.json")
# For a scenario that no schema names. The more special metric goes first.
_MAIN = (
    *("ifeval_strict_accuracy", "math_equiv_chain_of_thought", "math_equiv"),
    *("final_number_exact_match", "exact_match_indicator", "f1_score", "quasi_exact_match"),
    *("exact_match", "rouge_2", "bleu_4"),
)
_MAIN_OF_CHOICES = ("chain_of_thought_correctness", "exact_match")


@dataclass(frozen=True, slots=True)
class _Instance:
    folder: Path
    values: dict[str, float]
    asked: Asked | None
    reading: Reading

    def usage(self) -> Usage | None:
        if "num_prompt_tokens" not in self.values:
            return None
        given, made = (
            self.values.get(f"num_{part}_tokens", 0) for part in ("prompt", "completion")
        )
        return Usage(input=round(given), output=round(made))

    def detail(self) -> Detail:
        checks = [
            CheckResult(
                name=name, score=shown_score(value, self.reading), reason=f"It is {value:g}."
            )
            for name, value in self.values.items()
            if may_be_score(name)
        ]
        if self.asked is None:
            return Detail(checks=checks, usage=self.usage())
        path = self.folder / "scenario_state.json"
        with understood(path, f"the request at byte {self.asked.offset:,}"):
            state = RequestState.model_validate(value_at(path, self.asked.offset))
        messages = (as_text(each.get("content", "")) for each in state.request.messages)
        prompt = state.request.prompt or "\n".join(messages)
        answer = next((each.text for each in state.result.completions), None)
        return Detail(
            instruction=prompt or None,
            references=[
                each.output.text for each in state.instance.references if "correct" in each.tags
            ],
            answer=answer,
            checks=checks,
            usage=self.usage(),
            trajectory=one_exchange(prompt, answer, self.usage()),
        )


class HelmReader:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def recognises(self, path: Path) -> bool:
        folder = path.parent if path.name in (*_FILES, "scenario.json") else path
        if not (spec := folder / "run_spec.json").is_file():
            return False
        return (folder / "stats.json").exists() or '"scenario_spec"' in head_of(spec)

    def read(self, path: Path) -> Iterator[Log]:
        return self.read_together([path])

    def read_together(self, paths: Sequence[Path]) -> Iterator[Log]:
        schemas = cache(schema_of)
        for folder in dict.fromkeys(path if path.is_dir() else path.parent for path in paths):
            with understood(folder / "run_spec.json", ""):
                spec = RunSpec.model_validate(read_json(folder / "run_spec.json"))
                wanted = self._reading.wants(spec.benchmark)
                log = (
                    self._log(folder, spec, schemas(folder.resolve().parent))
                    if wanted
                    else unread("HELM", folder, spec.model, spec.benchmark)
                )
            yield log

    def _log(self, folder: Path, spec: RunSpec, schema: Schema) -> Log:
        stats = (each for each in listed_in(folder / "stats.json", Stat) if each.is_plain)
        totals = {(each.name.name, each.name.split): each.mean or 0.0 for each in stats}
        instances = _instances_in(folder)
        known = dict.fromkeys(totals)
        known |= {(name, split): None for (split, *_), own in instances.items() for name in own}
        if not (choices := _choices(list(known), spec, schema)):
            raise InputError(
                f"{shown(folder)}: this HELM run has no scores, as when it has not ended. "
                "Leave it out."
            )
        choice, notices = chosen_metric(list(choices), self._reading, folder)
        metric, split = choices[choice]
        own = {(task, n): values for (part, task, n), values in instances.items() if part == split}
        if others := len(instances) - len(own):
            notices.append(
                f"took the split '{split}', and left out {plural(others, 'instance')} of others."
            )
        worst, best = self._reading.scale or (0, 1)
        is_score = (metric in schema.lower_is_better) == (best < worst)
        if not is_score or not any(metric in values for values in own.values()):
            own = {}
        asked = requests_in(folder / "scenario_state.json") if own else {}
        run = digest_of([spec.name, spec.adapter_spec])[:16]
        trials = [
            self._trial(
                run, spec, which, _Instance(folder, values, asked.get(which), self._reading), metric
            )
            for which, values in own.items()
        ]
        tasks = round(totals.get(("num_instances", split), 0)) or len({task for task, _ in own})
        conditions = spec.conditions(metric, split, tasks)
        wanted = tasks * (conditions.repeats or 1)
        headline = None
        if (total := totals.get((metric, split))) is not None:
            headline = headline_of(metric, total, None, wanted, self._reading, is_score=is_score)
        cut_short = lacking(len(trials), wanted)
        if not is_score:
            cut_short = f"has only totals, as '{metric}' runs the other way from the scale"
        origin = Origin("HELM", folder, spec.model, spec.benchmark, conditions, headline, cut_short)
        return Log(origin, trials, notices, digest_of([spec.model]), spec.setup_key, list(choices))

    def _trial(
        self, run: str, spec: RunSpec, which: tuple[str, int], instance: _Instance, metric: str
    ) -> LoggedTrial:
        (task, index), values, asked = which, instance.values, instance.asked
        path, place = instance.folder / "per_instance_stats.json", f"instance '{task}'"
        with understood(path, place):
            row = {
                "task": task,
                "repeat": index + 1,
                "score": on_scale(values.get(metric), self._reading, path, place),
                "seconds": values.get("inference_runtime"),
                "protocol": spec.method or None,
                "model": spec.model,
                "date": day_of(datetime.fromtimestamp(asked.time, UTC))
                if asked and asked.time
                else None,
                **spend_columns(instance.usage()),
            }
        if asked and asked.error:  # HELM scores the empty answer that stands in for it.
            row |= {"score": None, "fault": "model_api", "fault_message": shorten(asked.error, 500)}
        elif row["score"] is None:
            row |= {"fault": "grader", "fault_message": f"It has no '{metric}'."}
        # A run has no id. One that HELM answered from its cache has the first one's timings.
        identity = f"helm/{run}/{task}/{index}/{digest_of(values)[:16]}"
        return LoggedTrial(identity, row, instance)


def _instances_in(folder: Path) -> dict[tuple[str, str, int], dict[str, float]]:
    """By split, id and repeat. Each of HELM's metric classes may list an instance again."""
    found: dict[tuple[str, str, int], dict[str, float]] = {}
    for each in listed_in(folder / "per_instance_stats.json", InstanceStats):
        for stat in each.stats if each.perturbation is None else ():
            if stat.mean is not None and stat.name.perturbation is None:
                key = (stat.name.split, each.instance_id, each.train_trial_index)
                found.setdefault(key, {})[sys.intern(stat.name.name)] = stat.mean
    return found


def _choices(
    known: list[tuple[str, str]], spec: RunSpec, schema: Schema
) -> dict[str, tuple[str, str]]:
    """Each metric and split by name, the default first. Only a lesser split's name includes it."""
    main = _MAIN_OF_CHOICES if spec.method.startswith("multiple_choice") else _MAIN

    stated = schema.main_metrics(spec.groups or [spec.name.partition(":")[0]])

    def rank(pair: tuple[str, str]) -> tuple[bool, int]:
        return pair[1] != "test", main.index(pair[0]) if pair[0] in main else len(main)

    others = sorted((pair for pair in known if may_be_score(pair[0])), key=rank)
    # A run may have the main metric only on another split than the leaderboard's.
    elsewhere = [pair for metric, _ in stated for pair in others if pair[0] == metric]
    ranked = [*(pair for pair in stated if pair in known), *elsewhere, *others]
    return {m if split == ranked[0][1] else f"{m},{split}": (m, split) for m, split in ranked}
