"""What a researcher's tools do: pilot, audit and freeze. It reads nothing of what is sealed."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from worktrial.contrib.evaluators import audit as auditing
from worktrial.contrib.evaluators.format import Audit, Evaluator
from worktrial.contrib.evaluators.frozen import SEAL, Frozen, freeze
from worktrial.contrib.evaluators.research.drafts import DRAFT_FILE, WRITTEN, Proposal, read_draft
from worktrial.contrib.evaluators.research.graders import failing_graders
from worktrial.contrib.evaluators.research.inputs import StudyInputs
from worktrial.contrib.evaluators.research.live import plan_panel
from worktrial.contrib.evaluators.research.panel import LiveOutcome, Panel, spent_in
from worktrial.contrib.evaluators.results import Results
from worktrial.plugins import FileError, InputError, Sandbox, Task, Tree
from worktrial.plugins.host import scratch_folder
from worktrial.plugins.records import TrialResult, numbered, results_of
from worktrial.plugins.results import frame_of
from worktrial.plugins.runs import Plan, Progress
from worktrial.plugins.sandboxes import SubmissionRefused
from worktrial.plugins.text import MB, format_usd, plural, shown, suggest

MAX_DRAFT = 50 * MB


@dataclass(frozen=True)
class EpisodeFolder:
    """It is the researcher's trial's own, so a changed study or researcher begins a new one."""

    path: Path

    @property
    def pilots(self) -> Path:
        return self.path / "pilots"

    @property
    def evaluator(self) -> Path:
        return self.path / "evaluator"

    @property
    def assessment(self) -> Path:
        return self.path / "assessment"

    @property
    def is_frozen(self) -> bool:
        return (self.evaluator / SEAL).exists()

    def latest_draft(self) -> Path | None:
        numbers = numbered(self.path, "draft")
        return self.path / f"draft-{numbers[-1]}" if numbers else None

    def add_draft(self, files: Path) -> Path:
        latest = self.latest_draft()
        if latest and Tree.scan(latest).digest == Tree.scan(files).digest:
            return latest
        number = max(numbered(self.path, "draft"), default=0) + 1
        return files.rename(self.path / f"draft-{number}")


class Workspace:
    """Every method may raise an `InputError`, which is the researcher's to mend."""

    def __init__(
        self, inputs: StudyInputs, folder: EpisodeFolder, notify: Callable[[str], None]
    ) -> None:
        self.inputs, self.folder, self._notify = inputs, folder, notify
        self._study = inputs.study
        self._checked: dict[tuple[object, ...], list[str]] = {}

    async def fetch_draft(self, sandbox: Sandbox, output: str) -> Proposal:
        with scratch_folder(self.folder.path) as scratch:
            try:
                left_out = await sandbox.files.download(output, scratch / "draft", MAX_DRAFT)
            except (SubmissionRefused, FileError) as why:
                raise InputError(f"output/ cannot be taken: {why}.") from None
            if lost := [p for p in left_out if p.split("/")[0] in (DRAFT_FILE, WRITTEN)]:
                raise InputError(*(f"output/{path} {left_out[path]}." for path in lost))
            draft = await asyncio.to_thread(self.folder.add_draft, scratch / "draft")
        return await read_draft(draft, self.inputs)

    @property
    def pilots_left_usd(self) -> float:
        return max(self._study.settings.budgets.pilots_usd - spent_in(self.folder.pilots), 0)

    async def pilot(self, draft: Proposal, tasks: str, candidates: str) -> LiveOutcome:
        """`tasks` and `candidates` are names or patterns, with commas between them."""
        chosen = _matching(tasks, list(draft.tasks), "task")
        aliases = _matching(candidates, list(self._study.open_candidates), "candidate")
        # Without the cap for one system, so that the audit can tell by how much it falls short.
        evaluator = _narrowed(draft.evaluator, chosen).model_copy(update={"budget_usd": None})
        panel = await self._panel(draft, evaluator)
        systems = [system for system in panel.plan.systems if system.name in aliases]
        outcome = await replace(panel, plan=replace(panel.plan, systems=systems)).run(Progress())
        trials, left = plural(len(outcome.results), "trial"), format_usd(self.pilots_left_usd)
        self._notify(f"piloted {trials}, and has {left} left for pilots.")
        for why in outcome.halted:
            self._notify(f"had its pilot stopped early: {why}")
        return outcome

    async def _panel(self, draft: Proposal, evaluator: Evaluator) -> Panel:
        experiment = self._study.piloting(draft.sources, self.folder.pilots)
        return await plan_panel(evaluator, experiment, lambda _: None, self._study.sealed_places)

    async def piloted(self, draft: Proposal) -> tuple[Plan, list[TrialResult]]:
        """Only trials that the draft as it stands would make: a changed task or cap has none."""
        plan = (await self._panel(draft, draft.evaluator)).plan
        trials = plan.trials()
        results = results_of(plan.run, plan.record(trials), [trial.record for trial in trials])
        return plan, [result for result in results if result.tries]

    async def audit(self, draft: Proposal) -> Audit:
        plan, piloted = await self.piloted(draft)
        # A label of the researcher's could take the name of a column that the audit reads.
        graded = [r.model_copy(update={"labels": {}}) for r in piloted if r.score is not None]
        settings = self._study.settings
        return auditing.audit(
            draft.evaluator,
            Results.of(frame_of(graded)) if graded else None,
            await self._failing_graders(draft, plan),
            auditing.Panel(len(settings.candidates), settings.budgets.assessment_usd),
        )

    async def _failing_graders(self, draft: Proposal, plan: Plan) -> dict[str, list[str]]:
        keys = {name: _identity(task) for name, task in draft.tasks.items()}
        if fresh := [name for name, key in keys.items() if key not in self._checked]:
            data = self._study.options.task_data
            failing = await failing_graders(
                draft.sources, fresh, None, data, backends=plan.backends
            )
            self._checked |= {keys[name]: failing.get(name, []) for name in fresh}
        return {name: self._checked[key] for name, key in keys.items() if self._checked[key]}

    def unfinished(self, draft: Proposal) -> list[str]:
        """What the study demands of a frozen evaluator. No override lifts it."""
        settings, has = self._study.settings, {domain.name for domain in draft.evaluator.domains}
        problems = [f"The domain '{d}' has no tasks." for d in settings.domains if d not in has]
        distinct = len({task.seen_digest for task in draft.tasks.values()})
        if distinct < settings.min_tasks:
            count = plural(distinct, "distinct task")
            problems.append(f"It has {count}, and needs {settings.min_tasks:,}.")
        return problems

    async def freeze(self, draft: Proposal, override: str) -> Frozen:
        """Raises `Blocked` for a defect that is not overridden."""
        if problems := self.unfinished(draft):
            raise InputError(*problems)
        audit, out = await self.audit(draft), self.folder.evaluator
        # The audit is frozen too, and the host's paths are none of an evaluator's business.
        findings = [
            f.model_copy(update={"message": self.as_seen(f.message)}) for f in audit.findings
        ]
        frozen = freeze(draft.to_freeze_in(out), Audit(findings=tuple(findings)), out, override)
        self._notify(f"froze {plural(len(draft.tasks), 'task')}.")
        return frozen

    def as_seen(self, message: str) -> str:
        """With the paths that the researcher knows its files by."""
        if (draft := self.folder.latest_draft()) is None:
            return message
        return message.replace(str(draft), "output").replace(shown(draft), "output")


def _identity(task: Task) -> tuple[object, ...]:
    solution = task.solution and task.solution.digest
    waived = task.contents and task.contents.waived
    return task.id, task.seen_digest, task.grading_digest, solution, waived


def _matching(given: str, names: Sequence[str], noun: str) -> set[str]:
    found: set[str] = set()
    for pattern in [given] if given in names else map(str.strip, given.split(",")):
        if not (alike := {name for name in names if name == pattern or fnmatchcase(name, pattern)}):
            raise InputError(f"No {noun} matches '{pattern}'. {suggest(pattern, names)}")
        found |= alike
    return found


def _narrowed(evaluator: Evaluator, ids: set[str]) -> Evaluator:
    domains = [
        domain.model_copy(update={"tasks": tasks})
        for domain in evaluator.domains
        if (tasks := tuple(task for task in domain.tasks if task.task in ids))
    ]
    return evaluator.model_copy(update={"domains": tuple(domains)})
