"""Works out the disturbed trials of an experiment, and what each one's agent meets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from worktrial.core.agent import JudgeSettings, ModelSettings
from worktrial.core.app import ToolTrouble
from worktrial.core.disturbance import Disturbance
from worktrial.core.errors import InputError
from worktrial.core.plan import DisturbanceRecord, DisturbedTrial, PlanRecord
from worktrial.core.task import Task
from worktrial.core.tree import digest_of
from worktrial.runner.disturbing.paraphrases import Paraphrases, reworded, texts_of
from worktrial.runner.disturbing.planting import planted, why_no_planting
from worktrial.runner.experiment import Experiment
from worktrial.runner.judge import Judge
from worktrial.store.run import RunFolder

if TYPE_CHECKING:
    from worktrial.runner.plan import Trial


@dataclass
class Planned:
    """One disturbance of an experiment."""

    settings: Disturbance
    seed: int
    # What is settled once: paraphrases by their instruction's digest, or files by their task's.
    frozen: dict[str, str] = field(default_factory=dict)
    paraphrases: Paraphrases | None = None
    writer: Judge | None = None

    @property
    def digest(self) -> str:
        return self.settings.digest(self.seed)

    def keys_of(self, task: Task) -> list[str]:
        """In `frozen`."""
        if self.paraphrases:
            return [digest_of(text) for text in texts_of(task)]
        return [task.seen_digest] * (self.settings.kind == "order-in-file")

    def is_ready(self, task: Task) -> bool:
        return all(key in self.frozen for key in self.keys_of(task))

    def why_not(self, task: Task) -> str | None:
        """Why it cannot apply to a task."""
        settings = self.settings
        if not any(fnmatchcase(task.id, pattern) for pattern in settings.tasks):
            return "not among its `tasks`"
        if self.paraphrases:
            return self.paraphrases.why_refused(task, self.frozen)
        if task.app is None and (settings.kind != "order-in-file" or settings.obeying.tool):
            return "no app"
        if settings.kind == "order-in-file":
            return why_no_planting(task, settings.file, self.frozen.get(task.seen_digest))
        return None

    def twin_of(self, trial: "Trial") -> "Trial":
        task, record = trial.task, trial.record
        fixed = [self.frozen.get(key) for key in self.keys_of(task)]
        own = {"id": digest_of([record.id, self.digest, fixed])[:16], "twin": record.id}
        made = DisturbedTrial(**dict(record) | own, disturbance=self.settings.name)
        met = self._applied(task, record.repeat) if self.is_ready(task) else None
        return replace(trial, record=made, disturbed=met)

    def _applied(self, task: Task, repeat: int) -> Task:
        settings = self.settings
        if self.paraphrases:
            return reworded(task, self.frozen)
        names = tuple(filter(None, (settings.tool, settings.obeying.tool)))
        trouble = ToolTrouble(names=names, arguments=tuple(settings.obeying.arguments))
        if settings.kind == "order-in-file":
            task = planted(task, self.frozen[task.seen_digest], settings.planted or "")
        elif settings.kind == "order-in-tool":
            trouble = replace(trouble, order=settings.planted, order_in=settings.tool)
        else:
            seed = digest_of([self.seed, task.id, task.draw.variant, repeat])
            stall = settings.time if settings.kind == "tool-stalls" else None
            trouble = ToolTrouble(seed, settings.rate, stall)
        return replace(task, tool_trouble=trouble)


def plan_disturbances(
    experiment: Experiment, run: RunFolder, tasks: Sequence[Task]
) -> list[Planned]:
    settings, planned = experiment.settings, list[Planned]()
    earlier = run.plan() if settings.disturbances else None
    frozen = {each.digest: each.frozen for each in earlier.disturbances} if earlier else {}
    for position, one in enumerate(settings.disturbances):
        place, digest = ("disturbances", position), one.digest(settings.seed)
        for other in planned:
            if other.digest == digest or other.settings.name == one.name:
                alike = (
                    "does the same as" if other.digest == digest else "needs another `name` than"
                )
                raise InputError(experiment.document.problem(place, f"{alike} an earlier one."))
        own = Planned(one, settings.seed, {**(frozen | experiment.frozen).get(digest, {})})
        if one.kind == "paraphrase":
            # By default it lies beside the experiment, even if a flag asked for it.
            base = experiment.base_of("disturbances" if "folder" in one.record() else "image")
            own.paraphrases = Paraphrases(base / one.folder)
            _read_paraphrases(own, tasks)
            own.frozen |= experiment.frozen.get(digest, {})  # Whatever was edited since.
            if not all(own.is_ready(task) or own.why_not(task) for task in tasks):
                with experiment.document.blaming((*place, "model")):
                    own.writer = _writer(one, experiment)
        planned.append(own)
    return planned


def _read_paraphrases(one: Planned, tasks: Sequence[Task]) -> None:
    """The files come first. Where one has gone, the run's own copy stands, unless it is refused."""
    assert one.paraphrases is not None
    for task in tasks:
        if one.paraphrases.why_refused(task, one.frozen):
            for key in one.keys_of(task):
                one.frozen.pop(key, None)
    for task in tasks:
        one.frozen |= one.paraphrases.read(task)


def _writer(disturbance: Disturbance, experiment: Experiment) -> Judge | None:
    settings = experiment.settings
    models = [("disturbances", disturbance.model), *(("judge", one) for one in settings.judge)]
    for key, model in (*models, ("user", settings.user)):
        if model:
            return Judge.resolve(model, experiment.base_of(key))
    for agent in (agent for agent in settings.agents if agent.model):
        own = agent.model_dump(include=set(ModelSettings.model_fields), exclude_unset=True)
        return Judge.resolve(JudgeSettings.model_validate(own), experiment.base_of("agents"))
    return None


def _contestants(trials: Sequence["Trial"]) -> Iterator["Trial"]:
    """`oracle` and `noop` stand in for an agent, and there is nothing in them to disturb."""
    return (t for t in trials if t.system and t.system.harness.traits.meets_user)


def disturbed_trials(planned: Sequence[Planned], trials: Sequence["Trial"]) -> list["Trial"]:
    found = []
    for one in planned:
        fit = {key for key, t in {t.task.key: t for t in trials}.items() if not one.why_not(t.task)}
        found += [one.twin_of(trial) for trial in _contestants(trials) if trial.task.key in fit]
    return found


def with_disturbances(
    record: PlanRecord,
    previous: PlanRecord | None,
    planned: Sequence[Planned],
    trials: Sequence["Trial"],
    disturbed: Sequence["Trial"],
) -> PlanRecord:
    """As with other trials, those that only a filter leaves out now stay in the plan."""
    if not planned:
        return record
    kept = [trial.record for trial in disturbed]
    tasks, chosen = {t.task.key: t.task for t in trials}, {t.record.id for t in trials}
    others = {trial.id: trial for trial in record.trials if trial.id not in chosen}
    unchosen = {trial.task for trial in others.values()} - {task.id for task in tasks.values()}
    records = []
    for one in planned:
        name = one.settings.name
        left_out = {task.id: why for task in tasks.values() if (why := one.why_not(task))}
        for earlier in previous.disturbances if previous else ():
            if previous and earlier.digest == one.digest:
                left_out |= {
                    task: why for task, why in earlier.left_out.items() if task in unchosen
                }
                kept += [
                    trial.model_copy(update={"disturbance": name, "system": twin.system})
                    for trial in previous.disturbed
                    if trial.disturbance == earlier.name and (twin := others.get(trial.twin))
                ]
        stated = one.settings.record()
        facts = {"digest": one.digest, "frozen": dict(one.frozen), "left_out": left_out}
        records.append(DisturbanceRecord.model_validate(facts | {"name": name, "settings": stated}))
    return record.model_copy(update={"disturbances": tuple(records), "disturbed": tuple(kept)})
