"""ALE's folders, one for each try, gathered into one log for each agent."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from worktrial.contrib.ale.logs.unit import Agent, Run, Unit, run_in
from worktrial.plugins import Conditions, Log, LoggedTrial, Origin, Reading, digest_of
from worktrial.plugins.logs import (
    day_of,
    disclosed,
    head_of,
    on_scale,
    spend_columns,
    total_cost,
    total_usage,
)
from worktrial.plugins.text import plural

BENCHMARK = "agents-last-exam"


@dataclass(frozen=True)
class _Try:
    folder: Path
    run: Run
    seconds: float | None

    @property
    def counts(self) -> bool:
        return not {"fault", "status"} & self.run.ending().keys()


class AleReader:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def recognises(self, path: Path) -> bool:
        folder = path.parent if path.name == "run.json" else path
        if not folder.is_dir():
            return False
        run, events = (head_of(folder / name) for name in ("run.json", "events.jsonl"))
        finished = '"run_id"' in run and '"variant_index"' in run
        return finished or ('"run_started"' in events and '"variant_index"' in events)

    def read(self, path: Path) -> Iterator[Log]:
        return self.read_together([path])

    def read_together(self, paths: Sequence[Path]) -> Iterator[Log]:
        folders = (path if path.is_dir() else path.parent for path in paths)
        tries = [_Try(folder, *run_in(folder)) for folder in folders]
        # A try that was killed has no settings, so it is taken to have its agent's latest.
        ended = [each.run.agent for each in sorted(tries, key=_start)]
        agents = {(a.id, a.model): a for a in ended if a.config_repr is not None}
        groups: dict[tuple[str, str], dict[str, _Try]] = defaultdict(dict)
        for each in tries:
            agent = each.run.agent
            if agent.config_repr is None:
                each.run.agent = agent = agents.get((agent.id, agent.model), agent)
            system = ":".join(filter(None, (agent.id, agent.model)))
            key = digest_of([agent.harness, agent.version, agent.model, _settings(agent)])
            known = groups[system, key].setdefault(each.run.run_id, each)
            if each.counts and not known.counts:  # A copy, made after the first.
                groups[system, key][each.run.run_id] = each
        for (system, key), own in groups.items():
            yield self._log(system, key, sorted(own.values(), key=_start))

    def _log(self, system: str, key: str, tries: list[_Try]) -> Log:
        trials = _trials_among(tries)
        agent, runs = tries[0].run.agent, [own[-1].run for own in trials]
        repeats = Counter((run.task.path, run.task.variant_index) for run in runs)
        conditions = Conditions(
            library="ale",
            harness=agent.harness or None,
            harness_version=agent.version,
            model=agent.model or None,
            settings=_settings(agent),
            repeats=max(repeats.values()),
            submissions=1,
            feedback="none",
            tasks=len({run.task.path for run in runs}),
            metric="the task's evaluate()",
            agentic=True,
            source_type="evaluation_run",
            dataset=BENCHMARK,
        )
        unfinished = sum("status" in run.ending() for run in runs)
        cut_short = f"has {plural(unfinished, 'trial')} that never ended" if unfinished else None
        path = Path(os.path.commonpath([each.folder.absolute() for each in tries]))
        origin = Origin("ALE", path, system, BENCHMARK, conditions, None, cut_short)
        return Log(origin, [self._logged(own, key) for own in trials], (), key)

    def _logged(self, tries: list[_Try], key: str) -> LoggedTrial:
        last, run = tries[-1], tries[-1].run
        spent = [each.run.spend() for each in tries]
        row: dict[str, Any] = {
            "task": run.task.path.removeprefix("tasks/"),
            "variant": f"v{run.task.variant_index}" if run.task.variant_index else None,
            "tries": len(tries),
            "cost_usd": total_cost((usage is not None, cost) for usage, cost in spent),
            "seconds": last.seconds,
            "date": day_of(run.timestamp_utc),
            "harness": run.agent.harness or None,
            "harness_version": run.agent.version,
            "model": run.agent.model or None,
            **spend_columns(total_usage(usage for usage, _ in spent if usage)),
            **run.ending(),
        }
        if last.counts:
            row["score"] = on_scale(run.score, self._reading, last.folder / "run.json", "score")
            if row["score"] is None:
                row |= {"fault": "grader", "fault_message": "Its score is not a number."}
        return LoggedTrial(f"ale/{key[:12]}/{run.run_id}", row, Unit(last.folder, self._reading))


def _start(each: _Try) -> str:
    """A run's id ends with the time at which it started."""
    return each.run.run_id.rpartition("__")[2]


def _settings(agent: Agent) -> dict[str, Any]:
    return disclosed(agent.config_repr or {}, without=["model"])


def _trials_among(tries: list[_Try]) -> list[list[_Try]]:
    """A try that gave no score is one trial with the next at its task, which ALE's resume made."""
    trials: list[list[_Try]] = []
    latest: dict[tuple[str, int], list[_Try]] = {}
    for each in tries:
        task = (each.run.task.path, each.run.task.variant_index)
        if task not in latest or latest[task][-1].counts:
            latest[task] = []
            trials.append(latest[task])
        latest[task].append(each)
    return trials
