"""Early stopping in a live run: which of its trials need not run."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from worktrial.core.errors import InputError, suggest
from worktrial.runner.plan import Plan, Trial
from worktrial.runner.progress import Progress
from worktrial.runner.resuming import Reached
from worktrial.store.run import early_stops, record_early_stops, skipped_by

if TYPE_CHECKING:
    from worktrial.runner.watch import Watch


class Stopping:
    """A stop that was recorded stands until the rule, the trials or their grading change."""

    def __init__(self, plan: Plan, trials: Sequence[Trial], states: Mapping[str, Reached]) -> None:
        """`trials` are in their fair order. Nothing is written before `save`."""
        self._run, self.rule = plan.run, plan.experiment.settings.stop_when
        self._started = {trial for trial, state in states.items() if state.tries}
        self._watches = _watches(plan, trials)
        bases = {tuple(watch.systems): watch.basis for watch in self._watches}
        names = {system.name for system in plan.all_systems}
        self.stops = [
            stop
            for stop in early_stops(plan.run)
            if stop.rule == self.rule
            and names.issuperset(stop.systems)
            and bases.get(tuple(stop.systems), stop.basis) == stop.basis
        ]
        self.notices = self._begin(states)
        self._skipped = skipped_by(self.stops) if self._watches else set()

    def _begin(self, states: Mapping[str, Reached]) -> list[str]:
        if self.rule and not self._watches:
            return ["stop_when is off, as a filter leaves out trials that it needs."]
        notices = []
        for watch in self._undecided():
            for trial in watch.places:
                watch.note_end(trial, states[trial])
            if stop := watch.look(self._started):
                self.stops.append(stop)
            else:
                notices += watch.forecast() or watch.doubts()
        return [*(stop.in_words() for stop in self.stops), *dict.fromkeys(notices)]

    def _undecided(self) -> list["Watch"]:
        stopped = [stop.systems for stop in self.stops]
        return [watch for watch in self._watches if watch.systems not in stopped]

    def save(self) -> None:
        record_early_stops(self._run, self.stops)

    def skips(self, trial: Trial) -> bool:
        return trial.record.id in self._skipped and trial.record.id not in self._started

    def note_start(self, trial: Trial) -> None:
        """A trial that has started always runs to its end, or slow ones would count for less."""
        self._started.add(trial.record.id)
        if watch := self._watch_of(trial):
            watch.note_start(trial.record.id)

    def _watch_of(self, trial: Trial) -> "Watch | None":
        return next((watch for watch in self._watches if trial.record.id in watch.places), None)

    def note_end(self, trial: Trial, state: Reached, progress: Progress) -> None:
        watch = self._watch_of(trial)
        if watch is None or watch not in self._undecided():
            return
        watch.note_end(trial.record.id, state)
        if stop := watch.look(self._started):
            self.stops.append(stop)
            self.save()
            self._skipped |= skipped_by([stop])
            progress.total -= len(skipped_by([stop]))
        for notice in [stop.in_words()] if stop else watch.forecast():
            progress.on_notice(notice)

    def unmet(self) -> list[str]:
        """The systems, or the pair, for which the rule has not been met."""
        return [" against ".join(watch.systems) for watch in self._undecided()]


def _watches(plan: Plan, trials: Sequence[Trial]) -> list["Watch"]:
    experiment = plan.experiment
    if (rule := experiment.settings.stop_when) is None:
        return []
    from worktrial.runner.watch import Watch  # It brings NumPy and SciPy.

    names, chosen = [s.name for s in plan.all_systems], [s.name for s in plan.systems]
    for name in rule.compare or ():
        if name not in names:
            problem = f"no agent is named '{name}'. {suggest(name, names)}"
            raise InputError(experiment.document.problem(("stop_when", "compare"), problem))
    if experiment.options.only_tasks:
        return []
    teams = [rule.compare] if rule.compare else [[name] for name in chosen]
    return [Watch(rule, team, trials) for team in teams if set(team) <= set(chosen)]
