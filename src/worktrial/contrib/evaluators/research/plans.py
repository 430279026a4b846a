"""What the commands that run agents would do, as `--dry-run --json` prints it."""

from worktrial.contrib.evaluators.frozen import Frozen
from worktrial.contrib.evaluators.research.episodes import Prepared
from worktrial.contrib.evaluators.research.panel import PanelPreview
from worktrial.plugins import Tree
from worktrial.plugins.records import Record


class PlannedSystem(Record):
    system: str
    tasks_answered: int
    tasks_left: int


class PanelPlan(Record):
    evaluator: str  # Its digest.
    out: str
    systems: list[PlannedSystem]
    obstacles: list[str]

    @classmethod
    def of(cls, frozen: Frozen, planned: PanelPreview) -> "PanelPlan":
        systems = [
            PlannedSystem(system=name, tasks_answered=planned.answered[name], tasks_left=left)
            for name, left in planned.left.items()
        ]
        out = str(planned.preview.plan.run.path)
        return cls(evaluator=frozen.digest, out=out, systems=systems, obstacles=planned.obstacles)


class StudyPlan(Record):
    researchers: list[str]
    budget_usd: float
    instruction: str
    files: list[str]
    obstacles: list[str]

    @classmethod
    def of(cls, prepared: Prepared) -> "StudyPlan":
        budgets = prepared.inputs.study.settings.budgets
        names = [system.name for system in prepared.plan.systems]
        each = budgets.research_usd + budgets.pilots_usd + budgets.assessment_usd
        return cls(
            researchers=names,
            budget_usd=len(names) * each,
            instruction=prepared.plan.tasks[0].instruction,
            files=list(sizes_of_files(prepared)),
            obstacles=prepared.obstacles,
        )


def sizes_of_files(prepared: Prepared) -> dict[str, int]:
    return {f"input/{e.path}": e.size for e in Tree.scan(prepared.brief / "input").files()}
